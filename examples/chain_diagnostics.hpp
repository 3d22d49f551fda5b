// Whether Markov chains agree, and how many independent draws they are worth.
#pragma once

#include <algorithm>
#include <cmath>
#include <xtape/xtape.hpp>

namespace examples {

struct Diagnosis {
  double r_hat, effective_size;
};

/// Of the draws of one quantity, with a row of even length for each chain.
inline Diagnosis diagnose(const xtape::Tensor& chains) {
  using namespace xtape;
  // Halves of a chain that drifts disagree, as chains do that have not mixed.
  const std::int64_t length = chains.shape()[1] / 2;
  const Tensor halves = reshape(chains, {-1, length}), means = reduce_mean(halves, 1, true);
  const Tensor centred = halves - means;
  const auto covariance = [&](std::int64_t lag) {
    const Tensor products =
        centred(Slice{}, Slice{lag, length}) * centred(Slice{}, Slice{0, length - lag});
    return reduce_sum(products).item<double>() / static_cast<double>(chains.size());
  };
  const auto unbiased = [](double variance, std::int64_t count) {
    return variance * static_cast<double>(count) / static_cast<double>(count - 1);
  };
  const double within = unbiased(covariance(0), length);
  const double overall =
      covariance(0) + unbiased(reduce_variance(means).item<double>(), means.size());

  // Geyer's estimate sums pairs of autocorrelations while they are positive, and keeps them
  // falling.
  double span = -1, pair = 2;
  for (std::int64_t lag = 0; lag + 1 < length; lag += 2) {
    pair = std::min(pair, 2 - (2 * within - covariance(lag) - covariance(lag + 1)) / overall);
    if (pair <= 0) break;
    span += 2 * pair;
  }
  return {std::sqrt(overall / within), static_cast<double>(chains.size()) / span};
}

}  // namespace examples
