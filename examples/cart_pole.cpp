// Swings up a pole on a cart by iterative LQR, and then holds it against gusts by model-predictive
// control. Only the dynamics are written out: `jacobian` linearizes them, `vmap` does that at every
// knot of the plan, and `compile` makes each tick of the controller one call of machine code.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <vector>
#include <xtape/xtape.hpp>

using namespace xtape;

namespace {

constexpr int knots = 50;
constexpr double dt = 0.05;
enum State { position, angle, speed, spin };  // The angle is 0 when the pole is upright.

Tensor rates(const Tensor& x, const Tensor& force) {
  constexpr double cart = 1, bob = 0.2, length = 0.5, gravity = 9.81;
  const Tensor s = sin(x[angle]), c = cos(x[angle]);
  const Tensor push = force[0] + bob * s * (length * square(x[spin]) - gravity * c);
  const Tensor acceleration = push / (cart + bob * square(s));
  return stack({x[speed], x[spin], acceleration, (gravity * s - acceleration * c) / length});
}

Tensor advance(const Tensor& x, const Tensor& force) {
  return x + dt * rates(x + dt / 2 * rates(x, force), force);
}

// A plan costs half the weighted squares of its states and forces, and of where it ends.
constexpr double state_weight = 0.1, force_weight = 0.02, end_weight = 100;

struct Plan {
  Tensor states, forces, end;  // [knots, 4], [knots, 1] and [4]
};

Tensor cost(const Plan& plan) {
  return (state_weight * reduce_sum(square(plan.states)) +
          force_weight * reduce_sum(square(plan.forces)) +
          end_weight * reduce_sum(square(plan.end))) /
         2;
}

// Simulates `policy(knot, state)`, which gives a force.
template <class Policy>
Plan roll_out(Tensor x, const Policy& policy) {
  Tensors states, forces;
  for (int k = 0; k < knots; ++k) {
    states.push_back(x);
    forces.push_back(policy(k, x));
    x = advance(x, forces.back());
  }
  return {stack(states), stack(forces), x};
}

// One iteration: solves the problem linearized about `plan`, backwards from its end, and goes
// `share` of the way to that solution from the state `start`.
Plan improve(const Plan& plan, const Tensor& start, const Tensor& share) {
  const auto linearize = vmap([](const Tensor& x, const Tensor& force) {
    return jacobian([](const Tensors& at) { return advance(at[0], at[1]); }, {x, force});
  });
  const Tensors jacobians = linearize(plan.states, plan.forces);

  // The gradient and Hessian of the cost to go.
  Tensor slope = end_weight * plan.end, curvature = end_weight * eye(4, float64);
  Tensors nudges(knots), gains(knots);
  for (int k = knots - 1; k >= 0; --k) {
    const Tensor a = jacobians[0][k], b = jacobians[1][k](all, 0);
    const Tensor pull = matmul(curvature, b), coupling = matmul(pull, a);
    const Tensor stiffness = force_weight + matmul(pull, b);
    nudges[k] = -(force_weight * plan.forces[k] + matmul(slope, b)) / stiffness;
    gains[k] = -coupling / stiffness;
    slope = state_weight * plan.states[k] + matmul(slope, a) + coupling * nudges[k];
    curvature = state_weight * eye(4, float64) + matmul(transpose(a), matmul(curvature, a)) +
                coupling(all, newaxis) * gains[k];
  }
  return roll_out(start, [&](int k, const Tensor& x) {
    return plan.forces[k] + share * nudges[k] + matmul(gains[k], x - plan.states[k]);
  });
}

Plan swing_up(const Tensor& start) {
  const auto attempt = compile(
      [&](const Tensor& states, const Tensor& forces, const Tensor& end, const Tensor& share) {
        return improve({states, forces, end}, start, share);
      });
  Plan plan = roll_out(start, [](int, const Tensor&) { return zeros({1}, float64); });
  double share = 1;
  for (int iteration = 0; iteration < 100; ++iteration) {
    const Plan next = attempt(plan.states, plan.forces, plan.end, constant(share));
    const bool is_better = static_cast<bool>(cost(next) < cost(plan));
    if (is_better) plan = next;
    share = is_better ? std::min(1.0, 2 * share) : share / 2;
  }
  return plan;
}

}  // namespace

int main() {
  const Plan swing = swing_up(constant({0.0, std::acos(-1.0), 0.0, 0.0}));
  const auto miss = norm(swing.end).item<double>();
  std::printf("swung up at a cost of %.2f, to within %.4f of rest\n", cost(swing).item<double>(),
              miss);

  // A tick moves the last plan on by one knot, and improves it once from the measured state.
  // `strict` makes it an error, and not a missed deadline, if a tick should need recording again.
  const auto replan = [](const Tensor& states, const Tensor& forces, const Tensor& end,
                         const Tensor& measured) {
    const Tensor idle = zeros({1}, float64);
    const Plan later{concat({states(Slice{1, none}), end(newaxis)}, 0),
                     concat({forces(Slice{1, none}), idle(newaxis)}, 0), advance(end, idle)};
    return improve(later, measured, constant(1.0));
  };
  const auto tick = compile(replan, {/*strict=*/true});

  // The first call records, so it is made before the clock starts.
  Tensor x = swing.end;
  Plan plan = tick(zeros_like(swing.states), zeros_like(swing.forces), zeros_like(x), x);

  random::set_seed(1);
  const Tensor gust = constant({0.0, 0.0, 0.02, 0.1});
  std::vector<double> times;
  double lean = 0;
  for (int i = 0; i < 400; ++i) {
    x = advance(x, plan.forces[0]) + gust * random::normal({4}, float64);
    lean = std::max(lean, abs(x[angle]).item<double>());

    const auto start = std::chrono::steady_clock::now();
    plan = tick(plan.states, plan.forces, plan.end, x);
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    times.push_back(time.count());
  }
  std::sort(times.begin(), times.end());
  std::printf("held within %.3f radians; median tick %.1f us, worst %.1f us\n", lean,
              times[times.size() / 2], times.back());
  return miss < 0.05 && lean < 0.3 && norm(x) < 2 ? 0 : 1;
}
