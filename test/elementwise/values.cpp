#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <random>

#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/nn/activations.hpp"
#include "xtape/tape.hpp"

using namespace xtape;
using testing::same_bits;

namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan_ = std::numeric_limits<double>::quiet_NaN();

Tensor floats(const std::vector<double>& values, DType dtype = float32) {
  return constant(values, dtype);
}

}  // namespace

TEST_CASE("C's functions of numbers stay C's") {
  CHECK(std::is_same_v<decltype(exp(1.0)), double>);
  CHECK(std::is_same_v<decltype(pow(2, 3)), double>);
  CHECK(std::is_same_v<decltype(abs(-2)), int>);
  CHECK(div(7, 2).rem == 1);
}

TEST_CASE("operators take tensors, variables and numbers") {
  const Variable v(constant({1.0, -2.0}));
  CHECK_VALUES(2 * v - v / 2 + -v % 3, {3.5, -1});
  CHECK_VALUES(v > 0 || !(v > -5), {1, 0});
  CHECK_VALUES(true && v < 0, {0, 1});
  CHECK(static_cast<bool>(v[0] > 0 && v[1] < 0));
  CHECK_VALUES(imag(cast(v, complex128) * std::complex<double>(0, 2)), {2, -4});
}

TEST_CASE("compound assignment changes no other tensor") {
  Tensor x = constant({1.0, 2.0});
  const Tensor copy = x;
  x += x;
  const Tensor first = x[0];
  x *= x;
  x -= copy;
  x += x;
  x /= 2;
  CHECK_VALUES(x, {3, 14});
  CHECK_VALUES(copy, {1, 2});
  CHECK_VALUES(first, {2});
  x += constant({{0.0}, {1.0}});
  CHECK_VALUES(x, {3, 14, 4, 15});
}

TEST_CASE("errors name the op, what it expected and what it got") {
  const Tensor x = ones({2, 3}), whole = constant({1, 2});
  CHECK_ERROR(ShapeError, "add: shapes [2, 3] and [4] do not broadcast", x + ones({4}));
  CHECK_ERROR(ShapeError, "greater: shapes [2, 3] and [4]", x > ones({4}));
  CHECK_ERROR(ShapeError, "add_n: expected terms of one shape", add_n({x, x[0]}));
  CHECK_ERROR(ValueError, "add_n", add_n({}));
  CHECK_ERROR(ValueError, "exp", exp(Tensor()));
  CHECK_ERROR(TypeError, "x and y must have the same dtype", x * cast(x, float64));
  CHECK_ERROR(TypeError, "divide", whole / cast(whole, int64));
  CHECK_ERROR(TypeError, "clip_by_value", clip_by_value(x, 0, whole));
  CHECK_ERROR(TypeError, "float32", exp(whole));
  CHECK_ERROR(TypeError, "2.5", whole + 2.5);
  CHECK_ERROR(TypeError, "int32", whole + (std::int64_t{1} << 40));
  CHECK_ERROR(TypeError, "where: the condition", where(x, x, x));
}

TEST_CASE("numbers with no tensor beside them take their widest type") {
  CHECK(where(constant(true), 1.0, 0).dtype() == float64);
  CHECK(add(1, 2).dtype() == int32);
}

TEST_CASE("the four divisions") {
  CHECK_TENSOR(div(constant(-9), 4), constant(-3));
  CHECK_TENSOR(div(constant(-9.F), 4), constant(-2.25F));
  CHECK_TENSOR(constant(-9) / 4, constant(-2.25));
  CHECK_TENSOR(truediv(constant(-9, int16), 4), constant(-2.25F));
  CHECK_VALUES(floordiv(constant({-9, 9}), constant({4, -4})), {-3, -3});
  CHECK_VALUES(floormod(constant({-9, 9}), constant({4, -4})), {3, -3});
  CHECK_VALUES(floordiv(1.F, .1F), {9});
  CHECK_VALUES(floordiv(1.0, .1), {9});
  CHECK_VALUES(floordiv(floats({1, -1, 1, inf, 0, -1e-40}), floats({0, inf, inf, 2, 0, 1e20})),
               {inf, -1, 0, inf, nan_, -1});
  CHECK_VALUES(div_no_nan(floats({1, nan_, 6}), floats({0, 0, 3})), {0, 0, 2});
  CHECK_VALUES(mul_no_nan(floats({inf, nan_, 0}), floats({0, 0, inf})), {0, 0, nan_});
}

TEST_CASE("integers wrap, and never trap") {
  for (const DType dtype : {int8, int16, int32, int64}) {
    const Tensor least = cast(constant(-1e30), dtype), greatest = cast(constant(1e30), dtype);
    for (const Tensor& x :
         {greatest + 1, -least, abs(least), least * -1, floordiv(least, -1), div(least, -1)})
      CHECK(same_bits(x, least));
    CHECK_VALUES(least % -1, {0});
    CHECK_VALUES(square(greatest), {1});
    CHECK_VALUES(squared_difference(least, greatest), {1});
    CHECK_VALUES(pow(constant(2, dtype), 64), {0});
    CHECK_ERROR(ValueError, "floordiv", floordiv(greatest, 0));
    CHECK_ERROR(ValueError, "floormod", greatest % 0);
    CHECK_ERROR(ValueError, "div: ", div(greatest, 0));
    CHECK_ERROR(ValueError, "must not be negative", pow(greatest, -1));
  }
  CHECK_ERROR(ValueError, "floordiv", floordiv(1, range(1000000) - 999999));
  CHECK(pow(constant(3, int64), 39).item<std::int64_t>() == 4052555153018976267);
}

