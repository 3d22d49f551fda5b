/// \file
/// Roots of equations, with gradients from the implicit function theorem.
#pragma once

#include <optional>

#include "xtape/derivatives.hpp"

namespace xtape::optim {

/// How `find_root` searches.
struct RootOptions {
  int max_iterations = 100;                ///< The most Newton steps.
  std::optional<double> tolerance = none;  ///< Relative error of `x`: 1e-10, or 1e-5 in float32.
  bool elementwise = false;  ///< Whether each element is an equation of its own, in one unknown.
  /// With `upper`, a finite bracket that broadcasts to `x`, over which `f` changes sign. `f` is
  /// never evaluated outside it. It needs one unknown, or `elementwise`.
  Tensor lower = {};
  Tensor upper = {};           ///< The bracket's other end.
  bool mark_unsolved = false;  ///< Whether what cannot be solved gives NaN, and no error.
};

/// The `x` with `f(x) = 0`, by a safeguarded Newton's method from `guess`, which is float32 or
/// float64. `f` returns as many elements as it takes. If there is no convergence, it throws a
/// ValueError that gives the residual.
///
/// The root is differentiable to any order in whatever `f` captures, Variables included. Tapes,
/// `compile` and `vmap` see none of the iterations.
XTAPE_API Tensor find_root(const Function& f, const Tensor& guess, const RootOptions& options = {});

}  // namespace xtape::optim
