#include "optim/problems.hpp"

namespace xtape::testing {
namespace {

using optim::Fit;
using optim::least_squares;
using optim::LeastSquaresOptions;
using optim::Loss;

Tensor times() { return linspace(0.0, 4.0, 12); }
Tensor decay(const Tensor& p) { return p[0] * exp(-p[1] * times()) + p[2]; }
Tensor measured() { return decay(wide({3, 1.2, 0.5})) + 0.05 * sin(17 * times()); }

Fit fit_decay(const Tensor& y, const LeastSquaresOptions& options = {}) {
  return least_squares([&](const Tensor& p) { return decay(p) - y; }, wide({1, 1, 0}), options);
}

Tensor total_loss(Loss loss, const Tensor& z) {
  if (loss == Loss::huber) return reduce_sum(where(z <= 1, z, 2 * sqrt(z) - 1));
  if (loss == Loss::soft_l1) return reduce_sum(2 * (sqrt(1 + z) - 1));
  return reduce_sum(loss == Loss::cauchy ? log(1 + z) : z);
}

}  // namespace

TEST_CASE("least_squares gives the estimates and covariance of a linear model") {
  for (const DType dtype : {float32, float64}) {
    random::Generator generator(1);
    const Tensor a = generator.normal({30, 4}, dtype), b = generator.normal({30}, dtype);
    const Fit fit = least_squares([&](const Tensor& x) { return matmul(a, reshape(x, {4})) - b; },
                                  zeros({2, 2}, dtype));
    const double tolerance = dtype == float32 ? 1e-5 : 1e-13;
    const Tensor x = linalg::lstsq(a, b), squares = reduce_sum(square(matmul(a, x) - b));
    CHECK(fit.converged);
    CHECK_TENSOR(fit.x, reshape(x, {2, 2}), tolerance);
    CHECK_VALUES(squares / 2, {fit.value}, tolerance);
    CHECK_TENSOR(fit.cost, squares / 2, tolerance);
    CHECK_TENSOR(fit.covariance(), squares / 26 * linalg::inv(matmul(a, a, {true})), tolerance);
  }
}

TEST_CASE("least_squares takes the same steps in any units") {
  const Fit plain = fit_decay(measured());
  const Tensor units = wide({1e-30, 1e12, 1});
  const Fit scaled =
      least_squares([&](const Tensor& p) { return 1e-20 * (decay(p * units) - measured()); },
                    wide({1, 1, 0}) / units);
  CHECK(scaled.converged);
  CHECK(std::abs(scaled.iterations - plain.iterations) <= 1);
  CHECK_TENSOR(scaled.x * units, plain.x, 1e-11);
  CHECK_TENSOR(scaled.covariance() * units * expand_dims(units, 1), plain.covariance(), 1e-11);
}

TEST_CASE("least_squares follows curved valleys, and copes with singular minima") {
  const auto check = [](const Function& residuals, const Tensor& start,
                        const std::vector<double>& x, double tolerance) {
    const Fit fit = least_squares(residuals, start);
    INFO(fit.x << " after " << fit.iterations);
    CHECK(fit.converged);
    CHECK_VALUES(fit.x, x, tolerance);
  };
  check(
      [](const Tensor& x) {
        return stack({1e4 * (x[1] - square(x[0])), 1 - x[0]});
      },
      wide({-1.2, 1}), {1, 1}, 1e-13);
  check(
      [](const Tensor& x) {
        return stack({x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2});
      },
      wide({1, 1}), {1e6, 2e-6}, 1e-13);
  check(
      [](const Tensor& x) {
        return stack({x[0] + 10 * x[1], square(x[0] - x[1])});
      },
      wide({3, -1}), {0, 0}, 1e-7);
  check([](const Tensor& x) { return square(x - 2) + 1; }, wide(5.3), {2}, 1e-6);
  check([](const Tensor& x) { return square(x) + 1; }, wide(5.3), {0}, 1e-6);
  check([](const Tensor& x) { return log(x) + 9; }, wide(50), {std::exp(-9)}, 1e-16);
  check([](const Tensor& x) { return linalg::cholesky(x) - 0.01; }, wide({{50}}), {1e-4}, 1e-16);
  check([](const Tensor& x) { return x - 1e15; }, wide(1e-15), {1e15}, 1e-15);
}

TEST_CASE("least_squares is right at a Jacobian without full rank") {
  const Function line = [](const Tensor& y) {
    return least_squares([&](const Tensor& p) { return p[0] * times() + p[1] - y; }, wide({1, 1}))
        .x;
  };
  const auto redundant = [](const Tensor& y) {
    return least_squares([&](const Tensor& p) { return p[0] * p[1] * times() + p[2] - y; },
                         wide({1, 2, 0, 7}));
  };
  const Function determined = [&](const Tensor& y) {
    const Tensor p = redundant(y).x;
    return stack({p[0] * p[1], p[2]});
  };
  const Tensor y = measured();
  const Fit fit = redundant(y);
  CHECK(fit.converged);
  CHECK_VALUES(fit.x[3], {7}, 1e-3);
  CHECK_TENSOR(determined(y), line(y), 1e-12);
  CHECK_TENSOR(jacobian(determined, y), jacobian(line, y), 1e-9);
  CHECK_TENSOR(hessian(determined, y), zeros({12, 12}, float64), 1e-8);
  const Fit full =
      least_squares([&](const Tensor& p) { return p[0] * times() + p[1] - y; }, wide({1, 1}));
  CHECK_VALUES(linalg::diag_part(fit.covariance()),
               {HUGE_VAL, HUGE_VAL, full.covariance()(1, 1).item<double>(), HUGE_VAL}, 1e-12);

  const Fit few = least_squares([](const Tensor& p) { return p[0] + p[1] - 4; }, wide({0, 0}));
  CHECK(few.converged);
  CHECK_VALUES(few.x, {2, 2}, 1e-14);
  CHECK(bool(reduce_all(is_inf(few.covariance()))));
}

TEST_CASE("least_squares meets the optimality conditions within bounds, and never leaves them") {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    random::Generator generator(seed);
    const Tensor a = generator.normal({14, 12}, float64) * exp(generator.normal({12}, float64));
    const Tensor b = generator.normal({14}, float64) * 3;
    bool strayed = false;
    const Function residuals = [&](const Tensor& x) {
      if (reduce_any(x < -0.1 || x > 1)) strayed = true;
      return matmul(a, x + 0.3 * square(x)) - b;
    };
    const Fit fit =
        least_squares(residuals, generator.normal({12}, float64), {none, wide(-0.1), wide(1)});
    const Tensor gradient = matmul(residuals(fit.x), fit.jacobian);
    INFO("seed " << seed << " after " << fit.iterations);
    CHECK(fit.converged);
    CHECK_FALSE(strayed);
    CHECK_TENSOR(clip_by_value(fit.x - gradient, -0.1, 1), fit.x, 1e-6);
  }
  const Fit pinned = fit_decay(measured(), {none, wide({2, 1, 0}), wide({2, 1, 0})});
  CHECK(pinned.converged);
  CHECK_VALUES(pinned.x, {2, 1, 0});
}