TEST_CASE("casts saturate and rounding goes to even") {
  CHECK_VALUES(cast(floats({nan_, 1e10, -1e10, -1.9}), int32), {0, 2147483647, -2147483648., -1});
  CHECK_VALUES(round(floats({0.5, 1.5, 2.5, -2.5, 8388609})), {0, 2, 2, -2, 8388609});
}

TEST_CASE("halves round once") {
  const Tensor big = constant(2048, float16), one = constant(1, float16);
  CHECK_VALUES(add_n({big, one, one}), {2050});
  CHECK_VALUES(nn::softplus(constant(60000, float16)), {60000});
}

TEST_CASE("NaN propagates") {
  for (const DType dtype : {float16, float32, float64}) {
    const Tensor x = floats({nan_, 1}, dtype), y = floats({1, nan_}, dtype);
    CHECK_VALUES(maximum(x, y), {nan_, nan_});
    CHECK_VALUES(minimum(x, y), {nan_, nan_});
    CHECK_VALUES(clip_by_value(x, 2, 3), {nan_, 2});
    CHECK_VALUES(clip_by_value(x, y, 3), {nan_, nan_});
    for (Unary* f : {nn::relu, nn::relu6, sign}) CHECK_VALUES(f(x), {nan_, 1});
    CHECK_VALUES(nn::leaky_relu(x), {nan_, 1});
    CHECK_VALUES(x != x, {1, 0});
    CHECK_VALUES(x >= y || x < y, {0, 0});
  }
}

TEST_CASE("C's special cases") {
  for (const DType dtype : {float32, float64}) {
    CHECK_VALUES(
        pow(floats({0, inf, nan_, 3, -2, -2, 1}, dtype), floats({0, 0, 0, 5, 7, .25, nan_}, dtype)),
        {1, 1, 1, 243, -128, nan_, 1});
    CHECK_VALUES(tanh(floats({30, inf, -inf}, dtype)), {1, 1, -1});
    CHECK_VALUES(nn::softplus(floats({200, inf, -inf}, dtype)), {200, inf, 0});
    CHECK_VALUES(xlogy(0, floats({0, nan_}, dtype)), {0, 0});
  }
  CHECK(std::isfinite(exp(constant(88.6F)).item<float>()));
  CHECK_VALUES(real(pow(constant(std::complex<double>(0, 1)), 2)), {-1});
  CHECK_VALUES(real(pow(zeros({}, complex64), 0)), {1});
  CHECK(std::fegetround() == FE_TONEAREST);
}

TEST_CASE("a power that fits is exact") {
  std::vector<double> bases, exponents, powers;
  for (int base = -99; base < 100; ++base) {
    double power = 1;
    for (int exponent = 0; exponent < 60 && std::abs(power) < 0x1p53; ++exponent, power *= base) {
      bases.push_back(base);
      exponents.push_back(exponent);
      powers.push_back(power);
    }
  }
  CHECK_VALUES(pow(constant(bases), constant(exponents)), powers);
}

TEST_CASE("complex expm1 and log1p are accurate near 0") {
  const Tensor z = constant(std::complex<double>(1e-20, 2e-20));
  CHECK_TENSOR(expm1(z) * 1e20, z * 1e20, 1e-15);
  CHECK_TENSOR(log1p(z) * 1e20, z * 1e20, 1e-15);
}

TEST_CASE("polygamma of any order") {
  // The expected values are mpmath's.
  CHECK_VALUES(polygamma(constant({0.0, 1.0, 2.0, 5.0, 40.0, 300.0}),
                         constant({1.0, -0.5, -3.25, 0.75, 12.0, 100.0})),
               {-0.5772156649015329, 8.934802200544679, 123.95521103942203, 678.7533428745797,
                -4808.71134922841, -3222042538708.512},
               1e-12);
  CHECK_VALUES(polygamma(constant({0.5, -1.0, 1.0, 2.0}), constant({1.0, 1.0, -2.0, inf})),
               {nan_, nan_, inf, 0});
  CHECK_VALUES(polygamma(1e30F, 1e30F), {0});
}

TEST_CASE("allclose") {
  CHECK(allclose(floats({1, inf}), floats({1.000001, inf})));
  CHECK(allclose(constant({3, 4}), constant(4), 0, 1));
  CHECK(allclose(zeros({0}), ones({1})));
  CHECK_FALSE(allclose(floats({1}), floats({1.001})));
  CHECK_FALSE(allclose(floats({1}), floats({inf})));
  CHECK_FALSE(allclose(floats({nan_}), floats({nan_})));
  CHECK_ERROR(ShapeError, "allclose", allclose(zeros({2}), zeros({3})));
  CHECK_ERROR(ValueError, "tolerances", allclose(zeros({2}), zeros({2}), -1));
}

// Long inputs take the AVX-512 kernels, where the CPU has them, and short ones the AVX2 kernels.
TEST_CASE("a value and its gradient do not depend on the tensor's length") {
  std::mt19937 bits(4);
  std::vector<double> values = {0, -0.0, 1, -1, 2, inf, -inf, nan_, 1e-42, 1e-310, 88.7, -87.4};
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
  std::vector<double> values = {0,   -0.0, 1,    -1,    0.5,    -0.5, 2,    -2,     3,
                                inf, -inf, nan_, 1e-42, 1e-310, 1e30, 88.5, 0.99999};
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
