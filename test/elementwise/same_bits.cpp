// An element's result depends on that element alone.
#include <algorithm>
#include <cmath>
#include <random>

#include "support/shorthands.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/nn/activations.hpp"
#include "xtape/tape.hpp"

using namespace xtape;
using namespace xtape::testing;

// Long inputs take the AVX-512 kernels, where the CPU has them, and short ones the AVX2 kernels.
TEST_CASE("a value and its gradient do not depend on the tensor's length") {
  std::mt19937 bits(4);
  std::vector<double> values = {0,         -0.0,         1,     -1,     2,    infinity,
                                -infinity, not_a_number, 1e-42, 1e-310, 88.7, -87.4};
  while (values.size() < 2000) {
    const int exponent = static_cast<int>(values.size() < 1500 ? bits() % 12 : bits() % 260 - 130);
    values.push_back(std::ldexp(static_cast<int>(bits()), exponent - 35));
  }
  const auto check = [&](const auto& f) {
    const auto with_gradient = [&](const Tensor& x) {
      GradientTape tape;
      tape.watch(x);
      const Tensor y = f(x);
      return stack({y, tape.gradient(y, x)});
    };
    for (const DType dtype : {float32, float64}) {
      const Tensor x = floats(values, dtype);
      Tensors pieces;
      for (const Tensor& piece : unstack(reshape(x, {-1, 100})))
        pieces.push_back(with_gradient(piece));
      CHECK_TENSOR(concat(pieces, 1), with_gradient(x));
    }
  };
  for (Unary* f : std::initializer_list<Unary*>{
           reciprocal, sqrt, rsqrt,  exp,   expm1,  log,      log1p,   sigmoid,  sin,         cos,
           tan,        asin, acos,   atan,  sinh,   cosh,     tanh,    asinh,    acosh,       atanh,
           erf,        erfc, erfinv, ndtri, lgamma, nn::relu, nn::elu, nn::silu, nn::softplus}) {
    check(f);
  }
  for (const bool approximate : {false, true})
    check([&](const Tensor& x) { return nn::gelu(x, approximate); });
  for (Binary* f : std::initializer_list<Binary*>{divide, pow, atan2, floormod, xlogy})
    check([&](const Tensor& x) { return f(x, 1.5 - x); });
}

TEST_CASE("a value depends on neither its position nor its neighbours") {
  std::mt19937 bits(3);
  std::vector<double> values = {0,     -0.0,   1,    -1,       0.5,       -0.5,
                                2,     -2,     3,    infinity, -infinity, not_a_number,
                                1e-42, 1e-310, 1e30, 88.5,     0.99999};
  while (values.size() < 75)
    values.push_back(std::ldexp(static_cast<int>(bits()), static_cast<int>(bits() % 8) - 35));
  std::shuffle(values.begin(), values.end(), bits);
  for (const DType dtype : {float32, float64}) {
    const Tensor x = floats(values, dtype);
    for (Unary* f : {exp,  expm1,  log,   log1p,  sigmoid, sin,     cos,      tan,         asin,
                     acos, atan,   sinh,  cosh,   tanh,    asinh,   acosh,    atanh,       erf,
                     erfc, erfinv, ndtri, lgamma, digamma, nn::elu, nn::silu, nn::softplus}) {
      Tensors alone;
      for (const Tensor& element : unstack(x)) alone.push_back(f(element));
      CHECK_TENSOR(stack(alone), f(x));
    }
    for (Binary* f :
         std::initializer_list<Binary*>{pow, atan2, floordiv, floormod, xlogy, maximum}) {
      for (std::int64_t i = 0; i < x.size(); ++i) {
        const Tensor mixed = roll(x, i, 0);
        CHECK_TENSOR(f(x, x[i]), f(x, contiguous(broadcast_to(x[i], x.shape()))));
        CHECK_TENSOR(f(x, mixed)[i], f(x[i], mixed[i]));
      }
    }
  }
}
