// Finds 20 cameras and 1,000 points from where the cameras see the points. Each residual depends
// on 12 of the 3,180 unknowns, which `least_squares` works out for itself.
#include <cmath>
#include <iostream>

#include "bundle_scene.hpp"

using namespace xtape;

int main() {
  random::set_seed(1);
  const bundle::Scene scene = bundle::make_scene(20, 1000, 6);
  const auto residuals = [&](const Tensor& x) { return scene.project(x) - scene.seen; };
  optim::LeastSquaresOptions options;
  options.sparse = true;
  // Moving, turning or scaling the whole scene changes nothing, so this is one minimum of many.
  const optim::Fit fit = optim::least_squares(residuals, scene.start, options);

  const auto pixels_off = [&](const Tensor& x) {
    return std::sqrt(reduce_mean(square(residuals(x))).item<double>());
  };
  std::cout << "from " << pixels_off(scene.start) << " to " << pixels_off(fit.x)
            << " pixels off, in " << fit.iterations << " iterations\n";
  return fit.converged && pixels_off(fit.x) < 0.5 ? 0 : 1;
}