TEST_CASE("robust losses are minimized as they are defined, and resist an outlier") {
  const Tensor y = measured() + where(range(12) == 5, wide(30), 0);
  for (const Loss loss : {Loss::huber, Loss::soft_l1, Loss::cauchy}) {
    for (const double scale : {0.1, 1e-3}) {
      const Fit fit = fit_decay(y, {none, {}, {}, loss, scale});
      const ValueAndGrad exact = value_and_grad([&](const Tensor& p) {
        return scale * scale / 2 * total_loss(loss, square((decay(p) - y) / scale));
      })(fit.x);
      INFO("loss " << static_cast<int>(loss) << " at " << scale << " after " << fit.iterations);
      CHECK(fit.converged);
      CHECK(fit.iterations < 100);
      CHECK_VALUES(exact.value, {fit.value}, 1e-13);
      CHECK_TENSOR(exact.value, fit.cost, 1e-13);
      CHECK_VALUES(exact.grad / scale, {0, 0, 0}, 1e-6);
      if (scale == 0.1) CHECK_VALUES(fit.x, {3, 1.2, 0.5}, 0.1);
    }
  }
}

TEST_CASE("least_squares does not stop at a saddle") {
  const Function residuals = [](const Tensor& p) { return (p[0] * p[1] + 2) * times() + p[2]; };
  for (const Tensor& start : {wide({0, 0, 1}), wide({1, 1, 1})}) {
    const Fit fit = least_squares(residuals, start);
    CHECK(fit.converged);
    CHECK_VALUES(fit.x[0] * fit.x[1], {-2}, 1e-13);
  }
}

