// Kernels for softmax and the cross-entropies, along contiguous rows.
#pragma once

#include <cstdint>

#include "kernels/dispatch.hpp"

namespace xtape::kernels {

/// `count` rows of `length` elements. Each kernel says what it reads.
struct RowBatch {
  void* out;
  const void* x;
  const void* other;
  const void* row_grads;  // one a row
  std::int64_t count, length;
};

using RowKernel = void (*)(const RowBatch& rows);

struct SoftmaxKernels {
  RowKernel softmax, log_softmax;
  /// `x` is the op's result and `other` its gradient.
  RowKernel softmax_gradient, log_softmax_gradient;
  /// `x` is the logits and `other` the labels, in rows. A loss writes one element a row.
  RowKernel dense_loss, dense_loss_gradient;
  /// The same, with one int64 label a row, which is in range.
  RowKernel sparse_loss, sparse_loss_gradient;
};

using SoftmaxTable = ByDType<SoftmaxKernels>;
XTAPE_WIDE_KERNEL_TABLE(SoftmaxTable, softmax_table)

}  // namespace xtape::kernels
