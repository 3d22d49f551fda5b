#include <cmath>
#include <limits>

#include "support/testing.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/nn/activations.hpp"
#include "xtape/tape.hpp"

using namespace xtape;

namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan_ = std::numeric_limits<double>::quiet_NaN();

#define OF_X(formula) Function([=](const Tensor& x) { return formula; })

Tensor slope(const Function& f, const std::vector<double>& at, DType dtype = float32) {
  return grad(f)(constant(at, dtype));
}

std::vector<Function> every_function() {
  std::vector<Function> functions;
  for (Unary* f : std::initializer_list<Unary*>{
           negative, abs,     sign,    reciprocal, square,    sqrt,    rsqrt,    exp,         expm1,
           log,      log1p,   sin,     cos,        tan,       asin,    acos,     atan,        sinh,
           cosh,     tanh,    asinh,   acosh,      atanh,     erf,     erfc,     erfinv,      ndtri,
           lgamma,   digamma, sigmoid, nn::relu,   nn::relu6, nn::elu, nn::silu, nn::softplus})
    functions.emplace_back(f);
  for (Binary* f :
       std::initializer_list<Binary*>{multiply, divide, div, div_no_nan, mul_no_nan, floormod, pow,
                                      maximum, squared_difference, atan2, xlogy}) {
    functions.insert(functions.end(), {OF_X(f(x, x)), OF_X(f(x, 2)), OF_X(f(2, x))});
  }
  functions.insert(functions.end(), {OF_X(nn::gelu(x)), OF_X(nn::gelu(x, true)),
                                     OF_X(nn::leaky_relu(x)), OF_X(log(sqrt(x)))});
  return functions;
}

}  // namespace

TEST_CASE("the gradient at a kink") {
  CHECK_VALUES(slope(nn::relu, {-1, 0, 1}), {0, 0, 1});
  CHECK_VALUES(slope(nn::relu6, {0, 1, 6}), {0, 1, 0});
  CHECK_VALUES(slope(xtape::abs, {-1, 0, 1}), {-1, 0, 1});
  CHECK_VALUES(slope(sign, {-1, 0, 1}), {0, 0, 0});
  CHECK_VALUES(slope(OF_X(clip_by_value(x, 0, 1)), {-1, 0, 1, 2}), {0, 1, 1, 0});
  for (Binary* f : {maximum, minimum}) {
    CHECK_VALUES(slope(OF_X(f(x, 1)), {1}), {1});
    CHECK_VALUES(slope(OF_X(f(1, x)), {1}), {0});
  }
}

TEST_CASE("a special case keeps the slope around it") {
  CHECK_VALUES(slope(OF_X(pow(x, 0)), {0}), {0});
  CHECK_VALUES(slope(OF_X(pow(0, x)), {3}), {0});
  CHECK_VALUES(slope(OF_X(xlogy(x, 2)), {0}), {0.6931472}, 1e-7);
  CHECK_VALUES(slope(OF_X(xlogy(0, x)), {0}), {0});
  CHECK_VALUES(slope(OF_X(mul_no_nan(3, x)), {0}), {3});
  CHECK_VALUES(slope(grad(grad(OF_X(pow(x, 3)))), {0}), {6});
  CHECK_VALUES(slope(grad(grad(OF_X(x * x * x))), {0}), {6});
  CHECK_VALUES(slope(grad(grad(grad(OF_X(square(square(x)))))), {0}), {24});
  CHECK_VALUES(slope(grad(OF_X(square(log(x)))), {1}), {2});
}

