// odeint_until.
#include "integrate/problems.hpp"

namespace xtape::testing {
namespace {

using integrate::Event;
using integrate::odeint_until;

Tensor height(const Tensor& /*t*/, const Tensor& y) { return y[0]; }

// A ball is dropped from p0 onto a floor at p3, under the gravity p1, and keeps p2 of its speed at
// each bounce. This is the time of its fourth impact, plus its velocity then.
Tensor fourth_impact(const Tensor& p, Way way, Method method = Method::automatic) {
  const auto fall = [&](const Tensor& /*t*/, const Tensor& y) { return stack({y[1], -p[1]}); };
  const auto above_floor = [&](const Tensor& /*t*/, const Tensor& y) { return y[0] - p[3]; };
  Event impact{zeros({}, p.dtype()), stack({p[0], 0}), true};
  for (int i = 0; i < 4; ++i) {
    const Tensor start = impact.y * stack({1, -p[2]});
    impact =
        odeint_until(by_way(way, fall, p), start, stack({impact.t, 100}), above_floor, {method});
    REQUIRE(impact.found);
  }
  return impact.t + impact.y[1];
}

Tensor fourth_impact_exactly(const Tensor& p) {
  const Tensor fall = sqrt(2 * (p[0] - p[3]) / p[1]);
  return fall * (1 + 2 * (p[2] + pow(p[2], 2) + pow(p[2], 3))) - p[1] * fall * pow(p[2], 3);
}

}  // namespace

TEST_CASE("derivatives pass through a bouncing ball's impacts") {
  for (const Tensor& p : {wide({10, 9.81, 0.8, 0}), wide({7.3, 3, 0.1, 7.1})}) {
    for (const Way way : ways) {
      for (const Method method : {Method::automatic, Method::stiff}) {
        INFO("method " << static_cast<int>(method) << ", way " << static_cast<int>(way));
        const Function f = [&](const Tensor& x) { return fourth_impact(x, way, method); };
        CHECK_TENSOR(f(p), fourth_impact_exactly(p), 1e-10);
        CHECK_TENSOR(grad(f)(p), grad(fourth_impact_exactly)(p), 1e-8);
        CHECK_TENSOR(jvp(f, p, p).tangent, jvp(fourth_impact_exactly, p, p).tangent, 1e-8);
        CHECK_TENSOR(hvp(f, p, cos(p)), hvp(fourth_impact_exactly, p, cos(p)), 1e-7);
      }
    }
  }
  for (const Tensor& p : {constant({10.F, 9.81F, 0.8F, 0.F}), constant({9.3F, 3.F, 0.5F, 7.1F})}) {
    CHECK_TENSOR(fourth_impact(p, Way::tangents), fourth_impact_exactly(p), 1e-4);
  }
}

TEST_CASE("a solve goes on from an event to the next, either way in time") {
  const auto spring = [](const Tensor& /*t*/, const Tensor& y) { return stack({y[1], -y[0]}); };
  for (const double direction : {1.0, -1.0}) {
    for (const OdeOptions& options : {OdeOptions{}, OdeOptions{Method::rk4, none, none, 0.01}}) {
      Event zero{wide(0), wide({0, 1}), true};
      for (int i = 1; i <= 5; ++i) {
        zero = odeint_until(spring, zero.y, stack({zero.t, 1e2 * direction}), height, options);
        CHECK_VALUES(zero.t, {i * M_PI * direction}, 1e-7);
      }
    }
  }
}

TEST_CASE("an event that is over within one long step is found") {
  const auto fall = [](const Tensor& /*t*/, const Tensor& y) { return stack({y[1], -2}); };
  const auto ceiling = [](const Tensor& /*t*/, const Tensor& y) { return y[0] - 99.99; };
  CHECK_VALUES(odeint_until(fall, wide({0, 20}), wide({0, 1e4}), ceiling).t, {9.9}, 1e-9);
}

TEST_CASE("with no event the solve reaches the last time, and follows that") {
  // From 1, y' = -p0 y until y = p1, or t = p2.
  const auto exact = [](const Tensor& p) {
    const Tensor t = minimum(-log(p[1]) / p[0], p[2]);
    return t + 2 * exp(-p[0] * t);
  };
  const Tensor rows = wide({{1, 0.5, 3}, {2, 0.01, 1}, {0.5, 0.7, 9}});
  for (const Way way : ways) {
    const Function stop = [&](const Tensor& p) {
      const auto f = [&](const Tensor& /*t*/, const Tensor& y) { return -p[0] * y; };
      const auto level = [&](const Tensor& /*t*/, const Tensor& y) { return y - p[1]; };
      const Event event = odeint_until(by_way(way, f, p), wide(1), stack({0, p[2]}), level);
      return event.t + 2 * event.y;
    };
    const auto compiled = compile(grad(stop));
    for (const Tensor& p : unstack(rows)) {
      CHECK_TENSOR(compiled(p), grad(exact)(p), 1e-7);
      CHECK_TENSOR(jvp(stop, p, p).tangent, jvp(exact, p, p).tangent, 1e-7);
    }
    if (way != Way::unrolled) CHECK(compiled.recordings() == 2);
    CHECK_TENSOR(vmap(stop)(rows), vmap(exact)(rows), 1e-7);
  }
  const auto growth = [](const Tensor& /*t*/, const Tensor& y) { return y; };
  CHECK_FALSE(odeint_until(growth, wide({1}), wide({0, 1}), height).found);
}

TEST_CASE("odeint_until refuses bad arguments") {
  const auto f = [](const Tensor& /*t*/, const Tensor& y) { return -y; };
  const Tensor start = wide({1, 2}), times = wide({0, 1});
  CHECK_ERROR(ShapeError, "one element", odeint_until(f, start, times, f));
  CHECK_ERROR(ShapeError, "a first and a last time",
              odeint_until(f, start, wide({0, 1, 2}), height));
  CHECK_ERROR(ValueError, "an empty one", odeint_until(f, start, times, nullptr));
  const auto test = [](const Tensor& t, const Tensor& /*y*/) { return t > 0.5; };
  CHECK_ERROR(TypeError, "the event", odeint_until(f, start, times, test));
  const auto root = [](const Tensor& t, const Tensor& /*y*/) { return 1 + sqrt(0.5 - t); };
  CHECK_ERROR(ValueError, "the event gives a NaN", odeint_until(f, start, times, root));
}

}  // namespace xtape::testing
