// A physics-informed network. It learns u'' + u^3 = g on [0, 1], with u = 0 at both ends, from the
// equation alone: the loss holds the network's second derivative, and is differentiated once more.
#include <cmath>
#include <iostream>
#include <xtape/xtape.hpp>

using namespace xtape;

int main() {
  random::set_seed(4);
  const int width = 16;
  const Variable slopes(3 * random::normal({width}, float64));
  const Variable centres(random::uniform({width}, float64));
  const Variable weights(zeros({width}, float64));
  // The factor x (1 - x) makes every such network meet the boundary conditions.
  const Function u = [&](const Tensor& x) {
    return x * (1 - x) * matmul(tanh(slopes * (x(all, newaxis) - centres)), weights);
  };

  // This g has the solution sin(k x).
  const double k = 2 * std::acos(-1.0);
  const Tensor points = linspace(0.0, 1.0, 40);
  const Tensor g = pow(sin(k * points), 3) - k * k * sin(k * points);

  // Each output depends on its own point alone, so the gradient of their sum holds every u'.
  const Function curvature = grad(grad(u));
  const auto loss = [&] { return reduce_mean(square(curvature(points) + pow(u(points), 3) - g)); };
  optim::LbfgsOptions options;
  options.history = 50;
  const optim::Minimum fit = optim::lbfgs(loss, {slopes, centres, weights}, options);

  const Tensor grid = linspace(0.0, 1.0, 333);
  const auto error = reduce_max(abs(u(grid) - sin(k * grid))).item<double>();
  std::cout << "loss " << fit.value << " after " << fit.evaluations << " evaluations\n"
            << "largest error between the points: " << error << '\n';
  return error < 1e-3 ? 0 : 1;
}
