// lbfgs: narrow valleys, the derivatives of a minimum, and the transforms.
#include "optim/problems.hpp"

namespace xtape::testing {
namespace {

using optim::lbfgs;
using optim::LbfgsOptions;
using optim::Minimum;

// Least at log(a).
Function exponential_loss(const Tensor& a) {
  return [a](const Tensor& z) { return reduce_sum(exp(z) - a * z); };
}

LbfgsOptions tight(bool tensors_only = false) { return {1000, 1e-13, {}, {}, 10, tensors_only}; }

}  // namespace

TEST_CASE("lbfgs does not stop on the floor of a narrow valley and call it converged") {
  const Tensor t = linspace(7.0, 12.0, 100);
  const auto model = [&](const Tensor& b) { return b[0] * pow(b[1] + t, -1 / b[2]); };
  const Tensor y = model(wide({-2400, 45, 0.94})) + 2e-3 * sin(40 * t);
  const Function residuals = [&](const Tensor& b) { return model(b) - y; };
  int converged = 0;
  for (const double height : {-1500, -1800, -2000, -2200, -3000}) {
    const Tensor start = wide({height, 50.0, 0.8});
    const double least = optim::least_squares(residuals, start).value / 50;
    const Minimum minimum =
        lbfgs([&](const Tensor& b) { return reduce_mean(square(residuals(b))); }, start);
    INFO(height << ": " << minimum.value << " against " << least);
    CHECK((!minimum.converged || minimum.value < least * (1 + 1e-6)));
    converged += minimum.converged ? 1 : 0;
  }
  CHECK(converged > 0);
}

TEST_CASE("a minimum has derivatives of every order") {
  const std::vector<double> orders = {0.5, -0.25, 0.25};
  check_orders(
      [](const Tensor& a) {
        return lbfgs([&](const Tensor& z) { return square(z - a); }, wide(0)).x;
      },
      3, {1, 0});
  for (const std::int64_t size : {1, 300}) {
    for (const bool branches : {false, true}) {
      INFO(size << " unknowns, branches " << branches);
      check_orders(
          [&](const Tensor& a) {
            const Function loss = exponential_loss(a * linspace(1.0, 2.0, size));
            return reduce_mean(
                lbfgs(branches ? with_a_branch(loss) : loss, zeros({size}, float64), tight()).x);
          },
          2, orders);
    }
  }
}

TEST_CASE("elements of a minimum that are on a bound follow it") {
  for (const bool branches : {false, true}) {
    const MultiFunction solve = [&](const Tensors& in) {
      const Function loss = [&](const Tensor& z) {
        return reduce_sum(cosh(z - in[0])) + square(z[0] * z[1] - z[2]);
      };
      LbfgsOptions options = tight();
      options.upper = in[1];
      return Tensors{lbfgs(branches ? with_a_branch(loss) : loss, zeros({3}, float64), options).x};
    };
    const Tensors inputs = {wide({3, 0.2, 0.5}), wide({1, 5, 5})};
    CHECK_VALUES(solve(inputs)[0][0], {1});
    CHECK_NOTHROW(check_gradients(solve, inputs));
  }
}

TEST_CASE("a minimum over Variables is differentiable in the others") {
  const Variable z(wide({0, 0}));
  const Variable a(wide(2));
  GradientTape tape({true});
  const Minimum minimum = lbfgs(
      [&] {
        return exponential_loss(a * wide({1, 3}))(z);
      },
      {z}, tight());
  const Tensor slope = tape.gradient(minimum.x, a);
  CHECK_VALUES(slope, {1}, 1e-9);
  CHECK_VALUES(tape.gradient(slope, a), {-0.5}, 1e-9);
  CHECK(tape.watched_variables().size() == 1);
}

TEST_CASE("a loss may make a gradient function") {
  const auto doubled = [](const Tensor& x) {
    const auto rule = [](const Operation& /*op*/, const Tensors& grads) {
      return Tensors{2 * grads[0]};
    };
    return custom_gradient([](const Tensors& in) { return Tensors{2 * in[0]}; }, rule)({x})[0];
  };
  check_orders(
      [&](const Tensor& a) {
        return lbfgs([&](const Tensor& z) { return exp(doubled(z)) - 2 * a * z; }, wide(0), tight())
            .x;
      },
      2, {0.25, -0.125});
  const Variable z(wide(0));
  const Variable a(wide(2));
  GradientTape tape;
  const Minimum minimum = lbfgs([&] { return square(doubled(z) - a); }, {z});
  CHECK_ERROR(GradientError, "makes a gradient function", tape.gradient(minimum.x, a));
}

TEST_CASE("the searches make no infinities of their own") {
  const CheckNumerics check;
  const Function solve = [](const Tensor& a) {
    const Function residuals = [&](const Tensor& z) { return z - a; };
    const optim::Fit fit =
        optim::least_squares([&](const Tensor& z) { return residuals(z[0]); }, wide({0}));
    return optim::find_root(residuals, wide({0, 0})) + fit.x + fit.covariance()[0] +
           lbfgs(exponential_loss(a), wide({0, 0}), {1000, 1e-12, wide(0.9)}).x;
  };
  CHECK_VALUES(grad(solve)(wide({2, 4})), {1 + 1 - 2, 1 + 1 + 2 + 0.25}, 1e-9);
}

TEST_CASE("an open tape costs a minimum no Hessian until it is asked for one") {
  const Variable a(wide(2));
  const GradientTape tape;
  const Function loss = [&](const Tensor& z) { return reduce_sum(square(z - a)); };
  for (const Function& f : {loss, with_a_branch(loss)}) {
    CHECK_VALUES(reduce_mean(lbfgs(f, zeros({200000}, float64)).x), {2}, 1e-9);
  }
}

TEST_CASE("with tensors_only, lbfgs is one op to compile and vmap") {
  const Function solve = [](const Tensor& a) {
    return lbfgs(exponential_loss(a), zeros_like(a), tight(true)).x;
  };
  const Tensor rows = wide({{2, 3}, {0.1, 50}, {1, 9}});
  const auto compiled = compile(solve, {true});
  const auto slopes = compile(grad(solve), {true});
  for (int i = 0; i < 3; ++i) {
    CHECK_TENSOR(compiled(rows[i]), log(rows[i]), 1e-9);
    CHECK_TENSOR(slopes(rows[i]), 1 / rows[i], 1e-9);
    CHECK_TENSOR(grad(compiled)(rows[i]), 1 / rows[i], 1e-9);
  }
  CHECK(compiled.recordings() == 1);
  CHECK_ERROR(ValueError, "did not converge", compiled(wide({-1, 1})));
  CHECK_TENSOR(grad(vmap(solve, {{}, 0, true}))(rows), 1 / rows, 1e-9);
}

TEST_CASE("the C++ numbers of a minimum are right under compile and vmap") {
  const Function least = [](const Tensor& a) {
    const Minimum minimum = lbfgs(exponential_loss(a), wide(0));
    return minimum.value < 0 ? minimum.x : wide(minimum.value);
  };
  const Tensor all = wide({2, 1, 5, 0.5});
  const Tensor expected = where(all > M_E, log(all), all - all * log(all));
  const auto compiled = compile(least);
  for (int i = 0; i < 4; ++i) CHECK_TENSOR(compiled(all[i]), expected[i], 1e-8);
  CHECK_TENSOR(vmap(least)(all), expected, 1e-8);
  CHECK_TENSOR(grad(vmap(least))(wide({5, 8})), wide({0.2, 0.125}), 1e-8);
  CHECK_ERROR(ValueError, "tensors_only", compile(least, {true})(wide(2)));
}

}  // namespace xtape::testing
