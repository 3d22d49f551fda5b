// The logarithm of the gamma function and its derivatives, one number at a time.
#pragma once

namespace xtape::kernels {

/// B(2), B(4), ...: the Bernoulli numbers, of which the asymptotic series are made.
inline constexpr double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                       5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

/// This many terms of such a series reach the precision of T, from the argument `series_start` up.
template <class T>
inline constexpr int series_terms = sizeof(T) == 4 ? 4 : 8;
template <class T>
inline constexpr int series_start = sizeof(T) == 4 ? 6 : 10;

/// std::lgamma, without its write to a global.
double log_gamma(double x);

// Both are defined for float and double.
template <class T>
T digamma(T x);
template <class T>
T polygamma(T n, T x);

}  // namespace xtape::kernels
