// Kernels for layer normalization along contiguous rows.
#pragma once

#include <cstdint>

#include "kernels/dispatch.hpp"

namespace xtape::kernels {

struct NormRows {
  const void* x;
  const void* scale;
  std::int64_t count, length;
  double epsilon;
};

struct LayerNormKernels {
  void (*forward)(void* out, const NormRows& rows, const void* offset);
  /// Writes the gradient of `x`, and those of the scale and the offset as the two rows of `sums`.
  void (*backward)(void* out, void* sums, const NormRows& rows, const void* grad);
};

using LayerNormTable = ByDType<LayerNormKernels>;
XTAPE_WIDE_KERNEL_TABLE(LayerNormTable, layer_norm_table)

}  // namespace xtape::kernels
