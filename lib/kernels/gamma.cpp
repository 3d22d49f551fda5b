#include "kernels/gamma.hpp"

#include <cmath>
#include <limits>
#include <type_traits>

namespace xtape::kernels {
namespace {

// The recurrences cancel, so they run in a wider type.
template <class T>
using Wider = std::conditional_t<std::is_same_v<T, float>, double, long double>;

// By the recurrence up to where the asymptotic series serves. The logarithm comes first, since
// keeping a long double across a call is slow.
template <class T, class Argument>
Wider<T> positive_digamma(Argument argument) {
  constexpr int shift = series_start<T>;
  const double rounded = static_cast<double>(argument) + (argument < shift ? shift : 0);
  const double logarithm = std::log(rounded);
  Wider<T> x = argument;
  Wider<T> skipped = 0;
  if (x < shift) {
    // The sum of 1 / (x + k) for k < shift as one fraction, pairing terms from both ends.
    const Wider<T> ends = x * (x + (shift - 1));
    Wider<T> numerator = 1, denominator = ends;
#pragma GCC unroll 4
    for (int k = 1; k < shift / 2; ++k) {
      const Wider<T> pair = ends + k * (shift - 1 - k);
      numerator = numerator * pair + denominator;
      denominator *= pair;
    }
    skipped = (2 * x + (shift - 1)) * numerator / denominator;
    x += shift;
  }
  const double inverse = 1 / rounded;
  double series = 0;
#pragma GCC unroll 8
  for (int k = series_terms<T>; k > 0; --k)
    series = (series + bernoulli[k - 1] / (2 * k)) * (inverse * inverse);
  return logarithm + ((x - rounded - 0.5) * inverse - series - skipped);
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
  // 128 terms always suffice, and the bound ends the loop where x + 1 rounds to x.
  for (int k = 1; k <= 128 && at < series_start<T> + 2 * n && term > 0x1p-70; ++k) {
    sum += term;
    at = x + k;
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
  if (n > 1024) return std::exp(std::log(sum) + log_gamma(power) - power * std::log(x));
  for (int k = 1; k <= n; ++k) sum *= k / x;
  return sum / x;
}

}  // namespace

double log_gamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

template <class T>
T digamma(T x) {
  if (x == 0) return -1 / x;
  if (!(x < std::numeric_limits<T>::infinity())) return x;
  if (x > 0) return static_cast<T>(positive_digamma<T>(x));
  const T offset = x - std::nearbyint(x);
  if (offset == 0) return std::numeric_limits<T>::quiet_NaN();
  constexpr auto pi = static_cast<Wider<T>>(3.14159265358979323846264338327950288L);
  const Wider<T> mirrored = Wider<T>{1} - x;
  Wider<T> result = positive_digamma<T>(mirrored) - pi / std::tan(pi * offset);
  // Near a zero, the rounding of a large logarithm to double would show.
  if (sizeof(T) == 8 && mirrored > 32 && std::abs(result) < 32)
    result +=
        std::log(Wider<T>{static_cast<double>(mirrored)}) - std::log(static_cast<double>(mirrored));
  return static_cast<T>(result);
}

template <class T>
T polygamma(T n, T x) {
  using Real = Wider<T>;
  constexpr T infinity = std::numeric_limits<T>::infinity();
  constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();
  if (!(n >= 0 && n < infinity && n == std::floor(n) && x > -infinity)) return not_a_number;
  if (n == 0) return digamma(x);
  const T sign = n / 2 == std::floor(n / 2) ? -1 : 1;
  if (x > 0) return x == infinity ? sign * 0 : sign * static_cast<T>(pole_sum<T>(n, x));
  if (x == std::floor(x)) return sign > 0 ? infinity : x == 0 ? -1 / x : not_a_number;
  // The poles on both sides of x, less those that a positive integer would have.
  const Real left = pole_sum<T>(n, Real{x} - std::floor(x));
  const Real right = pole_sum<T>(n, Real{std::ceil(x)} - x);
  return static_cast<T>((sign * left + right) - pole_sum<T>(n, Real{1} - x));
}

template float digamma(float);
template double digamma(double);
template float polygamma(float, float);
template double polygamma(double, double);

}  // namespace xtape::kernels
