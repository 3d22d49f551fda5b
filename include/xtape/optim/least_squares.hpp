/// \file
/// Nonlinear least squares, with bounds, robust losses and the covariance of the estimates.
#pragma once

#include <optional>

#include "xtape/derivatives.hpp"

namespace xtape::optim {

/// What a residual `r` costs: `c^2 rho(z)`, where `c` is `loss_scale` and `z = (r / c)^2`.
enum class Loss {
  squared,  ///< `rho(z) = z`.
  huber,    ///< `z` up to 1, and `2 sqrt(z) - 1` beyond.
  soft_l1,  ///< `2 (sqrt(1 + z) - 1)`.
  cauchy    ///< `log(1 + z)`, which all but ignores outliers, and may have several minima.
};

/// How `least_squares` searches.
struct LeastSquaresOptions {
  std::optional<int> max_iterations = none;  ///< The most steps: 1000, and 100 for each unknown.
  Tensor lower = {};          ///< If defined, bounds that broadcast to `x`. They may be infinite.
  Tensor upper = {};          ///< Likewise.
  Loss loss = Loss::squared;  ///< What a residual costs.
  double loss_scale = 1;      ///< The size of residual beyond which a robust loss gives way.
  /// Whether each residual depends on few unknowns. The steps then come from `sparse::jacobian` and
  /// a sparse Cholesky factoring of `J'J`, which squares the condition number.
  bool sparse = false;
  /// Whether only the Tensors of the Fit are reported, and a failure to converge is a ValueError.
  /// No program can hold the C++ numbers, so only then is the search one op to `compile` and
  /// `vmap`.
  bool tensors_only = false;
};

/// The best point that `least_squares` found. Its Tensors are differentiable, as is `covariance()`.
struct Fit {
  Tensor x;                ///< In the start's dtype and shape.
  double value = 0;        ///< Half the sum of the losses at `x`.
  int iterations = 0;      ///< How many steps it took.
  bool converged = false;  ///< Whether `x` is a minimum, as far as rounding can tell.
  Tensor cost = {};        ///< `value` as a scalar Tensor.
  /// `[m, n]`, of the `m` residuals in the `n` elements of `x`. A robust loss weights each row by
  /// the root of its curvature there, or by 0 where that is negative. A `sparse` fit leaves it
  /// undefined, and has no covariance, if it would have over 2^22 elements.
  Tensor jacobian = {};

  /// `s^2 (J'J)^-1`, of shape `[n, n]`, where `s^2 = 2 cost / (m - rank)`. It takes no account of
  /// bounds. An unknown that the data do not determine has an infinite variance, and so have all
  /// if `m` is no more than the rank.
  XTAPE_API Tensor covariance() const;
};

/// Minimizes half the sum of the losses of `residuals(x)`, which may have any shape, from `start`,
/// which is float32 or float64. It is a Levenberg-Marquardt method in a trust region, and the units
/// of the unknowns play no part in it. The residuals are never evaluated out of bounds. Where they
/// or their Jacobian are NaN or infinite, the step is shortened; at the start, that is a
/// ValueError.
///
/// The result is differentiable to any order in the bounds and in whatever `residuals` captures.
/// Its derivatives are those of a minimum at `x`, whose elements on a bound stay there.
XTAPE_API Fit least_squares(const Function& residuals, const Tensor& start,
                            const LeastSquaresOptions& options = {});

}  // namespace xtape::optim
