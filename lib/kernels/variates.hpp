// Random variates that take an unknown count of random numbers. Each grows those from a seed of its
// own, so it costs the generator one integer whatever its parameters are.
#pragma once

#include <cstdint>

namespace xtape::kernels {

/// The logarithm of a gamma variate, which itself underflows if the shape is small.
double log_gamma_variate(std::uint64_t seed, double shape);
double poisson_variate(std::uint64_t seed, double rate);
double binomial_variate(std::uint64_t seed, double trials, double chance);

}  // namespace xtape::kernels
