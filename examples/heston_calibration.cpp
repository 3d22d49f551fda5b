// Heston's stochastic volatility model, fitted to a surface of call prices. One FFT prices every
// strike of a maturity (Carr and Madan's method), and the fit differentiates through it.
#include <cmath>
#include <complex>
#include <cstdio>
#include <xtape/xtape.hpp>

using namespace xtape;

namespace {

enum Parameter { initial_variance, reversion, long_variance, volatility_of_variance, correlation };
constexpr const char* names[] = {"initial variance", "reversion", "long-run variance",
                                 "volatility of variance", "correlation"};

constexpr std::complex<double> i(0, 1);
constexpr double spot = 100;  // and there is no interest
constexpr int points = 1024;
constexpr double frequency_step = 0.25;
constexpr double log_strike_step = 2 * M_PI / (points * frequency_step);

// The mean of exp(i u log(price / spot)) at each maturity, in the form whose logarithm crosses no
// branch cut.
Tensor characteristic(const Tensor& model, const Tensor& u, const Tensor& maturities) {
  const Tensor noise = square(model[volatility_of_variance]);
  const Tensor drift =
      model[reversion] - model[correlation] * model[volatility_of_variance] * i * u;
  const Tensor root = sqrt(square(drift) + noise * (square(u) + i * u));
  const Tensor ratio = (drift - root) / (drift + root), decay = exp(-root * maturities);
  const Tensor from_now = (drift - root) * (1 - decay) / (1 - ratio * decay);
  const Tensor from_mean = (drift - root) * maturities - 2 * log((1 - ratio * decay) / (1 - ratio));
  return exp(
      (model[initial_variance] * from_now + model[reversion] * model[long_variance] * from_mean) /
      noise);
}

// [maturities, points]. Column j has the strike spot exp((j - points / 2) log_strike_step).
Tensor call_prices(const Tensor& model, const Tensor& maturities) {
  // A price times strike^damping dies away on both sides, and so has a Fourier transform.
  constexpr double damping = 1.5;
  const Tensor u = range(double{points}) * frequency_step;
  const Tensor transform = characteristic(model, u - (damping + 1) * i, maturities(all, newaxis)) /
                           ((damping + i * u) * (damping + 1 + i * u));
  const Tensor trapezoids = where(u == 0, 0.5, ones_like(u)) * frequency_step;
  const Tensor damped = spectral::fftshift(real(spectral::fft(transform * trapezoids)), -1) / M_PI;
  const Tensor log_strikes = (range(double{points}) - points / 2.0) * log_strike_step;
  return spot * exp(-damping * log_strikes) * damped;
}

}  // namespace

int main() {
  // Strikes from 82 to 122.
  const Tensor maturities = constant({0.25, 0.5, 1.0, 2.0});
  const auto surface = [&](const Tensor& model) {
    return call_prices(model, maturities)(all, Slice{points / 2 - 8, points / 2 + 9, 2});
  };
  const Tensor truth = constant({0.0175, 1.5768, 0.0398, 0.5751, -0.5711});
  const Tensor quotes = surface(truth);

  optim::LeastSquaresOptions options;
  options.lower = constant({1e-3, 0.1, 1e-3, 0.05, -0.99});
  options.upper = constant({1.0, 10.0, 1.0, 2.0, 0.99});
  const auto misfits = [&](const Tensor& model) { return surface(model) - quotes; };
  const Tensor guess = constant({0.04, 1.0, 0.04, 0.3, -0.2});
  const optim::Fit fit = optim::least_squares(misfits, guess, options);

  std::printf("%-24s %9s %9s\n", "", "fitted", "true");
  for (int p = 0; p < truth.size(); ++p) {
    std::printf("%-24s %9.5f %9.5f\n", names[p], fit.x[p].item<double>(), truth[p].item<double>());
  }
  const double price = surface(fit.x)(2, 4).item<double>();
  std::printf("after %d steps, a year's call at the money costs %.6f\n", fit.iterations, price);

  constexpr double by_quadrature = 5.785155;
  const bool is_right = allclose(fit.x, truth, 1e-6) && std::abs(price - by_quadrature) < 1e-5;
  return fit.converged && is_right ? 0 : 1;
}
