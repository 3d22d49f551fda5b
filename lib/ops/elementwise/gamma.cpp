#include "ops/elementwise/gamma.hpp"

#include <cmath>
#include <limits>
#include <type_traits>

namespace xtape::detail {
namespace {

// The recurrences cancel, so they run in a wider type.
template <class T>
using Wider = std::conditional_t<std::is_same_v<T, float>, double, long double>;

// B(2), B(4), ...
constexpr double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

// An asymptotic series of this many terms reaches T's precision from this argument up.
template <class T>
constexpr int series_terms = sizeof(T) == 4 ? 4 : 8;
template <class T>
constexpr int series_start = sizeof(T) == 4 ? 6 : 10;

template <class T>
Wider<T> positive_digamma(Wider<T> x) {
  // The sum of 1 / (x + k) as one fraction, which takes one division.
  Wider<T> numerator = 0, denominator = 1;
  for (; x < series_start<T>; x += 1) {
    numerator = numerator * x + denominator;
    denominator *= x;
  }
  const auto rounded = static_cast<double>(x);
  const double inverse = 1 / rounded;
  double series = 0;
  for (int k = series_terms<T>; k > 0; --k)
    series = (series + bernoulli[k - 1] / (2 * k)) * (inverse * inverse);
  return std::log(rounded) + ((x - rounded - 0.5) * inverse - series - numerator / denominator);
}

template <class Real>
Real whole_power(Real base, double exponent) {
  if (exponent > 16) return std::pow(base, static_cast<Real>(exponent));
  Real power = base;
  for (int k = 1; k < exponent; ++k) power *= base;
  return power;
}

// n! times the sum of (x + k)^-(n + 1) over k >= 0, for x > 0, by the Euler-Maclaurin formula. The
// terms are relative to the first, so that none overflows where the result does not.
template <class T>
Wider<T> pole_sum(double n, Wider<T> x) {
  using Real = Wider<T>;
  const double power = n + 1;
  Real sum = 0, term = 1, at = x;
  while (at < series_start<T> + 2 * n && term > 0x1p-70) {
    sum += term;
    at += 1;
    term = whole_power(x / at, power);
  }
  if (term > 0x1p-70) {
    const auto inverse = static_cast<double>(1 / at);
    double series = 0;
    for (int k = series_terms<T>; k > 0; --k) {
      series = (series + bernoulli[k - 1]) * ((n + 2 * k - 1) * inverse / (2 * k)) *
               ((n + 2 * k - 2) * inverse / (2 * k - 1));
    }
    sum += term * (at / n * (1 + Real{series}) + 0.5);
  }
  if (n > 256) return std::exp(std::log(sum) + log_gamma(power) - power * std::log(x));
  for (int k = 1; k <= n; ++k) sum *= k / x;
  return sum / x;
}

}  // namespace

double log_gamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

template <class T>
T scalar_digamma(T x) {
  if (x == 0) return -1 / x;
  if (!(x < std::numeric_limits<T>::infinity())) return x;
  if (x > 0) return static_cast<T>(positive_digamma<T>(x));
  const T offset = x - std::nearbyint(x);
  if (offset == 0) return std::numeric_limits<T>::quiet_NaN();
  constexpr auto pi = static_cast<Wider<T>>(3.14159265358979323846264338327950288L);
  return static_cast<T>(positive_digamma<T>(Wider<T>{1} - x) - pi / std::tan(pi * offset));
}

template <class T>
T scalar_polygamma(T n, T x) {
  using Real = Wider<T>;
  constexpr T infinity = std::numeric_limits<T>::infinity();
  constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();
  if (!(n >= 0 && n < infinity && n == std::floor(n) && x > -infinity)) return not_a_number;
  if (n == 0) return scalar_digamma(x);
  const T sign = n / 2 == std::floor(n / 2) ? -1 : 1;
  if (x > 0) return x == infinity ? sign * 0 : sign * static_cast<T>(pole_sum<T>(n, x));
  if (x == std::floor(x)) return sign > 0 ? infinity : x == 0 ? -1 / x : not_a_number;
  // The poles on both sides of x, less those that a positive integer would have.
  const Real left = pole_sum<T>(n, Real{x} - std::floor(x));
  const Real right = pole_sum<T>(n, Real{std::ceil(x)} - x);
  return static_cast<T>((sign * left + right) - pole_sum<T>(n, Real{1} - x));
}

template float scalar_digamma(float);
template double scalar_digamma(double);
template float scalar_polygamma(float, float);
template double scalar_polygamma(double, double);

}  // namespace xtape::detail
