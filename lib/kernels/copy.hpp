// Kernels that move elements without looking at them.
#pragma once

#include <cstdint>

#include "kernels/dispatch.hpp"
#include "kernels/matrix.hpp"

namespace xtape::kernels {

/// Copies `rows` by `columns` elements between any two layouts, with strides in elements.
using PlaneKernel = void (*)(void* to, std::int64_t to_row, std::int64_t to_column,
                             const void* from, std::int64_t from_row, std::int64_t from_column,
                             std::int64_t rows, std::int64_t columns);

struct CopyKernels {
  PlaneKernel plane[5];  // for elements of 1, 2, 4, 8 and 16 bytes
};

XTAPE_KERNEL_TABLE(CopyKernels, copy_kernels)

/// Copies a matrix into contiguous rows that are `stride` apart.
template <class T>
void copy_matrix(T* to, std::int64_t stride, Matrix<T> from, std::int64_t rows,
                 std::int64_t columns) {
  copy_kernels().plane[__builtin_ctz(sizeof(T))](to, stride, 1, from.data, from.row_stride,
                                                 from.column_stride, rows, columns);
}

}  // namespace xtape::kernels
