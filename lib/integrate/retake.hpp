// Taking a journal's steps again in ops, which gives their derivatives.
#pragma once

#include "integrate/integrator.hpp"

namespace xtape::detail::ode {

/// The slope in the distance along a leg, where time passes at `rate`.
using SlopeInOps = FunctionRef<Tensor(const Tensor& t, const Tensor& rate, const Tensor& y)>;

/// Where in a step of that kind the slopes are taken.
Span<const double> shares_of(StepKind kind);

struct StepTensors {
  Tensor times;  // a row for each share
  Tensor rate, length, y;
  Tensor unknowns;  // of an implicit step, as they were found, stacked
  Tensor masses;    // as a System takes them
};

class Retaker {
 public:
  /// Derivatives will be right up to `orders`.
  Retaker(const Settings& settings, int orders) : settings_(settings), orders_(orders) {}

  /// The state after the step.
  Tensor retake(StepKind kind, SlopeInOps slope, const StepTensors& step);

 private:
  Tensor retake_radau(SlopeInOps slope, const StepTensors& step);
  Tensor retake_settling(SlopeInOps slope, const StepTensors& step);
  Tensor follow_root(const Function& residual, const Tensor& root);
  Tensor times_masses(const StepTensors& step, int index, const Tensor& x) const;

  const Settings& settings_;
  int orders_;
  SparseJacobians sparse_jacobians_;
};

/// `root`, which is a constant zero of `residual`, with the implicit function's derivatives. The
/// Jacobian is dense, or one of `sparse_jacobians`.
Tensor with_implicit_derivatives(const Function& residual, Tensor root, int orders,
                                 SparseJacobians* sparse_jacobians = nullptr);

/// The matrix times each block of `x`.
Tensor times_blocks(const Tensor& matrix, const Tensor& x);

/// Zero, with the derivatives of `x`.
Tensor variation_of(const Tensor& x);

}  // namespace xtape::detail::ode
