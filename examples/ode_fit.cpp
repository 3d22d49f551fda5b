// Fits the rates and the starting populations of a predator-prey model to noisy counts, by
// differentiating through the solver.
#include <iostream>
#include <xtape/xtape.hpp>

using namespace xtape;

namespace {

// `p` holds four rates, then the prey and the predators at the first time.
Tensor populations(const Tensor& p, const Tensor& times) {
  const Tensor growth = stack({p[0], -p[1]});
  const Tensor meetings = stack({-p[2], p[3]});
  const auto lotka_volterra = [&](const Tensor& /*t*/, const Tensor& y) {
    return y * (growth + meetings * reverse(y, 0));
  };
  return integrate::odeint(lotka_volterra, p(Slice{4, 6}), times);
}

}  // namespace

int main() {
  random::set_seed(5);
  const Tensor truth = constant({1.1, 0.9, 0.6, 0.4, 3.0, 1.0});
  const Tensor times = linspace(0.0, 10.0, 60);
  const Tensor counts = populations(truth, times) * exp(0.03 * random::normal({60, 2}, float64));

  // Fitting logs keeps everything positive.
  const auto misfit = [&](const Tensor& log_p) {
    return reduce_mean(square(log(populations(exp(log_p), times) / counts)));
  };
  const Tensor guess = concat({constant({1.0, 1.0, 0.5, 0.5}), counts[0]}, 0);
  const optim::Minimum fit = optim::lbfgs(misfit, log(guess));

  std::cout << "fitted: " << exp(fit.x) << "\ntrue: " << truth << "\nstopped after "
            << fit.evaluations << " evaluations: " << fit.reason << '\n';
  return fit.converged && allclose(exp(fit.x), truth, 0.1) ? 0 : 1;
}
