// The search of `lbfgs`.
#pragma once

#include "core/span.hpp"
#include "optim/bounds.hpp"
#include "xtape/optim/lbfgs.hpp"

namespace xtape::detail {

/// A loss of one element and its gradient, at a vector.
using Objective = FunctionRef<ValueAndGrad(const Tensor&)>;

struct DescentSettings {
  int max_iterations;
  double tolerance;
  int history;
};

optim::Minimum descend(Objective objective, const Start& start, const DescentSettings& settings);

}  // namespace xtape::detail
