// What the ops along the last axis share.
#pragma once

#include "autodiff/op.hpp"
#include "kernels/softmax.hpp"

namespace xtape::detail {

/// The kernels for float32 or float64.
inline const kernels::SoftmaxKernels& softmax_kernels(DType dtype) {
  const kernels::SoftmaxTable& table = kernels::softmax_table();
  return dtype == float32 ? table.float32 : table.float64;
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

void list_softmax_ops(OpList& ops);
void list_loss_ops(OpList& ops);
void list_normalization_ops(OpList& ops);
void list_pooling_ops(OpList& ops);

}  // namespace xtape::detail
