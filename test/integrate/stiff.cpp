// Stiff equations and mass matrices. The references are CVODES's, at a tolerance of 1e-12 or less.
#include "integrate/problems.hpp"

namespace xtape::testing {
namespace {

struct Classic {
  const char* name;
  RightHandSide (*equation)(const Tensor& k);
  Tensor start, k;
  double end;
  Tensor state, sensitivities;
};

RightHandSide van_der_pol(const Tensor& k) {
  return [k](const Tensor& /*t*/, const Tensor& y) {
    return stack({y[1], k[0] * (1 - y[0] * y[0]) * y[1] - y[0]});
  };
}

RightHandSide oregonator(const Tensor& k) {
  return [k](const Tensor& /*t*/, const Tensor& y) {
    return stack({k[0] * (y[1] + y[0] * (1 - k[1] * y[0] - y[1])),
                  (y[2] - (1 + y[0]) * y[1]) / k[0], k[2] * (y[0] - y[2])});
  };
}

RightHandSide hires(const Tensor& k) {
  return [k](const Tensor& /*t*/, const Tensor& y) {
    const Tensor binding = k[1] * y[5] * y[7];
    return stack({-k[0] * y[0] + 0.43 * y[1] + 8.32 * y[2] + 0.0007, k[0] * y[0] - 8.75 * y[1],
                  -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
                  8.32 * y[1] + k[0] * y[2] - 1.12 * y[3],
                  -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6],
                  -binding + 0.69 * y[3] + k[0] * y[4] - 0.43 * y[5] + 0.69 * y[6],
                  binding - 1.81 * y[6], 1.81 * y[6] - binding});
  };
}

std::vector<Classic> classics() {
  return {{"Robertson", robertson, wide({1, 0, 0}), wide({0.04, 3e7, 1e4}), 1e5,
           wide({0.01786592114, 7.274751469e-08, 0.9821340061}),
           wide({{-0.793047128, -5.28180336e-10, 3.16907583e-06},
                 {-1.46889076e-06, -2.18984241e-15, 5.86427682e-12},
                 {0.793048597, 5.28182526e-10, -3.1690817e-06}})},
          {"van der Pol", van_der_pol, wide({2, 0}), wide({100}), 300,
           wide({-1.534872401, 0.01131898673}),
           reshape(wide({-0.0336276086, -0.000726656444}), {2, 1})},
          {"Oregonator", oregonator, wide({1, 2, 3}), wide({77.27, 8.375e-6, 0.161}), 360,
           wide({1.00081487, 1228.178521, 132.0554943}),
           wide({{-6.73865596e-05, 189.146344, 0.0114956864},
                 {101.482865, -284851957.0, -17312.2814},
                 {74.7375395, -112730367.0, -10639.6691}})},
          {"HIRES", hires, wide({1, 0, 0, 0, 0, 0, 0, 0.0057}), wide({1.71, 280}), 321.8122,
           wide({0.0007371312573, 0.0001442485726, 5.888729741e-05, 0.001175651343, 0.002386356199,
                 0.006238968254, 0.002849998395, 0.002850001605}),
           wide({{0.0813661148, -4.64269454e-07},
                 {0.0161240676, -9.11650507e-08},
                 {0.015229989, -8.83396555e-08},
                 {0.152426751, -8.39216779e-07},
                 {2.45620976, -1.48860311e-05},
                 {7.70824069, -5.19655734e-05},
                 {1.72564509, -6.49806767e-06},
                 {-1.72564509, 6.49806767e-06}})}};
}

OdeOptions with_mass(const Tensor& mass) {
  OdeOptions options;
  options.mass = mass;
  return options;
}

RightHandSide robertson_conserving(const Tensor& k) {
  return [f = robertson(k)](const Tensor& t, const Tensor& y) {
    return concat({f(t, y)(Slice{0, 2}), reduce_sum(y, 0, true) - 1}, 0);
  };
}

}  // namespace

TEST_CASE("classic stiff problems and their sensitivities are right to 5 digits") {
  for (const Classic& problem : classics()) {
    for (const Method method : {Method::automatic, Method::stiff}) {
      INFO(problem.name << ", method " << static_cast<int>(method));
      const Function solved = [&](const Tensor& k) {
        return odeint(problem.equation(k), problem.start, wide({0, problem.end}), {method})[1];
      };
      CHECK(relative_error(solved(problem.k), problem.state) < 1e-6);
      CHECK(relative_error(jacobian(solved, problem.k), problem.sensitivities) < 1e-5);
      const Tensor first = one_hot(constant(0), problem.k.size(), {}) > 0;
      CHECK(relative_error(jvp(solved, problem.k, cast(first, float64)).tangent,
                           problem.sensitivities(all, 0)) < 1e-5);
    }
  }
}

