// Fits the rates and the starting populations of a predator-prey model to noisy counts, by
// differentiating through the solver. Then it forecasts when the prey will next run low, with an
// error bar from the gradient of that event's time.
#include <iostream>
#include <xtape/xtape.hpp>

using namespace xtape;

namespace {

// `p` holds four rates, then the prey and the predators at time 0.
integrate::RightHandSide lotka_volterra(const Tensor& p) {
  const Tensor growth = stack({p[0], -p[1]});
  const Tensor meetings = stack({-p[2], p[3]});
  return
      [=](const Tensor& /*t*/, const Tensor& y) { return y * (growth + meetings * reverse(y, 0)); };
}

Tensor populations(const Tensor& p, const Tensor& times) {
  return integrate::odeint(lotka_volterra(p), p(Slice{4, 6}), times);
}

// The first time after the counts end, at 10, when the prey number 1.5.
Tensor next_shortage(const Tensor& p) {
  const Tensor now = populations(p, constant({0.0, 10.0}))[1];
  const auto surplus = [](const Tensor& /*t*/, const Tensor& y) { return y[0] - 1.5; };
  return integrate::odeint_until(lotka_volterra(p), now, constant({10.0, 30.0}), surplus).t;
}

}  // namespace

int main() {
  random::set_seed(5);
  const Tensor truth = constant({1.1, 0.9, 0.6, 0.4, 3.0, 1.0});
  const Tensor times = linspace(0.0, 10.0, 60);
  const Tensor counts = populations(truth, times) * exp(0.03 * random::normal({60, 2}, float64));

  const auto residuals = [&](const Tensor& p) { return log(populations(p, times) / counts); };
  optim::LeastSquaresOptions options;
  options.lower = constant(0.01);
  const Tensor guess = concat({constant({1.0, 1.0, 0.5, 0.5}), counts[0]}, 0);
  const optim::Fit fit = optim::least_squares(residuals, guess, options);
  const Tensor covariance = fit.covariance();
  const Tensor errors = sqrt(linalg::diag_part(covariance));
  std::cout << "fitted: " << fit.x << "\nstandard errors: " << errors << "\ntrue: " << truth
            << '\n';

  const auto [time, slope] = value_and_grad(next_shortage)(fit.x);
  const Tensor doubt = sqrt(matmul(slope, matmul(covariance, slope)));
  const Tensor true_time = next_shortage(truth);
  std::cout << "next shortage: " << time.item<double>() << " +- " << doubt.item<double>()
            << ", truly " << true_time.item<double>() << '\n';

  const Tensor is_right = reduce_all(abs(fit.x - truth) < 4 * errors) &&
                          abs(time - true_time) < 4 * doubt && doubt < 0.1;
  return fit.converged && is_right.item<bool>() ? 0 : 1;
}
