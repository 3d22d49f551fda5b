// An extended Kalman filter whose Jacobians come from `jacobian`. It tracks a pendulum's angle and
// speed from noisy sightings of how far to the side the bob is.
#include <cmath>
#include <iostream>
#include <xtape/xtape.hpp>

using namespace xtape;

namespace {

Tensor advance(const Tensor& state) {
  const double dt = 0.02;
  const Tensor speed = state[1] - dt * 9.81 * sin(state[0]);
  return stack({state[0] + dt * speed, speed});
}

Tensor observe(const Tensor& state) { return sin(state(Slice{0, 1})); }

// The covariance of a x, given that of x.
Tensor transformed(const Tensor& a, const Tensor& covariance) {
  return einsum("ij,jk,lk->il", {a, covariance, a});
}

}  // namespace

int main() {
  random::set_seed(3);
  const Tensor jolt = constant({0.001, 0.02});
  const double blur = 0.1;

  Tensor truth = constant({1.2, 0.0});
  Tensor estimate = constant({0.8, 0.5});
  Tensor covariance = 0.25 * eye(2, float64);
  const int steps = 2000;
  double squared_error = 0;
  double normalized_error = 0;
  for (int step = 0; step < steps; ++step) {
    truth = advance(truth) + jolt * random::normal({2}, float64);
    const Tensor sighting = observe(truth) + blur * random::normal({1}, float64);

    covariance = transformed(jacobian(advance, estimate), covariance) + linalg::diag(square(jolt));
    estimate = advance(estimate);

    const Tensor h = jacobian(observe, estimate);
    const Tensor spread = transformed(h, covariance) + blur * blur;
    const Tensor gain = transpose(linalg::solve(spread, matmul(h, covariance)));
    estimate += matmul(gain, sighting - observe(estimate));
    covariance -= transformed(gain, spread);

    const Tensor error = estimate - truth;
    squared_error += square(error[0]).item<double>() / steps;
    normalized_error += matmul(error, linalg::solve(covariance, error)).item<double>() / steps;
  }

  // If the covariance is honest, the normalized error averages the number of states.
  std::cout << "error of the angle: " << std::sqrt(squared_error) << ", from sightings off by "
            << blur << "\nmean normalized error: " << normalized_error << '\n';
  return std::sqrt(squared_error) < blur / 2 && std::abs(normalized_error - 2) < 0.8 ? 0 : 1;
}
