// The losses of `least_squares`.
#pragma once

#include "xtape/optim/least_squares.hpp"

namespace xtape::detail {

/// Half the loss of a residual `r`, and its derivatives.
struct RobustLoss {
  optim::Loss kind;
  double scale;

  struct Terms {
    double cost;
    double weight;     // the slope over r
    double curvature;  // which may be negative
  };

  /// For the search, in doubles.
  Terms at(double r) const;

  /// The sum of the costs, in ops.
  Tensor cost(const Tensor& residuals) const;

  /// Each row of a Jacobian times the root of its residual's curvature, or 0, in ops.
  Tensor weighted(const Tensor& jacobian, const Tensor& residuals) const;
};

}  // namespace xtape::detail
