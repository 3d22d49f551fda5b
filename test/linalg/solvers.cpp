// lbfgs, find_root and odeint.
#include <cmath>

#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/integrate.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/optim/find_root.hpp"
#include "xtape/optim/lbfgs.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"
#include "xtape/tape.hpp"

namespace xtape::testing {
namespace {

using integrate::Method;
using integrate::odeint;
using optim::find_root;
using optim::lbfgs;
using optim::Minimum;
using optim::Stop;

Tensor wide(const Literal& values) { return constant(values, float64); }

Tensor rosenbrock(const Tensor& x) {
  const Tensor head = x(Slice{none, -1});
  return reduce_sum(100 * square(x(Slice{1, none}) - square(head)) + square(1 - head));
}

Tensor rosenbrock_start(DType dtype) { return tile(constant({-1.2, 1.0}, dtype), {50}); }

// A call on a share worth 100, with a year to run and no interest.
Tensor d_plus(const Tensor& strike, const Tensor& sigma) {
  return log(100 / strike) / sigma + sigma / 2;
}
Tensor call_price(const Tensor& strike, const Tensor& sigma) {
  const auto cdf = [](const Tensor& x) { return erfc(-x / std::sqrt(2.0)) / 2; };
  const Tensor d = d_plus(strike, sigma);
  return 100 * cdf(d) - strike * cdf(d - sigma);
}

// x'' + 2 gamma x' + omega^2 x = 0 at t = 3, from p = {x, x', gamma, omega} at t = 0.
Tensor oscillator(const Tensor& p, const integrate::OdeOptions& options) {
  const auto f = [&](const Tensor& /*t*/, const Tensor& y) {
    return stack({y[1], -2 * p[2] * y[1] - square(p[3]) * y[0]});
  };
  return odeint(f, p(Slice{0, 2}), wide({0, 1, 3}), options)(-1, 0);
}

Tensor oscillator_closed_form(const Tensor& p) {
  const Tensor w = sqrt(square(p[3]) - square(p[2]));
  return exp(-3 * p[2]) * (p[0] * cos(3 * w) + (p[1] + p[2] * p[0]) / w * sin(3 * w));
}

Tensor decay(const Tensor& /*t*/, const Tensor& y) { return -y; }

}  // namespace

TEST_CASE("lbfgs solves the 100-dimensional Rosenbrock function in 800 evaluations") {
  int calls = 0;
  const Function counted = [&](const Tensor& x) {
    ++calls;
    return rosenbrock(x);
  };
  const Minimum minimum = lbfgs(counted, rosenbrock_start(float64));
  CHECK(minimum.value < 1e-10);
  CHECK(calls <= 800);
  CHECK(minimum.evaluations == calls);
  CHECK(minimum.converged);
  CHECK(minimum.reason == Stop::small_gradient);
  CHECK_TENSOR(minimum.x, ones({100}, float64), 1e-6);
}

TEST_CASE("lbfgs finds a minimum on a bound, and never looks beyond it") {
  const Function guarded = [](const Tensor& x) {
    REQUIRE(x[0].item<double>() <= 0.5);
    return rosenbrock(x);
  };
  const Minimum minimum = lbfgs(guarded, wide({2, 1}), {1000, 1e-8, {}, wide({0.5, HUGE_VAL})});
  CHECK(minimum.converged);
  CHECK_VALUES(minimum.x[0], {0.5});
  CHECK_VALUES(minimum.x[1], {0.25}, 1e-8);
}

TEST_CASE("lbfgs meets the optimality conditions of bounded least squares") {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    random::Generator generator(seed);
    const Tensor a = generator.normal({45, 40}, float64) * exp(generator.normal({40}, float64));
    const Tensor b = generator.normal({45}, float64) * 3;
    const Function loss = [&](const Tensor& x) { return reduce_sum(square(matmul(a, x) - b)); };
    const Minimum minimum = lbfgs(loss, zeros({40}, float64), {5000, 1e-6, wide(-0.1), wide(1)});
    INFO("seed " << seed << ": " << minimum.reason << " after " << minimum.evaluations);
    CHECK(minimum.converged);
    CHECK_TENSOR(clip_by_value(minimum.x - grad(loss)(minimum.x), -0.1, 1), minimum.x, 1e-4);
  }
}

TEST_CASE("lbfgs shortens a step that leaves the loss's domain") {
  const std::vector<Function> losses = {
      [](const Tensor& x) { return 100 * x - log(x); },
      [](const Tensor& x) { return where(x > 0, 100 * x - log(x), HUGE_VAL); },
      [](const Tensor& x) { return 100 * x - 2 * log(linalg::cholesky(x)); }};
  for (const Function& loss : losses) {
    const Minimum minimum = lbfgs(loss, wide({{0.5}}));
    CHECK(minimum.converged);
    CHECK_VALUES(minimum.x, {0.01}, 1e-9);
  }
  CHECK_ERROR(ValueError, "at the start", lbfgs(losses[0], wide(-1)));
}

