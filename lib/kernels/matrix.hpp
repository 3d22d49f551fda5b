// The operands of a matrix product.
#pragma once

#include <cstdint>

namespace xtape::kernels {

/// Element (i, j) is `data[i * row_stride + j * column_stride]`. A stride may be 0 or negative.
template <class T>
struct Matrix {
  const T* data;
  std::int64_t row_stride, column_stride;

  __attribute__((always_inline)) Matrix transposed() const {
    return {data, column_stride, row_stride};
  }
  /// The part that starts at (row, column).
  __attribute__((always_inline)) Matrix from(std::int64_t row, std::int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

/// What a product does to the matrix that takes it.
enum class Update : std::uint8_t { assign, add, subtract };

}  // namespace xtape::kernels
