// Bayesian inference with the No-U-Turn sampler. Eight schools each measured the effect of coaching
// (Rubin, 1981), and the model takes their true effects to be spread by tau about a mean mu.
#include <cstdio>
#include <string>

#include "chain_diagnostics.hpp"
#include "eight_schools.hpp"
#include "no_u_turn.hpp"

using namespace xtape;

int main() {
  const examples::EightSchools model;
  const auto gradient =
      compile(value_and_grad([&](const Tensor& free) { return model.log_density(free); }));

  constexpr int chains = 4, length = 2000;
  std::vector<double> positions;
  int divergences = 0;
  for (int chain = 0; chain < chains; ++chain) {
    // The starts lie far apart, so that chains which fail to mix will show it.
    examples::NoUTurn sampler(gradient, examples::Vector(chain - 1.5, model.size), chain);
    sampler.warm_up();
    for (int i = 0; i < length; ++i) {
      for (const double x : sampler.draw()) positions.push_back(x);
    }
    divergences += sampler.divergences();
  }

  const Tensor draws =
      transpose(constant(positions, float64, {chains, length, model.size}), {2, 0, 1});
  bool has_mixed = true;
  const auto report = [&](const std::string& name, const Tensor& x) {
    const double mean = reduce_mean(x).item<double>();
    const auto [r_hat, effective_size] = examples::diagnose(x);
    std::printf("%-9s %6.2f %6.2f %7.3f %10.0f\n", name.c_str(), mean, reduce_std(x).item<double>(),
                r_hat, effective_size);
    has_mixed = has_mixed && r_hat < 1.01 && effective_size > 1000;
    return mean;
  };
  std::printf("%-9s %6s %6s %7s %10s\n", "", "mean", "sd", "R-hat", "effective");
  const Tensor mu = draws[0], tau = exp(draws[1]);
  const double mean_mu = report("mu", mu), mean_tau = report("tau", tau);
  for (int school = 1; school <= 8; ++school)
    report("school " + std::to_string(school), mu + tau * draws[school + 1]);
  std::printf("%d of %d paths diverged\n", divergences, chains * length);
  return has_mixed && std::abs(mean_mu - 4.4) < 0.25 && std::abs(mean_tau - 3.6) < 0.25 ? 0 : 1;
}
