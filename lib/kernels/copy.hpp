// Kernels that move elements without looking at them.
#pragma once

#include <cstdint>

#include "kernels/dispatch.hpp"

namespace xtape::kernels {

/// to[row * to_stride + column] = from[column * from_stride + row], with strides in elements.
using TransposeKernel = void (*)(void* to, std::int64_t to_stride, const void* from,
                                 std::int64_t from_stride, std::int64_t rows, std::int64_t columns);

/// Copies `rows` by `columns` elements between any two layouts, with strides in elements.
using PlaneKernel = void (*)(void* to, std::int64_t to_row, std::int64_t to_column,
                             const void* from, std::int64_t from_row, std::int64_t from_column,
                             std::int64_t rows, std::int64_t columns);

struct CopyKernels {
  PlaneKernel plane[5];  // for elements of 1, 2, 4, 8 and 16 bytes
  TransposeKernel transpose_4_bytes, transpose_8_bytes;
};

XTAPE_KERNEL_TABLE(CopyKernels, copy_kernels)

}  // namespace xtape::kernels
