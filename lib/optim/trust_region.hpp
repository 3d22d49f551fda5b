// The search of `least_squares`.
#pragma once

#include "optim/linearization.hpp"
#include "optim/robust_loss.hpp"

namespace xtape::detail {

/// `residuals` gives a vector. The result's `value` is half the sum of the losses.
optim::Minimum fit_in_trust_region(Subject& residuals, const Linearizer& linearize,
                                   const Start& start, const RobustLoss& loss, int max_iterations);

}  // namespace xtape::detail
