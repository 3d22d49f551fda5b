// Gaussian-process regression, with the kernel and the noise fitted by marginal likelihood.
#include <cmath>
#include <iostream>
#include <xtape/xtape.hpp>

using namespace xtape;

namespace {

// `scales` holds the amplitude, the length scale and the noise.
Tensor covariance(const Tensor& a, const Tensor& b, const Tensor& scales) {
  return square(scales[0]) * exp(-0.5 * square((a(all, newaxis) - b) / scales[1]));
}

Tensor factor(const Tensor& x, const Tensor& scales) {
  return linalg::cholesky(covariance(x, x, scales) + square(scales[2]) * eye(x.size(), float64));
}

}  // namespace

int main() {
  random::set_seed(1);
  const double noise = 0.1;
  const Tensor x = 6 * random::uniform({150}, float64);
  const Tensor y = sin(2 * x) + noise * random::normal({150}, float64);

  // Minus the log marginal likelihood, but for a constant. Fitting logs keeps the scales positive.
  const auto surprise = [&](const Tensor& log_scales) {
    const Tensor l = factor(x, exp(log_scales));
    return 0.5 * reduce_sum(square(linalg::triangular_solve(l, y))) +
           reduce_sum(log(linalg::diag_part(l)));
  };
  const optim::Minimum fit = optim::lbfgs(surprise, zeros({3}, float64));
  const Tensor scales = exp(fit.x);
  std::cout << "amplitude, length scale and noise: " << scales << "\nstopped after "
            << fit.evaluations << " evaluations: " << fit.reason << '\n';

  const Tensor grid = linspace(0.2, 5.8, 50);
  const Tensor l = factor(x, scales);
  const Tensor across = covariance(x, grid, scales);
  const Tensor mean = matmul(linalg::cholesky_solve(l, y), across);
  const Tensor explained = reduce_sum(square(linalg::triangular_solve(l, across)), 0);
  const Tensor deviation = sqrt(square(scales[0]) - explained);

  const Tensor error = abs(mean - sin(2 * grid));
  std::cout << "largest error: " << reduce_max(error).item<double>() << '\n';
  const bool found_noise = std::abs(scales[2].item<double>() - noise) < 0.02;
  return fit.converged && found_noise && reduce_all(error < 4 * deviation && error < 0.15) ? 0 : 1;
}
