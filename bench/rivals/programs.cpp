// The programs in xtape, as a user would write them.
#include "programs.hpp"

#include <cmath>
#include <map>
#include <utility>

#include "common/formulas.hpp"
#include "xtape/xtape.hpp"

namespace bench {
namespace {

using namespace xtape;

// The value, and its gradient in the first `count` inputs. The others are data.
MultiFunction with_gradients(Tensor (*f)(const Tensors&), int count) {
  return [=](const Tensors& in) {
    const Tensors sources(in.begin(), in.begin() + count);
    GradientTape tape;
    for (const Tensor& source : sources) tape.watch(source);
    const Tensor value = f(in);
    Tensors results = tape.gradients(value, sources);
    results.insert(results.begin(), value);
    return results;
  };
}

Tensor chain(const Tensors& in) { return reduce_sum(tanh_chain(in[0], in[1])); }

Tensor quadrotor_runge_kutta(const Tensors& in) {
  const double dt = 0.01;
  const auto rates = [&](const Tensor& state) { return stack(quadrotor_rates(state, in[1])); };
  const Tensor k1 = rates(in[0]), k2 = rates(in[0] + dt / 2 * k1);
  const Tensor k3 = rates(in[0] + dt / 2 * k2), k4 = rates(in[0] + dt * k3);
  return in[0] + dt / 6 * (k1 + 2 * (k2 + k3) + k4);
}

Tensors quadrotor(const Tensors& in) { return jacobian(quadrotor_runge_kutta, in); }

// A midpoint step of a planar arm, with a unit mass at the end of each unit link.
Tensor arm_step(const Tensors& in) {
  const double dt = 0.01;
  const std::int64_t links = in[1].size();
  const Tensor carried = static_cast<double>(links) - range(static_cast<double>(links));
  const Tensor shared = minimum(carried(all, newaxis), carried);
  const auto rates = [&](const Tensor& state) {
    const Tensor angles = state(Slice{0, links}), spins = state(Slice{links, none});
    const Tensor between = angles(all, newaxis) - angles;
    const Tensor torques =
        in[1] - matmul(shared * sin(between), square(spins)) - 9.81 * carried * sin(angles);
    return concat({spins, linalg::solve(shared * cos(between), torques)}, 0);
  };
  return in[0] + dt * rates(in[0] + dt / 2 * rates(in[0]));
}

Tensors arm(const Tensors& in) { return jacobian(arm_step, in); }

Tensor cable_energy(const Tensor& heights) {
  const Tensor left = heights(Slice{0, -1}), right = heights(Slice{1, none});
  return reduce_sum((left + right) / 2 * sqrt(1 + square(right - left)));
}

Tensors cable(const Tensors& in) { return {hessian(cable_energy, in[0])}; }

Tensors garch(const Tensors& in) {
  const Tensor squares = square(in[1]);
  const auto deviance = [&](const Tensor& parameters) {
    const Tensor base = parameters[0], reaction = parameters[1], memory = parameters[2];
    Tensor variance = base / (1 - reaction - memory), total = zeros_like(variance);
    for (const Tensor& shock : unstack(squares)) {
      total += log(variance) + shock / variance;
      variance = base + reaction * shock + memory * variance;
    }
    return total;
  };
  return {hessian(deviance, in[0])};
}

// Student's t errors with 4 degrees of freedom, and normal priors.
Tensor regression(const Tensors& in) {
  const Tensor &weights = in[0], &log_scale = in[1], &features = in[2], &targets = in[3];
  const Tensor errors = (targets - matmul(features, weights)) * exp(-log_scale);
  return reduce_sum(-2.5 * log1p(square(errors) / 4) - log_scale) -
         (reduce_sum(square(weights)) + square(log_scale)) / 2;
}

Tensor put_prices(const Tensors& in) {
  const Tensor &spot = in[0], &volatility = in[1], &rate = in[2], &years = in[3], &strike = in[4];
  const Tensor deviation = volatility * sqrt(years), owed = strike * exp(-rate * years);
  const Tensor upper = log(owed / spot) / deviation + deviation / 2;
  return owed * ndtr(upper) - spot * ndtr(upper - deviation);
}

// An Asian call, where the volatility rises as the price falls.
Tensor asian_price(const Tensors& in) {
  const Tensor &spot = in[0], &volatility = in[1], &rate = in[2], &normals = in[3];
  const double dt = 1 / static_cast<double>(normals.dim(0));
  Tensor price = spot, average = zeros_like(spot);
  for (const Tensor& normal : unstack(normals)) {
    const Tensor local = volatility * rsqrt(price);
    price = price * exp((rate - square(local) / 2) * dt + local * std::sqrt(dt) * normal);
    average = average + dt * price;
  }
  return exp(-rate) * reduce_mean(maximum(average - 1, 0));
}

Tensor gravity_energy(const Tensors& in) {
  const Tensor &positions = in[0], &masses = in[1];
  const Tensor squares = reduce_sum(square(positions(all, newaxis) - positions), -1);
  return -reduce_sum(masses(all, newaxis) * masses * rsqrt(squares + 0.01)) / 2;
}

Tensor wave_misfit(const Tensors& in) {
  const Tensor &stiffness = in[0], &observed = in[2];
  const Slice inner{1, -1}, before{0, -2}, after{2, none};
  Tensor previous = in[1], now = in[1];
  for (int step = 0; step < 16; ++step) {
    const Tensor wide = pad(now, {{1, 1}, {1, 1}});
    const Tensor around =
        wide(before, inner) + wide(after, inner) + wide(inner, before) + wide(inner, after);
    previous = std::exchange(now, 2 * now - previous + stiffness * (around - 4 * now));
  }
  return reduce_sum(square(now - observed));
}

Tensor burgers_misfit(const Tensors& in) {
  const Tensor &viscosity = in[1], &observed = in[2];
  Tensor u = in[0];
  for (int step = 0; step < 40; ++step) {
    const Tensor left = roll(u, 1, 0), right = roll(u, -1, 0);
    u = u - 0.1 * u * (right - left) + viscosity * (left - 2 * u + right);
  }
  return reduce_sum(square(u - observed));
}

Tensor recurrent_loss(const Tensors& in) {
  const Tensor &kernel = in[0], &recurrent = in[1], &bias = in[2], &targets = in[4];
  Tensor hidden = zeros_like(targets);
  for (const Tensor& x : unstack(in[3])) {
    hidden = tanh(nn::dense(x, kernel, bias) + matmul(hidden, recurrent));
  }
  return reduce_mean(square(hidden - targets));
}

Tensors per_example(const Tensors& in) {
  const Tensors weights(in.begin(), in.begin() + 4);
  const auto gradients = [&](const Tensor& x, const Tensor& label) {
    const auto loss = [&](const Tensors& w) {
      const Tensor logits = nn::dense(tanh(nn::dense(x, w[0], w[1])), w[2], w[3]);
      return nn::sparse_softmax_cross_entropy_with_logits(label, logits);
    };
    return value_and_grads(loss, weights).grads;
  };
  return vmap(gradients)(in[4], in[5]);
}

}  // namespace

MultiFunction find_program(const std::string& name) {
  const std::map<std::string, MultiFunction> programs = {
      {"chain", with_gradients(chain, 2)},
      {"quadrotor", quadrotor},
      {"quadrotor_knots", vmap(quadrotor)},
      {"arm", arm},
      {"cable", cable},
      {"garch", garch},
      {"regression", with_gradients(regression, 2)},
      {"greeks", with_gradients(put_prices, 4)},
      {"asian", with_gradients(asian_price, 3)},
      {"gravity", with_gradients(gravity_energy, 1)},
      {"wave", with_gradients(wave_misfit, 1)},
      {"burgers", with_gradients(burgers_misfit, 2)},
      {"recurrent", with_gradients(recurrent_loss, 3)},
      {"per_example", per_example}};
  const auto found = programs.find(name);
  if (found == programs.end()) throw ValueError("there is no program named " + name);
  return found->second;
}

}  // namespace bench
