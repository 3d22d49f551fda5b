/// \file
/// Limited-memory BFGS, for smooth losses without noise.
#pragma once

#include <functional>
#include <iosfwd>

#include "xtape/derivatives.hpp"
#include "xtape/variable.hpp"

namespace xtape::optim {

/// Why `lbfgs` stopped.
enum class Stop {
  small_gradient,   ///< Converged: the gradient is within the tolerance, or points out of bounds.
  precision_limit,  ///< Converged: what is left to gain is lost in the rounding of the loss.
  max_iterations,   ///< It ran out of iterations.
  no_descent        ///< No step lowers the loss, which has a kink, noise or a wrong gradient.
};

/// Prints the reason in words.
XTAPE_API std::ostream& operator<<(std::ostream& stream, Stop reason);

/// The best point that `lbfgs` found.
struct Minimum {
  Tensor x;                            ///< In the start's dtype and shape.
  double value = 0;                    ///< The loss at `x`.
  int iterations = 0;                  ///< How many steps it took.
  bool converged = false;              ///< Whether `reason` is one of the first two.
  Stop reason = Stop::max_iterations;  ///< Why it stopped.
  int evaluations = 0;                 ///< How often it computed the loss and its gradient.
};

/// How `lbfgs` searches.
struct LbfgsOptions {
  int max_iterations = 1000;  ///< The most steps.
  /// It stops when no element of the gradient is larger. At this default or less, it goes on if the
  /// loss is so small that a Newton step still lowers it noticeably.
  double tolerance = 1e-8;
  Tensor lower = {};  ///< If defined, bounds that broadcast to `x`. They may be infinite.
  Tensor upper = {};  ///< Likewise.
  int history = 10;   ///< How many past steps model the curvature.
  /// Whether only `x` is reported, and a failure to converge is a ValueError. No program can hold
  /// the C++ numbers, so only then is the search one op to `compile` and `vmap`.
  bool tensors_only = false;
};

/// Minimizes a loss of one element from `start`, which is float32 or float64, with a strong-Wolfe
/// line search. The loss is never evaluated out of bounds. Where it or its gradient is NaN or
/// infinite, the step is shortened; at the start, that is a ValueError.
///
/// `x` is differentiable to any order in the bounds and in whatever the loss captures. Its
/// derivatives are those of a minimum at `x`, whose elements on a bound stay there.
XTAPE_API Minimum lbfgs(const Function& loss, const Tensor& start,
                        const LbfgsOptions& options = {});

/// The same over Variables of one dtype, which are left at the minimum. `x` and the bounds are
/// their elements end to end. A function that calls this is not compiled.
XTAPE_API Minimum lbfgs(const std::function<Tensor()>& loss, const Variables& variables,
                        const LbfgsOptions& options = {});

}  // namespace xtape::optim
