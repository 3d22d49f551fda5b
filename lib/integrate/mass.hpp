// A mass matrix, split into a constant for the steppers and a part that carries its derivatives.
#pragma once

#include "xtape/integrate.hpp"

namespace xtape::detail::ode {

/// It restates `M y' = f` in other unknowns, as `M0 z' = g`, where M0 is the value of M. At that
/// value z is y and g is f, and only their derivatives differ.
class Mass {
 public:
  /// The options may have no mass. A sparse one has no derivatives, so nothing is restated.
  Mass(const char* function, const integrate::OdeOptions& options, const Tensor& start);

  /// As a System takes them, or empty.
  const Tensor& masses() const { return masses_; }

  Tensor to_unknowns(const Tensor& y) const;
  /// Of one state, or of a stack of them.
  Tensor to_state(const Tensor& z) const;

  /// The slope along a leg where time passes at `rate`. Algebraic equations hold at any rate.
  Tensor slope(const Tensor& f, const Tensor& rate) const;

 private:
  void take_dense(const char* function, const Tensor& matrix, const Tensor& start);
  void take_sparse(const char* function, const sparse::Matrix& matrix, const Tensor& start);

  Tensor masses_, constraints_;
  Tensor is_algebraic_;  // for each element, in place of a sparse mass's constraints
  Tensor state_variation_, slope_variation_;  // zero, or undefined if nothing follows the matrix
};

}  // namespace xtape::detail::ode
