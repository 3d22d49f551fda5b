// A tensor seen as a stack of matrices.
#pragma once

#include <cstdint>

#include "core/storage.hpp"
#include "kernels/matrix.hpp"

namespace xtape::detail {

/// The last two axes of a tensor, and how many come before them.
struct MatrixStack {
  const Tensor* tensor;
  std::size_t batch_rank;
  std::int64_t rows, columns, row_stride, column_stride;

  /// A vector is one row. The rank is at least 1.
  explicit MatrixStack(const Tensor& x) : tensor(&x) {
    const Node& header = node(x);
    const std::size_t last = header.shape.size() - 1;
    batch_rank = last == 0 ? 0 : last - 1;
    rows = last == 0 ? 1 : header.shape[batch_rank];
    columns = header.shape[last];
    row_stride = header.strides == nullptr ? columns : header.strides[batch_rank];
    column_stride = header.strides == nullptr ? 1 : header.strides[last];
  }

  void transpose() {
    std::swap(rows, columns);
    std::swap(row_stride, column_stride);
  }

  /// The matrix that starts `offset` elements after the first.
  template <class T>
  kernels::Matrix<T> matrix(std::int64_t offset = 0) const {
    return {data_of<T>(*tensor) + offset, row_stride, column_stride};
  }

  Shape batch() const;
  /// The strides that broadcast the leading dimensions to `batch`.
  Strides batch_strides(const Shape& batch) const;
};

/// The broadcast of two lists of leading dimensions, or a ShapeError that shows `a` and `b`.
Shape broadcast_batches(const char* function, const Shape& first, const Shape& second,
                        const Tensor& a, const Tensor& b);

}  // namespace xtape::detail