TEST_CASE("lbfgs says why it stopped") {
  const Minimum cut_short = lbfgs(rosenbrock, rosenbrock_start(float64), {5});
  CHECK(cut_short.reason == Stop::max_iterations);
  CHECK(cut_short.iterations == 5);
  CHECK_FALSE(cut_short.converged);

  const Function misled = [](const Tensor& x) { return 2 * stop_gradient(square(x)) - square(x); };
  CHECK(lbfgs(misled, wide(1)).reason == Stop::no_descent);
  CHECK_FALSE(lbfgs([](const Tensor& x) { return x; }, wide(0), {100}).converged);

  const Function coarse = [](const Tensor& x) { return reduce_sum(exp(x) - x * range(2.F, 30.F)); };
  const Minimum rounded = lbfgs(coarse, zeros({28}));
  CHECK(rounded.reason == Stop::precision_limit);
  CHECK_TENSOR(rounded.x, log(range(2.F, 30.F)), 1e-4);
}

TEST_CASE("lbfgs leaves Variables at the minimum, unseen by tapes") {
  const Variable x(wide(-1.2));
  const Variable y(wide({1}), {"y", false});
  const GradientTape outer;
  const NoGrad no_grad;
  const Minimum minimum = lbfgs([&] { return rosenbrock(stack({x, y[0]})); }, {x, y});
  CHECK_VALUES(minimum.x, {1, 1}, 1e-7);
  CHECK_VALUES(y.value(), {1}, 1e-7);
  CHECK(outer.watched_variables().empty());
}

TEST_CASE("lbfgs refuses bad arguments") {
  const Tensor x = wide({1, 2});
  CHECK_ERROR(ShapeError, "one element", lbfgs([](const Tensor& v) { return v; }, x));
  CHECK_ERROR(TypeError, "float32", lbfgs(rosenbrock, constant({1, 2})));
  CHECK_ERROR(ValueError, "lower <= upper", lbfgs(rosenbrock, x, {9, 0, wide(1), wide(0)}));
  CHECK_ERROR(ShapeError, "lower to broadcast", lbfgs(rosenbrock, x, {9, 0, eye(2, float64)}));
  CHECK_ERROR(ValueError, "max_iterations", lbfgs(rosenbrock, x, {-1}));
}

TEST_CASE("derivatives of implied volatility match closed forms") {
  const Tensor strike = wide(110);
  const Tensor sigma = wide(0.3);
  const Function implied = [&](const Tensor& price) {
    return find_root([&](const Tensor& s) { return call_price(strike, s) - price; }, wide(1));
  };
  const Tensor d = d_plus(strike, sigma);
  const Tensor vega = 100 * exp(-square(d) / 2) / std::sqrt(2 * M_PI);
  const Tensor volga = vega * d * (d - sigma) / sigma;
  const Tensor price = call_price(strike, sigma);
  CHECK_TENSOR(implied(price), sigma, 1e-12);
  CHECK_VALUES(grad(implied)(price) * vega, {1}, 1e-10);
  CHECK_VALUES(jvp(implied, price, vega).tangent, {1}, 1e-10);
  CHECK_VALUES(hessian(implied, price) * pow(vega, 3) / volga, {-1}, 1e-10);
}

TEST_CASE("find_root solves each element by itself, from a poor guess") {
  for (const DType dtype : {float32, float64}) {
    const Tensor strikes = constant({70, 100, 100, 180}, dtype);
    const Tensor sigmas = constant({0.4, 0.05, 3.0, 0.5}, dtype);
    const Function f = [&](const Tensor& s) {
      return call_price(strikes, s) - call_price(strikes, sigmas);
    };
    for (const double guess : {0.08, 5.0}) {
      CHECK_TENSOR(find_root(f, ones({4}, dtype) * guess, {100, none, true}), sigmas, 1e-4);
    }
  }
}

TEST_CASE("a root has derivatives of every order, in tensors and Variables") {
  Function f = [](const Tensor& a) {
    return find_root([&](const Tensor& x) { return exp(x) - a; }, wide(0));
  };
  for (const double expected : {0.5, -0.25, 0.25, -0.375, 0.75}) {
    f = grad(f);
    CHECK_VALUES(f(wide(2)), {expected}, 1e-10);
  }

  const Variable a(wide(2));
  GradientTape tape({true});
  const Tensor root = find_root([&](const Tensor& x) { return exp(x) - a; }, wide(0));
  CHECK_VALUES(tape.gradient(tape.gradient(root, a), a), {-0.25}, 1e-10);
}

TEST_CASE("find_root solves and differentiates a system") {
  const MultiFunction solution = [](const Tensors& in) {
    const Function f = [&](const Tensor& x) { return matmul(in[0], x) + pow(x, 3) - in[1]; };
    return Tensors{find_root(f, zeros({2, 1}, float64))};
  };
  const Tensors inputs = {wide({{2, 1}, {-1, 3}}), wide({{5}, {13}})};
  CHECK_VALUES(solution(inputs)[0], {1, 2}, 1e-12);
  CHECK_NOTHROW(check_gradients(solution, inputs));
}

