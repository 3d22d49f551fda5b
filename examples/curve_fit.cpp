// A bounded least-squares fit with standard errors, its slope in the data, and a robust fit.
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

  const auto fit_to = [&](const Tensor& data, optim::Loss loss = optim::Loss::squared) {
    optim::LeastSquaresOptions options;
    options.lower = constant({0.0, -5.0, 0.01, 0.0});
    options.loss = loss;
    options.loss_scale = 2 * noise;
    const auto residuals = [&](const Tensor& p) { return model(p) - data; };
    return optim::least_squares(residuals, constant({1.0, 0.0, 1.0, 0.0}), options);
  };
  const optim::Fit fit = fit_to(y);
  const Tensor errors = sqrt(linalg::diag_part(fit.covariance()));
  std::cout << "estimates: " << fit.x << "\nstandard errors: " << errors << '\n';

  // The estimates are differentiable, so the noise can be carried through the fit itself.
  const Tensor slopes = jacobian([&](const Tensor& data) { return fit_to(data).x; }, y);
  const Tensor propagated = noise * norm(slopes, 1);
  std::cout << "errors by propagation: " << propagated << '\n';

  // One reading in twenty is a spike, which a robust loss all but ignores.
  const Tensor spiked = where(floormod(range(400), 20) == 0, y + 10, y);
  const optim::Fit robust = fit_to(spiked, optim::Loss::cauchy);
  std::cout << "with spikes: " << fit_to(spiked).x << "\nand a Cauchy loss: " << robust.x << '\n';

  const auto covers_truth = [&](const optim::Fit& each) {
    return each.converged && static_cast<bool>(reduce_all(abs(each.x - truth) < 4 * errors));
  };
  return covers_truth(fit) && covers_truth(robust) && allclose(errors, propagated, 0.2) ? 0 : 1;
}
