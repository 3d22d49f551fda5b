// quad.
#include "integrate/problems.hpp"

namespace xtape::testing {
namespace {

using integrate::quad;

// `f`, but it reads its points on the host, so that no program can stand for it.
Function reading(const Function& f) {
  return [f](const Tensor& x) { return x.to_vector<double>().empty() ? x : f(x); };
}

Tensor bell(const Tensor& x) { return exp(-x * x); }

}  // namespace

TEST_CASE("quad meets its tolerance on smooth, singular, kinked and endless integrands") {
  struct Case {
    Function f;
    double low, high, exact;
  };
  const Case cases[] = {
      {[](const Tensor& x) { return pow(x, 7); }, -1, 2, 255.0 / 8},
      {[](const Tensor& x) { return cos(100 * x); }, 3, 0, -std::sin(300) / 100},
      {[](const Tensor& x) { return 1 / sqrt(1 - x * x); }, -1, 1, M_PI},
      {[](const Tensor& x) { return log(x) * log(1 - x); }, 0, 1, 2 - M_PI * M_PI / 6},
      {[](const Tensor& x) { return log(1 - x); }, 0, 1, -1},
      {[](const Tensor& x) { return pow(x, -0.8); }, 0, 1, 5},
      {[](const Tensor& x) { return abs(x - 0.3); }, 0, 1, 0.29},
      {[](const Tensor& x) { return cast(x > 0.3, float64); }, 0, 1, 0.7},
      {[](const Tensor& x) { return 1e-30 / (1e-6 + x * x); }, -1, 3,
       1e-27 * (std::atan(1e3) + std::atan(3e3))},
      {[](const Tensor& x) { return pow(x, -1.5); }, 4, HUGE_VAL, 1},
      {[](const Tensor& x) { return pow(x, 3) / expm1(x); }, 0, HUGE_VAL, std::pow(M_PI, 4) / 15},
      {[](const Tensor& x) { return exp(x) / square(1 + exp(x)); }, -HUGE_VAL, HUGE_VAL, 1},
      {[](const Tensor& x) { return bell(x - 100); }, -1e3, 1e3, std::sqrt(M_PI)},
      {bell, HUGE_VAL, -HUGE_VAL, -std::sqrt(M_PI)},
      {bell, -HUGE_VAL, 1, std::sqrt(M_PI) * (1 + std::erf(1)) / 2}};
  for (const Case& each : cases) {
    INFO("the integral that is " << each.exact);
    CHECK(relative_error(quad(each.f, each.low, each.high), wide(each.exact)) < 1e-9);
    CHECK(relative_error(quad(reading(each.f), each.low, each.high), wide(each.exact)) < 1e-9);
  }
  CHECK_TENSOR(quad(sin, -1, 1), wide(0), 1e-15);
  CHECK_TENSOR(quad(log, 0, 0), wide(0));
  CHECK_TENSOR(quad(bell, constant(0.F), HUGE_VAL), constant(0.8862269F), 1e-6);
  CHECK_TENSOR(quad(bell, -INFINITY, INFINITY), wide(std::sqrt(M_PI)), 1e-10);
  const auto moments = [](const Tensor& x) { return stack({x, x * x}, 1); };
  CHECK_TENSOR(quad(moments, 0, 3), wide({4.5, 9}), 1e-12);
}

TEST_CASE("an integral has derivatives in its captures and bounds, and is one op") {
  const Tensor rows = wide({{1.5, -0.5, 2}, {0.2, 3, 1}, {4, 1, 1}});
  for (const bool is_endless : {false, true}) {
    const Function exact = [&](const Tensor& p) {
      return ((is_endless ? wide(1) : erf(p[0] * p[2])) - erf(p[0] * p[1])) * std::sqrt(M_PI) / 2 /
             p[0];
    };
    for (const bool is_pure : {true, false}) {
      const Function area = [&](const Tensor& p) {
        const Function f = [&](const Tensor& x) { return bell(p[0] * x); };
        return quad(is_pure ? f : reading(f), p[1], p[2] + (is_endless ? HUGE_VAL : 0));
      };
      const auto compiled = compile(grad(area), {is_pure});
      for (const Tensor& p : unstack(rows)) {
        CHECK_TENSOR(compiled(p), grad(exact)(p), 1e-9);
        CHECK_TENSOR(jvp(area, p, p).tangent, jvp(exact, p, p).tangent, 1e-9);
        CHECK_TENSOR(hessian(area, p), hessian(exact, p), 1e-8);
        CHECK_TENSOR(jvp(grad(area), p, p).tangent, hvp(exact, p, p), 1e-8);
      }
      CHECK_TENSOR(grad(vmap(area, {{}, 0, is_pure}))(rows), grad(vmap(exact))(rows), 1e-9);
    }
  }
}

TEST_CASE("a derivative of an integral is refined for its own sake, and integrals nest") {
  const Function shaken = [](const Tensor& weight) {
    return quad([&](const Tensor& x) { return 1 + weight * cos(200 * x); }, 0, 1);
  };
  CHECK_VALUES(grad(shaken)(wide(0)), {std::sin(200) / 200}, 1e-11);

  const Function triangle = [](const Tensor& side) {
    const Function strip = [&](const Tensor& x) {
      return quad([&](const Tensor& y) { return x * y; }, 0, x);
    };
    return quad(vmap(strip), 0, side);
  };
  CHECK_VALUES(triangle(wide(2)), {2}, 1e-12);
  CHECK_VALUES(hessian(triangle, wide(2)), {6}, 1e-12);
}

TEST_CASE("quad says why it cannot give an integral") {
  CHECK_ERROR(ValueError, "diverge", quad(reciprocal, 0, 1));
  CHECK_ERROR(ValueError, "diverge", quad(reciprocal, 1, HUGE_VAL));
  CHECK_ERROR(ValueError, "diverge", quad([](const Tensor& x) { return 1 / (1 - x); }, 0, 1));
  CHECK_ERROR(ValueError, "NaN or an infinity between -", quad(log, -1, 1));
  CHECK_ERROR(ValueError, "NaN",
              quad([](const Tensor& x) { return sqrt(9 - x) * exp(-x); }, 0, HUGE_VAL));
  CHECK_ERROR(ValueError, "max_intervals", quad(sin, 0, 1e4, {none, 0, 10}));
  CHECK_ERROR(ValueError, "not NaN", quad(sin, 0, NAN));
  CHECK_ERROR(ValueError, "rtol", quad(sin, 0, 1, {-1}));
  CHECK_ERROR(ShapeError, "one element", quad(sin, 0, wide({1, 2})));
  CHECK_ERROR(ShapeError, "for each of", quad([](const Tensor& x) { return x[0]; }, 0, 1));
}

}  // namespace xtape::testing