TEST_CASE("least_squares claims no minimum that it has not found") {
  const Fit cut_short = fit_decay(measured(), {2});
  CHECK(cut_short.iterations == 2);
  CHECK_FALSE(cut_short.converged);
  const Function misled = [](const Tensor& x) { return 2 * stop_gradient(x) - x; };
  CHECK_FALSE(least_squares(misled, wide(1)).converged);
  CHECK_FALSE(least_squares([](const Tensor& x) { return exp(-x) + 1; }, wide(0)).converged);
  CHECK_FALSE(
      least_squares([](const Tensor& x) { return exp(-square(x)) - 1; }, wide(99)).converged);
}

TEST_CASE("a fit is differentiable in its data and its bounds") {
  for (const Loss loss : {Loss::squared, Loss::soft_l1, Loss::huber, Loss::cauchy}) {
    for (const double most : {1.0, 9.0}) {
      const MultiFunction results = [&](const Tensors& in) {
        const Fit fit = fit_decay(in[0], {none, {}, in[1], loss, 0.1});
        return Tensors{fit.x, fit.cost, fit.covariance()};
      };
      INFO("loss " << static_cast<int>(loss) << " below " << most);
      CHECK_NOTHROW(check_gradients(results, {measured(), wide({9.0, most, 9.0})}));
    }
  }
}

TEST_CASE("with tensors_only, least_squares is one op to compile and vmap") {
  LeastSquaresOptions options;
  options.tensors_only = true;
  const auto solve = [&](const Tensor& y) { return fit_decay(y, options); };
  const Tensor rows = stack({measured(), 2 * measured(), square(measured())});
  const auto compiled = compile(solve, {true});
  const auto slopes = compile(grad([&](const Tensor& y) { return solve(y).x; }), {true});
  const Fit all = vmap(solve, {{}, 0, true})(rows);
  for (int i = 0; i < 3; ++i) {
    const Fit plain = fit_decay(rows[i]);
    CHECK_TENSOR(compiled(rows[i]).covariance(), plain.covariance(), 1e-10);
    CHECK_TENSOR(slopes(rows[i]), grad([](const Tensor& y) { return fit_decay(y).x; })(rows[i]),
                 1e-9);
    CHECK_TENSOR(all.x[i], plain.x, 1e-10);
    CHECK_TENSOR(all.covariance()[i], plain.covariance(), 1e-10);
    CHECK(compile([](const Tensor& y) { return fit_decay(y); })(rows[i]).value == plain.value);
  }
  CHECK(compiled.recordings() == 1);
  CHECK_ERROR(ValueError, "residual 0 is NaN", compiled(rows[0] * NAN));
}

TEST_CASE("least_squares refuses bad arguments") {
  const Tensor x = wide({1, 0});
  CHECK_ERROR(ValueError, "unknown 1 is NaN at the start", least_squares(sin, wide({1, NAN})));
  CHECK_ERROR(ValueError, "residual 1 is infinite at the start", least_squares(log, x));
  CHECK_ERROR(ValueError, "derivative in unknown 1", least_squares(sqrt, x));
  CHECK_ERROR(ValueError, "lower <= upper", least_squares(sin, x, {none, wide(1), wide(0)}));
  CHECK_ERROR(ValueError, "loss_scale", least_squares(sin, x, {none, {}, {}, Loss::huber, 0}));
  CHECK_ERROR(ValueError, "max_iterations", least_squares(sin, x, {-1}));
  CHECK_ERROR(TypeError, "float32", least_squares(sin, constant({1, 2})));
  CHECK_ERROR(ShapeError, "at least one residual",
              least_squares(
                  [](const Tensor& p) {
                    return p(Slice{0, 0});
                  },
                  x));
}

}  // namespace xtape::testing