TEST_CASE("no intermediate leaves the range where the gradient fits") {
  CHECK_VALUES(slope(OF_X(2e-25 / x), {1e-25}), {-2e25}, 1e-6);
  CHECK_VALUES(slope(OF_X(atan2(x, 3e-25)), {4e-25}), {1.2e24}, 1e-6);
  CHECK_VALUES(slope(OF_X(1e-30 * reciprocal(x)), {1e-25}), {-1e20}, 1e-6);
  CHECK_VALUES(slope(OF_X(1e-30 * rsqrt(x)), {1e-30}), {-5e14}, 1e-6);
  CHECK_VALUES(slope(OF_X(1e30 * asinh(x)), {1e30}), {1}, 1e-5);
  CHECK_VALUES(slope(OF_X(0x1p-10 * (1 / x)), {0x1p-10}, float16), {-1024});
  for (const Function& f :
       {Function(nn::silu), Function(nn::softplus), OF_X(nn::gelu(x)), OF_X(nn::gelu(x, true))}) {
    CHECK_VALUES(slope(f, {-inf, -1e30, 1e30, inf}), {0, 0, 1, 1});
    CHECK_VALUES(value_and_grad(grad(f))(constant({-1e30F, 1e30F})).value, {0, 1});
  }
}

TEST_CASE("a zero incoming gradient stays zero") {
  CHECK_VALUES(slope(OF_X(where(x > 0, log(x), 0)), {0, 2}), {0, 0.5});
  CHECK_VALUES(slope(OF_X(where(x > 0, sqrt(x), 0)), {-1, 4}), {0, 0.25});
  CHECK_VALUES(slope(OF_X(square(sqrt(x))), {0}), {0});

  const Tensor awkward = constant({0.0, -1.0, 1.0, 5.0, inf, -inf, nan_});
  const Tensor nothing = zeros_like(awkward);
  int index = 0;
  for (const Function& f : every_function()) {
    INFO("function " << index++);
    const Function masked =
        OF_X(square(where(constant(false), f(x), 0)) + where(constant(false), f(x), 0));
    CHECK_TENSOR(grad(masked)(awkward), nothing);
    CHECK_TENSOR(grad(grad(masked))(awkward), nothing);
    CHECK_TENSOR(jvp(grad(masked), awkward, ones_like(awkward)).tangent, nothing);
    CHECK_TENSOR(jvp(f, awkward, nothing).tangent, nothing);
  }
}

TEST_CASE("a gradient that is written over in place is nobody else's") {
  const Tensor x = linspace(-2.0, 2.0, 1000), weights = x + 3;
  const Tensor t = tanh(x), s = sigmoid(x);
  const Tensor expected = weights * ((1 - t * t) * s + t * s * (1 - s) + exp(x) + (1 - t * t));
  const Function f = OF_X(tanh(x) * sigmoid(x) + exp(x) + tanh(x));
  CHECK_TENSOR(vjp(f, x, weights).grad, expected, 1e-14);
  CHECK_TENSOR(jvp(f, x, weights).tangent, expected, 1e-14);
  CHECK_TENSOR(weights, x + 3);
  CHECK_TENSOR(jvp(OF_X(tanh(x + 0) * 2), x, weights).tangent, 2 * weights * (1 - t * t), 1e-14);
}

TEST_CASE("rounding and stop_gradient cut the path") {
  for (Unary* f : std::initializer_list<Unary*>{floor, ceil, round, stop_gradient}) {
    const Tensor x = constant(1.25);
    GradientTape tape;
    tape.watch(x);
    CHECK_THROWS_AS(tape.gradient(f(x), x), GradientError);
  }
}

TEST_CASE("an op that changes nothing still gives a new identity") {
  for (const Function& f : {Function(identity), Function(contiguous), Function(xtape::real),
                            Function(xtape::conj), OF_X(cast(x, float64)), OF_X(add_n({x}))}) {
    const Tensor x = constant(3.0), y = f(x);
    GradientTape tape;
    tape.watch(y);
    CHECK_VALUES(tape.gradient(x * y, y), {3});
  }
}

TEST_CASE("complex gradients are conjugated") {
  const Tensor z = constant(std::complex<double>(3, 4));
  CHECK_TENSOR(grad(OF_X(real(square(x))))(z), 2 * conj(z));
  CHECK_TENSOR(grad(xtape::abs)(z), z / 5, 1e-15);
  CHECK_TENSOR(grad(xtape::abs)(z * 0), z * 0);
}
