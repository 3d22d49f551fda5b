// A European call's Greeks, first and second order, by differentiating a Monte Carlo price and the
// Black-Scholes formula.
#include <cmath>
#include <cstdio>
#include <xtape/xtape.hpp>

using namespace xtape;

namespace {

constexpr double strike = 105;
enum Parameter { spot, volatility, rate, maturity };

Tensor black_scholes(const Tensor& market) {
  const auto normal_cdf = [](const Tensor& x) { return 0.5 * erfc(-x / std::sqrt(2.0)); };
  const Tensor spread = market[volatility] * sqrt(market[maturity]);
  const Tensor discounted_strike = strike * exp(-market[rate] * market[maturity]);
  const Tensor d1 = log(market[spot] / discounted_strike) / spread + spread / 2;
  return market[spot] * normal_cdf(d1) - discounted_strike * normal_cdf(d1 - spread);
}

Tensor monte_carlo(const Tensor& market, const Tensor& normals) {
  const Tensor spread = market[volatility] * sqrt(market[maturity]);
  const Tensor growth = market[rate] * market[maturity];
  const Tensor final_price = market[spot] * exp(growth - square(spread) / 2 + spread * normals);
  // All the curvature of max(0, x) sits on a kink that no path hits, so it is smoothed a little.
  constexpr double width = 0.25;
  const Tensor payoff = width * nn::softplus((final_price - strike) / width);
  return exp(-growth) * reduce_mean(payoff);
}

bool report(const char* name, const Tensor& simulated, const Tensor& exact) {
  std::printf("%-6s %12.5f %12.5f\n", name, simulated.item<double>(), exact.item<double>());
  return allclose(simulated, exact, 0.03);
}

}  // namespace

int main() {
  // One path from each of equally likely strata, which is far less noisy than independent draws.
  random::set_seed(1);
  constexpr int paths = 100'000;
  const Tensor normals = ndtri((range(double{paths}) + random::uniform({paths}, float64)) / paths);
  const Function simulate = [&](const Tensor& market) { return monte_carlo(market, normals); };

  const Tensor market = constant({100.0, 0.2, 0.01, 0.5});
  const Tensor first = grad(simulate)(market), exact_first = grad(black_scholes)(market);
  const Tensor second = hessian(simulate, market), exact_second = hessian(black_scholes, market);

  std::printf("%-6s %12s %12s\n", "", "Monte Carlo", "closed form");
  bool close = report("price", simulate(market), black_scholes(market));
  close &= report("delta", first[spot], exact_first[spot]);
  close &= report("vega", first[volatility], exact_first[volatility]);
  close &= report("rho", first[rate], exact_first[rate]);
  close &= report("theta", -first[maturity], -exact_first[maturity]);
  close &= report("gamma", second[spot][spot], exact_second[spot][spot]);
  close &= report("vanna", second[spot][volatility], exact_second[spot][volatility]);
  close &= report("volga", second[volatility][volatility], exact_second[volatility][volatility]);
  return close ? 0 : 1;
}
