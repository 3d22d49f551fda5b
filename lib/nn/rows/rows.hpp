// What the ops along the last axis share.
#pragma once

#include "dispatch/op.hpp"
#include "kernels/softmax.hpp"

namespace xtape::detail {

/// Which kernels suit the rows of `x`. A row's result does not depend on how many others there are.
inline kernels::Width width_for_rows(const Tensor& x) {
  return node(x).shape.back() >= 64 ? kernels::Width::wide : kernels::Width::narrow;
}

/// The kernels for the rows of `x`, which is float32 or float64.
inline const kernels::SoftmaxKernels& softmax_kernels(const Tensor& x) {
  return kernel_for(kernels::softmax_table(width_for_rows(x)), node(x).dtype);
}

/// A ShapeError if `x`, which the user knows as `argument`, has no last axis.
inline void check_has_rows(const char* function, const Tensor& x, const char* argument) {
  if (x.rank() == 0)
    fail<ShapeError>(function, "expected ", argument, " of rank 1 or more, got []");
}

/// Runs a kernel on the rows of `x`, with threads. The tensors are contiguous, and each has a row
/// or one element for each row of `x`.
void run_on_rows(kernels::RowKernel kernel, const Tensor& out, const Tensor& x,
                 const Tensor* other = nullptr, const Tensor* row_grads = nullptr);

/// The gradient of the logits, from their softmax and its gradient, in float32 or float64. The
/// Jacobian is symmetric, so this also carries a tangent forwards. It is recordable.
Tensor softmax_gradient(const Tensor& probabilities, const Tensor& grad, int axis);

void list_softmax_ops(OpList& ops);
void list_loss_ops(OpList& ops);
void list_normalization_ops(OpList& ops);
void list_composed_row_ops(OpList& ops);
void list_pooling_ops(OpList& ops);

}  // namespace xtape::detail
