#include <cmath>

#include "op_table/op_case.hpp"

namespace xtape::testing {
namespace {

Input values(double low, double high) { return {{2, 19}, low, high}; }
Input partner(double low, double high) { return {{19}, low, high}; }

using Reals = const std::vector<double>&;

// The first input has the result's shape.
OpCase row(const char* op, const char* pytorch, std::vector<Input> inputs, double (*f)(Reals)) {
  const auto reference = [f](const Arrays& in, DType) {
    return Arrays{Array(in[0].shape, [&](const Position& at) {
      std::vector<double> arguments;
      for (const Array& x : in) arguments.push_back(x.broadcast_at(at).real());
      return Number(f(arguments));
    })};
  };
  return {op, "", pytorch, std::move(inputs), {}, reference};
}

double normal_cdf(double x) { return std::erfc(-x / std::sqrt(2.0)) / 2; }

double log_beta(double a, double b) { return std::lgamma(a) + std::lgamma(b) - std::lgamma(a + b); }

// The Poisson probabilities of a, a + 1, and so on.
double lower_gamma(double a, double x) {
  double sum = 0;
  for (int k = 0; k < 80; ++k) sum += std::exp((a + k) * std::log(x) - x - std::lgamma(a + k + 1));
  return sum;
}

// The negative binomial ones, likewise.
double lower_beta(double a, double b, double x) {
  double sum = 0;
  for (int k = 0; k < 400; ++k)
    sum += std::exp((a + k) * std::log(x) + b * std::log1p(-x) - log_beta(a + k, b)) / (a + k);
  return sum;
}

// The trapezoid rule is exact to rounding on a smooth periodic function.
double scaled_bessel(int order, double x) {
  constexpr int points = 128;
  double sum = 0;
  for (int k = 0; k < points; ++k) {
    const double angle = 2 * std::acos(-1.0) * k / points;
    sum += std::exp(x * std::cos(angle) - std::abs(x)) * std::cos(order * angle);
  }
  return sum / points;
}

#define OF(formula) [](Reals x) { return formula; }

const Rows rows({
    row("Ndtr", "special.ndtr", {values(-4, 4)}, OF(normal_cdf(x[0]))),
    row("LogNdtr", "special.log_ndtr", {values(-20, 4)}, OF(std::log(normal_cdf(x[0])))),
    row("Erfcx", "special.erfcx", {values(-1, 15)}, OF(std::exp(x[0] * x[0]) * std::erfc(x[0]))),
    row("LogAddExp", "logaddexp", {values(-4, 4), partner(-4, 4)},
        OF(std::log(std::exp(x[0]) + std::exp(x[1])))),
    row("Log1mexp", "", {values(-4, -0.2)}, OF(std::log(1 - std::exp(x[0])))),
    row("Log1mexp", "", {values(0.2, 4)}, OF(std::log(1 - std::exp(-x[0])))),
    row("LogSigmoid", "nn.functional.logsigmoid", {values(-4, 4)},
        OF(-std::log(1 + std::exp(-x[0])))),
    row("Logit", "logit", {values(0.05, 0.95)}, OF(std::log(x[0] / (1 - x[0])))),
    row("Lbeta", "", {values(0.3, 15), partner(0.3, 15)}, OF(log_beta(x[0], x[1]))),
    row("Igamma", "igamma", {values(0.3, 6), partner(0.3, 8)}, OF(lower_gamma(x[0], x[1]))),
    row("Igammac", "igammac", {values(0.3, 6), partner(0.3, 8)}, OF(1 - lower_gamma(x[0], x[1]))),
    row("Betainc", "", {values(0.3, 4), partner(0.3, 4), partner(0.1, 0.85)},
        OF(lower_beta(x[0], x[1], x[2]))),
    row("BesselI0e", "special.i0e", {values(-30, 30)}, OF(scaled_bessel(0, x[0]))),
    row("BesselI1e", "special.i1e", {values(-30, 30)}, OF(scaled_bessel(1, x[0]))),
    row("BesselI1e", "", {values(-2, 2)}, OF(scaled_bessel(1, x[0]))),
});

}  // namespace
}  // namespace xtape::testing