TEST_CASE("a stiff gradient is right in every way that it is found") {
  for (const Classic& problem : classics()) {
    for (const Way way : {Way::adjoint, Way::unrolled}) {
      INFO(problem.name << ", way " << static_cast<int>(way));
      const Function first = [&](const Tensor& k) {
        return odeint(by_way(way, problem.equation(k), k), problem.start, wide({0, problem.end}))(
            1, 0);
      };
      CHECK(relative_error(grad(first)(problem.k), problem.sensitivities[0]) < 1e-5);
    }
  }
}

TEST_CASE("a sensitivity that passes through a spike gains digits with the tolerance") {
  for (const auto& [rtol, error] : {std::pair{1e-8, 2e-3}, std::pair{1e-11, 2e-5}}) {
    const Function position = [rtol = rtol](const Tensor& k) {
      return odeint(van_der_pol(k), wide({2, 0}), wide({0, 3000}),
                    {Method::automatic, rtol, rtol / 100})(1, 0);
    };
    const ValueAndGrad both = value_and_grad(position)(wide({1000}));
    CHECK_VALUES(both.value, {-1.510606937}, 1e-6);
    CHECK(relative_error(both.grad, wide({-0.00353350077})) < error);
  }
}

TEST_CASE("Robertson's problem is solved in float32, and to very late times") {
  const Classic problem = classics()[0];
  const Tensor narrow = odeint(robertson(cast(problem.k, float32)), cast(problem.start, float32),
                               constant({0.F, 1e5F}));
  CHECK(relative_error(narrow[1], problem.state) < 1e-3);
  const Tensor late = odeint(robertson(problem.k), problem.start, wide({0, 1e11}),
                             {Method::automatic, 1e-8, 1e-18});
  CHECK(relative_error(late[1], wide({2.083340150e-8, 8.333360770e-14, 0.9999999792})) < 1e-6);
}

TEST_CASE("a derivative meets the tolerance where stability limits the steps") {
  const Function exact = [](const Tensor& k) {
    return k * (k * std::cos(2) + std::sin(2)) / (k * k + 1);
  };
  for (const Method method : {Method::automatic, Method::dormand_prince, Method::stiff}) {
    for (const Way way : ways) {
      INFO("method " << static_cast<int>(method) << ", way " << static_cast<int>(way));
      const Function solved = [&](const Tensor& k) {
        const auto f = [&](const Tensor& t, const Tensor& y) { return -k * (y - cos(t)); };
        return odeint(by_way(way, f, k), wide(0), wide({0, 2}), {method, 1e-5})[1];
      };
      CHECK(relative_error(grad(solved)(wide(1000)), grad(exact)(wide(1000))) <
            (way == Way::tangents ? 1e-3 : 1e-2));
    }
  }
}

TEST_CASE("derivatives in an output's time are right where the slope is all error") {
  const Tensor times = wide({1, 2});
  for (const Way way : ways) {
    for (const double k : {1e3, 1e9}) {
      INFO("way " << static_cast<int>(way) << ", rate " << k);
      const Function solved = [&](const Tensor& t) {
        const auto f = [&](const Tensor& s, const Tensor& y) { return -k * (y - cos(s)) - sin(s); };
        return odeint(by_way(way, f, t), wide(0), pad(t, {{1, 0}}));
      };
      CHECK_TENSOR(grad(solved)(times), -sin(times), 1e-5);
      CHECK_TENSOR(hvp(solved, times, times), -cos(times) * times, 1e-3);
    }
  }
}

