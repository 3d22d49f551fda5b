// The logarithm of the gamma function and its derivatives, one number at a time.
#pragma once

namespace xtape::detail {

/// std::lgamma, without its write to a global.
double log_gamma(double x);

// Both are defined for float and double.
template <class T>
T scalar_digamma(T x);
template <class T>
T scalar_polygamma(T n, T x);

}  // namespace xtape::detail
