// Products of a few float32 vectors with a matrix of halves, which is widened in registers. Memory
// bounds them, so they take half the time of a float32 matrix.
#pragma once

#include <cstdint>

#include "kernels/dispatch.hpp"

namespace xtape::kernels {

/// `count` vectors at `x`, and their results at `y`, each a stride after the last.
struct HalfProduct {
  const std::uint16_t* matrix;  // with contiguous rows
  std::int64_t rows, columns, stride;
  const float* x;
  float* y;
  std::int64_t count, x_stride, y_stride;
};

/// The most vectors in one product.
inline constexpr std::int64_t most_half_vectors = 4;

struct HalfLoops {
  void (*combine_rows)(const HalfProduct& product);  // y = x M
  void (*dot_rows)(const HalfProduct& product);      // y = M x
};

struct HalfGemvKernels {
  HalfLoops float16, bfloat16;
};

XTAPE_KERNEL_TABLE(HalfGemvKernels, half_gemv_kernels)

}  // namespace xtape::kernels