TEST_CASE("find_root copes with hard roots, and says when it fails") {
  CHECK_VALUES(find_root(atan, wide(20)), {0}, 1e-15);
  CHECK_VALUES(find_root(square, wide(1)), {0}, 1e-15);
  CHECK_VALUES(find_root(log, wide(50)), {1}, 1e-15);
  CHECK_VALUES(find_root([](const Tensor& x) { return x - 1e12; }, wide(0)), {1e12});
  const Function rootless = [](const Tensor& x) { return square(x) + 1; };
  CHECK_ERROR(ValueError, "did not converge", find_root(rootless, wide(3)));
  CHECK_ERROR(ValueError, "singular at the guess", find_root(rootless, wide({0, 0})));
  CHECK_ERROR(ValueError, "iterations ran out", find_root(exp, wide(0)));
  CHECK_ERROR(ValueError, "not finite", find_root(log, wide(-1)));
  CHECK_ERROR(ShapeError, "as many elements",
              find_root([](const Tensor& x) { return x[0]; }, wide({1, 2})));
  const GradientTape tape;
  CHECK_ERROR(ValueError, "no derivative", find_root(square, wide(0)));
}

TEST_CASE("derivatives through a damped oscillator match the closed form") {
  const Tensor p = wide({1, -0.5, 0.2, 2});
  for (const integrate::OdeOptions& options :
       {integrate::OdeOptions{}, integrate::OdeOptions{Method::rk4, none, none, 0.005}}) {
    const Function f = [&](const Tensor& at) { return oscillator(at, options); };
    CHECK_TENSOR(f(p), oscillator_closed_form(p), 1e-7);
    CHECK_TENSOR(grad(f)(p), grad(oscillator_closed_form)(p), 1e-6);
    CHECK_TENSOR(jvp(f, p, p).tangent, jvp(oscillator_closed_form, p, p).tangent, 1e-6);
    CHECK_TENSOR(hessian(f, p), hessian(oscillator_closed_form, p), 1e-6);
  }
}

TEST_CASE("derivatives through odeint are right at an equilibrium") {
  const Tensor p = wide({0, 0, 0.2, 2});
  CHECK_TENSOR(grad([](const Tensor& at) { return oscillator(at, {}); })(p),
               grad(oscillator_closed_form)(p), 1e-6);

  const Function forced = [](const Tensor& weight) {
    const auto f = [&](const Tensor& t, const Tensor& /*y*/) { return weight * cos(3 * t); };
    return odeint(f, wide(0), wide({0, 5}))[1];
  };
  CHECK_VALUES(grad(forced)(wide(0)), {std::sin(15) / 3}, 1e-6);
}

TEST_CASE("odeint follows times either way, and differentiates in them") {
  const auto f = [](const Tensor& t, const Tensor& y) { return y * cos(t); };
  const Function solved = [&](const Tensor& times) { return odeint(f, wide(1), times); };
  const Function exact = [](const Tensor& times) { return exp(sin(times) - sin(times[0])); };
  for (const Tensor& times : {wide({0.5, 1, 1, 4}), wide({2, 0, -3}), wide({1}), wide({1, 1})}) {
    CHECK_TENSOR(solved(times), exact(times), 1e-7);
    CHECK_TENSOR(jacobian(solved, times), jacobian(exact, times), 1e-6);
  }
  CHECK_TENSOR(odeint(decay, ones({2, 1}), range(3))(all, 1, 0), exp(-range(3.F)), 1e-5);
  CHECK(odeint(decay, ones({0}), range(3)).shape() == Shape{3, 0});
}

TEST_CASE("the error of rk4 falls with the fourth power of its step") {
  const auto error = [](double step) {
    const Tensor y = odeint(decay, wide(1), wide({0, 1}), {Method::rk4, none, none, step});
    return y[1].item<double>() - std::exp(-1);
  };
  CHECK(std::abs(error(0.02) / error(0.01) - 16) < 0.5);
}

TEST_CASE("odeint says when it fails, and refuses bad arguments") {
  const auto explode = [](const Tensor& /*t*/, const Tensor& y) { return square(y); };
  const Tensor y = wide(1);
  CHECK_ERROR(ValueError, "singular or not finite at t = ", odeint(explode, y, wide({0, 2})));
  CHECK_ERROR(ValueError, "stops being finite", odeint(explode, y, range(9), {Method::rk4}));
  CHECK_ERROR(ValueError, "max_steps (50)",
              odeint(decay, y, wide({0, 1e4}), {Method::dormand_prince, none, none, none, 50}));
  CHECK_ERROR(ValueError, "ascend or descend", odeint(decay, y, wide({0, 2, 1})));
  CHECK_ERROR(ShapeError, "at least one time", odeint(decay, y, y));
  CHECK_ERROR(ValueError, "rtol", odeint(decay, y, range(2), {Method::dormand_prince, -1}));
  CHECK_ERROR(
      ShapeError, "the shape of y",
      odeint([](const Tensor& t, const Tensor& /*y*/) { return t; }, wide({1, 2}), range(2)));
}

}  // namespace xtape::testing
