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

/// The state after the step, whose derivatives are right up to `orders`.
Tensor retake(StepKind kind, SlopeInOps slope, const StepTensors& step, int orders);

/// `root`, which is a constant zero of `residual`, with the implicit function's derivatives.
Tensor with_implicit_derivatives(FunctionRef<Tensor(const Tensor&)> residual, Tensor root,
                                 int orders);

/// The matrix times each block of `x`.
Tensor times_blocks(const Tensor& matrix, const Tensor& x);

/// Zero, with the derivatives of `x`.
Tensor variation_of(const Tensor& x);

}  // namespace xtape::detail::ode
