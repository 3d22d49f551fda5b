// Stiff equations with sparse Jacobians, beside dense ones and exact solutions.
#include "xtape/sparse.hpp"

#include "integrate/problems.hpp"

namespace xtape::testing {
namespace {

OdeOptions stiff_options(bool is_sparse) {
  OdeOptions options{Method::stiff};
  options.sparse = is_sparse;
  return options;
}

OdeOptions with_mass(const sparse::Matrix& mass) {
  OdeOptions options;
  options.sparse_mass = mass;
  return options;
}

Tensor second_difference(const Tensor& u) {
  const Tensor padded = pad(u, {{1, 1}});
  return padded(Slice{2, none}) - 2 * u + padded(Slice{none, -2});
}

// The slowest mode of `second_difference`, and its eigenvalue.
Tensor sine(std::int64_t n) { return sin(cast(range(n) + 1, float64) * (M_PI / (n + 1.0))); }
double eigenvalue(std::int64_t n) { return -4 * std::pow(std::sin(M_PI / 2 / (n + 1.0)), 2); }

// On a periodic grid, of shape [2, rows, columns].
RightHandSide brusselator(const Tensor& k) {
  return [k](const Tensor& /*t*/, const Tensor& y) {
    const Tensor spread = roll(y, 1, 1) + roll(y, -1, 1) + roll(y, 1, 2) + roll(y, -1, 2) - 4 * y;
    const Tensor gain = square(y[0]) * y[1] - k[0] * y[0];
    return stack({1 + gain - y[0], -gain}) + k[1] * spread;
  };
}

Tensor ripples(const Shape& shape) {
  return reshape(2 + sin(cast(range(shape[0] * shape[1] * shape[2]), float64)), shape);
}

}  // namespace

TEST_CASE("a sparse solve and its derivatives are those of a dense one") {
  const Tensor k = wide({3.4, 20}), start = ripples({2, 3, 4});
  const auto energy = [&](Way way, bool is_sparse) -> Function {
    return [=](const Tensor& p) {
      OdeOptions options = stiff_options(is_sparse);
      options.rtol = 1e-6;
      const Tensor end = stack({0, p[0] / 10});
      return reduce_sum(square(odeint(by_way(way, brusselator(p), p), start, end, options)[1]));
    };
  };
  const Function dense = energy(Way::tangents, false);
  const Tensor value = dense(k), gradient = grad(dense)(k), curvature = hvp(dense, k, k);
  for (const Way way : ways) {
    INFO("way " << static_cast<int>(way));
    const Function solved = energy(way, true);
    CHECK(relative_error(solved(k), value) < 1e-10);
    CHECK_TENSOR(grad(solved)(k), gradient, 1e-5);
    CHECK_TENSOR(jvp(solved, k, k).tangent, reduce_sum(gradient * k), 1e-5);
    if (way != Way::unrolled) CHECK_TENSOR(hvp(solved, k, k), curvature, 1e-4);
  }
}

TEST_CASE("a heat equation too wide for a dense Jacobian turns implicit") {
  constexpr std::int64_t n = 5000;
  const Tensor mode = sine(n);
  const double speed = -1 / eigenvalue(n);
  OdeOptions options{Method::automatic, 1e-6, 1e-8, none, 1000};
  const auto heat = [&](const Tensor& /*t*/, const Tensor& u) {
    return speed * second_difference(u);
  };
  const auto cooled = [&](const Tensor& u) { return odeint(heat, u, wide({0, 1}), options)[1]; };
  CHECK_ERROR(ValueError, "the option `sparse`", cooled(mode));
  options.sparse = true;
  const ValueAndGrad both =
      value_and_grad([&](const Tensor& u) { return matmul(mode, cooled(u)); })(mode);
  CHECK(relative_error(both.value, matmul(mode, mode) / M_E) < 1e-6);
  CHECK_TENSOR(both.grad, mode / M_E, 1e-6);
}

TEST_CASE("a sparse solve is compiled and mapped, and follows indices that change") {
  const Tensor start = wide({1, 2, 3, 4, 5});
  const auto solved = [&](bool is_sparse, const Tensor& k, const Tensor& partners) {
    const auto f = [&](const Tensor& /*t*/, const Tensor& y) {
      return 100 * (gather(y, partners) - y) - k * square(sort(y));
    };
    const Function total = [&](const Tensor& y) {
      return reduce_sum(
          square(odeint(by_way(Way::adjoint, f, y), y, wide({0, 0.2}), stiff_options(is_sparse))));
    };
    return grad(total)(start);
  };
  const auto compiled =
      compile([&](const Tensor& k, const Tensor& partners) { return solved(true, k, partners); });
  const Tensor rates = wide({0.5, 2}), orders = constant({{1, 2, 3, 4, 4}, {0, 0, 1, 2, 3}});
  const Tensor mapped = vmap([&](const Tensor& k, const Tensor& partners) {
    return solved(true, k, partners);
  })(rates, orders);
  for (int i = 0; i < 2; ++i) {
    const Tensor expected = solved(false, rates[i], orders[i]);
    CHECK_TENSOR(compiled(rates[i], orders[i]), expected, 1e-6);
    CHECK_TENSOR(mapped[i], expected, 1e-6);
  }
}

TEST_CASE("a sparse mass of finite elements gives the exact decay, and its event") {
  constexpr std::int64_t n = 30;
  const Tensor mode = sine(n);
  const OdeOptions options = with_mass(
      sparse::jacobian([](const Tensor& u) { return u + second_difference(u) / 6; })(mode));
  const double rate = eigenvalue(n) / (1 + eigenvalue(n) / 6);
  const auto heat = [](const Tensor& k) -> RightHandSide {
    return [k](const Tensor& /*t*/, const Tensor& u) { return k * second_difference(u); };
  };
  for (const Way way : ways) {
    INFO("way " << static_cast<int>(way));
    const Function solved = [&](const Tensor& k) {
      return odeint(by_way(way, heat(k), k), mode, wide({0, 1}), options)(1, 7);
    };
    const Tensor exact = mode[7] * std::exp(100 * rate);
    CHECK(relative_error(solved(wide(100)), exact) < 1e-7);
    CHECK(relative_error(compile(grad(solved))(wide(100)), exact * rate) < 1e-6);
  }
  const Function half_life = [&](const Tensor& k) {
    const auto halved = [&](const Tensor& /*t*/, const Tensor& u) { return u[7] - mode[7] / 2; };
    return integrate::odeint_until(heat(k), mode, wide({0, 5}), halved, options).t;
  };
  CHECK(relative_error(grad(half_life)(wide(100)), wide(std::log(2) / rate / 1e4)) < 1e-6);
}

TEST_CASE("rows of zeros in a sparse mass are algebraic equations") {
  // 2 y0' = -y0, and y1 = p0 y0^2, plus 1 after the jump.
  const Function exact = [](const Tensor& p) { return p[0] * exp(-p[1]) + 1; };
  for (const Way way : ways) {
    INFO("way " << static_cast<int>(way));
    const Function solved = [&](const Tensor& p) {
      const auto f = [&](const Tensor& t, const Tensor& y) {
        return stack({-y[0], y[1] - p[0] * square(y[0]) - cast(t > 0.5, y.dtype())});
      };
      OdeOptions options = with_mass(sparse::diag(wide({2, 0})));
      options.jumps = wide(0.5);
      return odeint(by_way(way, f, p), stack({1, p[0]}), stack({0, p[1]}), options)(1, 1);
    };
    const Tensor p = wide({3, 1.2});
    CHECK_TENSOR(solved(p), exact(p), 1e-7);
    CHECK_TENSOR(grad(solved)(p), grad(exact)(p), 1e-6);
    CHECK_TENSOR(hvp(solved, p, p), hvp(exact, p, p), 1e-5);
    CHECK_TENSOR(cast(grad(solved)(cast(p, float32)), float64), grad(exact)(p), 1e-3);
  }
}

TEST_CASE("a sparse mass that cannot be used is refused") {
  const RightHandSide decay = [](const Tensor& /*t*/, const Tensor& y) { return -y; };
  const Tensor start = wide({1, 2}), times = wide({0, 1});
  const auto solved = [&](const sparse::Matrix& mass) {
    return odeint(decay, start, times, with_mass(mass));
  };
  const Function of_diagonal = [&](const Tensor& d) { return solved(sparse::diag(d)); };
  CHECK_ERROR(ShapeError, "a mass of shape", of_diagonal(wide({1, 1, 1})));
  CHECK_ERROR(ValueError, "finite mass", of_diagonal(wide({1, NAN})));
  CHECK_ERROR(ValueError, "inconsistent", of_diagonal(wide({1, 0})));
  CHECK_ERROR(ValueError, "dependent rows",
              solved(sparse::Matrix::from_dense(ones({2, 2}, float64))));
  CHECK_ERROR(GradientError, "sparse_mass", grad(of_diagonal)(start));
  CHECK_ERROR(GradientError, "sparse_mass", jvp(of_diagonal, start, start));
  CHECK_ERROR(GradientError, "sparse_mass", grad(compile(of_diagonal))(start));
  OdeOptions options = stiff_options(true);
  options.mass = eye(2);
  CHECK_ERROR(ValueError, "as sparse_mass", odeint(decay, start, times, options));
}

}  // namespace xtape::testing
