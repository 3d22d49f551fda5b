// A nonlinear least-squares fit, with standard errors from the Hessian.
#include <iostream>
#include <xtape/xtape.hpp>

using namespace xtape;

int main() {
  // A peak's height, centre and width, and a constant background.
  const Tensor x = linspace(-5.0, 5.0, 400);
  const auto model = [&](const Tensor& p) { return p[0] / (1 + square((x - p[1]) / p[2])) + p[3]; };

  random::set_seed(2);
  const double noise = 0.1;
  const Tensor truth = constant({3.0, 0.7, 0.5, 1.0});
  const Tensor y = model(truth) + noise * random::normal(x.shape(), float64);

  const auto squares = [&](const Tensor& p) { return reduce_sum(square(model(p) - y)); };
  optim::LbfgsOptions options;
  options.lower = constant({0.0, -5.0, 0.01, 0.0});
  const optim::Minimum fit = optim::lbfgs(squares, constant({1.0, 0.0, 1.0, 0.0}), options);

  // The covariance is the inverse Hessian of minus the log likelihood, squares / (2 variance).
  const double variance = fit.value / static_cast<double>(x.size() - truth.size());
  const Tensor errors =
      sqrt(linalg::diag_part(2 * variance * linalg::inv(hessian(squares, fit.x))));
  std::cout << "estimates: " << fit.x << "\nstandard errors: " << errors << '\n';

  // The errors should cover the truth, and be near the least that any estimator can have.
  const Tensor slopes = jacobian(model, truth);
  const Tensor least = noise * sqrt(linalg::diag_part(linalg::inv(matmul(slopes, slopes, {true}))));
  const bool covered = static_cast<bool>(reduce_all(abs(fit.x - truth) < 4 * errors));
  return fit.converged && covered && allclose(errors, least, 0.2) ? 0 : 1;
}
