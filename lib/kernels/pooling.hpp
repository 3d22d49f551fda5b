// Kernels for pooling contiguous NHWC images, a batch of channels at a time.
#pragma once

#include <cstdint>

#include "kernels/dispatch.hpp"

namespace xtape::kernels {

struct PoolAxis {
  std::int64_t input, output, window, stride, before;
};

/// The spare elements after each row of winners, which let a kernel move whole batches of them.
inline constexpr std::int64_t winners_padding = 16;

struct PoolJob {
  void* out;
  const void* in;
  /// For each pooled element, which element of its window was greatest, counted in row-major order
  /// without the padding. Null if they are not wanted.
  void* winners;
  /// Whether the winners are bytes. If not, they have the type of the images.
  bool narrow_winners;
  PoolAxis rows, columns;
  std::int64_t channels;
  /// The pooled rows to work on, counted through the batch. Spreading takes whole images.
  std::int64_t begin, end;
};

using PoolKernel = void (*)(const PoolJob& job);

struct PoolKernels {
  /// From images to pooled images. `max` writes the winners, and `pick` reads them.
  PoolKernel max, pick, average;
  /// From pooled images to images: the transposes of `pick` and `average`.
  PoolKernel spread_to_winners, spread_evenly;
};

using PoolTable = ByDType<PoolKernels>;
XTAPE_WIDE_KERNEL_TABLE(PoolTable, pool_table)

}  // namespace xtape::kernels
