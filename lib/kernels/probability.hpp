// The SIMD kernels of the functions that probabilities are made of, and the series that they share
// with the ops' gradients.
#pragma once

#include "kernels/elementwise.hpp"

namespace xtape::kernels {

inline constexpr double inverse_root_pi = 0.5641895835477563;
inline constexpr double log_root_two_pi = 0.9189385332046728;

/// A polynomial, lowest power first.
template <int count>
struct Series {
  double terms[count];
};

/// The series that starts with 1, and in which term k is `ratio(k)` times the one before it.
template <int count, class Ratio>
constexpr Series<count> series_by_ratio(Ratio ratio) {
  Series<count> series{{1}};
  long double term = 1;
  for (int k = 1; k < count; ++k) series.terms[k] = static_cast<double>(term *= ratio(k));
  return series;
}

/// sqrt(pi) x erfcx(x) for a large x, in powers of 1 / x^2.
template <int count>
inline constexpr auto erfcx_far = series_by_ratio<count>([](int k) { return 0.5L - k; });

/// I(order, x) / (x / 2)^order, in powers of x^2. The order is 0 or 1.
template <int order, int count>
inline constexpr auto bessel_near = series_by_ratio<count>([](int k) {
  return 0.25L / (k * (k + order));
});

/// sqrt(2 pi x) exp(-x) I(order, x) for a large x, in powers of 1 / x.
template <int order, int count>
inline constexpr auto bessel_far = series_by_ratio<count>([](int k) {
  return ((k - 0.5L) * (k - 0.5L) - order * order) / (2 * k);
});

struct ProbabilityKernels {
  FloatKernels ndtr, log_ndtr, erfcx, bessel_i0e, bessel_i1e;
  FloatKernels logaddexp, log1mexp, log_sigmoid, logit, log1p_square;
  FloatKernels lbeta, factorial_excess, log_bump, log_mirrored_bump;
};

XTAPE_WIDE_MAP_TABLE(ProbabilityKernels, probability_kernels)

}  // namespace xtape::kernels
