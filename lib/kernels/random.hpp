// Philox4x32-10 (Salmon and others, 2011), and distributions on top of it.
//
// A block of 128 random bits is a function of its key and its counter alone. The kernels use only
// operations that IEEE 754 fixes, and no fused ones, so every instruction set gives the same bits.
#pragma once

#include <cstdint>

#include "kernels/dispatch.hpp"

namespace xtape::kernels {

/// Where a run of blocks starts. The key is `seed`, and the counter is `block` then `stream`.
struct RandomSource {
  std::uint64_t seed, stream, block;
};

inline constexpr std::int64_t random_block_bytes = 16;

/// Writes `count` values, each of which takes as many random bits as it has.
using RandomKernel = void (*)(void* out, std::int64_t count, RandomSource source);

/// out[i] = x[i] * scale, or 0 if the i-th 32-bit word is below `threshold`.
using DropoutKernel = void (*)(void* out, const void* x, std::int64_t count, RandomSource source,
                               std::uint32_t threshold, double scale);

struct RandomKernels {
  RandomKernel bits_64;
  ByDType<RandomKernel> uniform, normal;
  ByDType<DropoutKernel> dropout;
};

XTAPE_KERNEL_TABLE(RandomKernels, random_kernels)

}  // namespace xtape::kernels