TEST_CASE("a wide stiff system turns implicit, and a gradient in its start is right") {
  constexpr std::int64_t n = 60;
  const double spacing = 1.0 / (n + 1),
               rate = -square(wide(2 * std::sin(M_PI * spacing / 2) / spacing)).item<double>();
  const auto heat = [&](const Tensor& /*t*/, const Tensor& u) {
    const Tensor padded = pad(u, {{1, 1}});
    return (padded(Slice{2, none}) - 2 * u + padded(Slice{none, -2})) / (spacing * spacing);
  };
  const Tensor mode = sin(linspace(spacing, 1 - spacing, n) * M_PI);
  const Function overlap = [&](const Tensor& u) {
    return matmul(mode,
                  odeint(heat, u, wide({0, 0.5}), {Method::automatic, none, none, none, 1000})[1]);
  };
  CHECK_TENSOR(grad(overlap)(ones({n}, float64)), mode * std::exp(rate / 2), 1e-8);
}

TEST_CASE("a singular mass makes algebraic equations") {
  const Classic problem = classics()[0];
  const OdeOptions options = with_mass(linalg::diag(wide({1, 1, 0})));
  for (const Way way : ways) {
    INFO("way " << static_cast<int>(way));
    const Function last = [&](const Tensor& k) {
      return odeint(by_way(way, robertson_conserving(k), k), problem.start, wide({0, 1e5}),
                    options)(1, 2);
    };
    const ValueAndGrad both = value_and_grad(last)(problem.k);
    CHECK(relative_error(both.value, problem.state[2]) < 1e-7);
    CHECK(relative_error(both.grad, problem.sensitivities[2]) < 1e-5);
  }
  const Tensor narrow = odeint(robertson_conserving(cast(problem.k, float32)),
                               cast(problem.start, float32), constant({0.F, 1e5F}), options);
  CHECK(relative_error(narrow[1], problem.state) < 1e-3);
}

TEST_CASE("derivatives follow the mass, the times and a jump in an algebraic unknown") {
  // With u = y0 + b y1: a u' = -u, and y1 = sin(c t), plus 1 after the jump. Row 1 has d times row
  // 0.
  const auto exact = [](const Tensor& p) {
    const Tensor y1 = sin(p[2] * p[4]) + 1;
    return 2 * exp(-p[4] / p[0]) - p[1] * y1 + 3 * y1;
  };
  const Tensor p = wide({2, 0.5, 1.5, 0.3, 1.2, 0.7});
  for (const Way way : ways) {
    INFO("way " << static_cast<int>(way));
    const Function solved = [&](const Tensor& q) {
      const auto f = [&](const Tensor& t, const Tensor& y) {
        const Tensor u = y[0] + q[1] * y[1];
        return stack({-u, y[1] - sin(q[2] * t) - cast(t > q[5], float64) - q[3] * u});
      };
      const Tensor row = q[0] * stack({1, q[1]});
      OdeOptions options = with_mass(stack({row, q[3] * row}));
      options.jumps = q[5];
      const Tensor y = odeint(by_way(way, f, q), wide({2, 0}), stack({0, q[4]}), options)[1];
      return y[0] + 3 * y[1];
    };
    CHECK_TENSOR(solved(p), exact(p), 1e-7);
    CHECK_TENSOR(grad(solved)(p), grad(exact)(p), 1e-6);
    CHECK_TENSOR(hvp(solved, p, p), hvp(exact, p, p), 1e-5);
  }
}

TEST_CASE("a mass that cannot be used is refused") {
  const RightHandSide f = robertson_conserving(wide({0.04, 3e7, 1e4}));
  const Tensor times = wide({0, 1}), start = wide({1, 0, 0});
  OdeOptions options = with_mass(linalg::diag(wide({1, 1, 0})));
  CHECK_ERROR(ValueError, "inconsistent: its element 2 is 0.5",
              odeint(f, wide({1, 0, 0.5}), times, options));
  const auto unsolvable = [](const Tensor& /*t*/, const Tensor& y) { return exp(y) + 1; };
  CHECK_ERROR(ValueError, "inconsistent", odeint(unsolvable, start, times, options));
  const auto hidden = [](const Tensor& t, const Tensor& y) {
    return stack({y[2], y[0], y[1] - t});
  };
  CHECK_ERROR(ValueError, "index above 1", odeint(hidden, start, times, options));
  CHECK_ERROR(ShapeError, "a mass of shape", odeint(f, start, times, with_mass(eye(2))));
  CHECK_ERROR(ValueError, "finite mass", odeint(f, start, times, with_mass(eye(3) * NAN)));
  options.method = Method::rk4;
  CHECK_ERROR(ValueError, "needs Method::stiff", odeint(f, start, times, options));
}

}  // namespace xtape::testing
