// Kernels for running sums and products.
#pragma once

#include <cstdint>

#include "kernels/dispatch.hpp"

namespace xtape::kernels {

enum class Scan : std::uint8_t { sum, product };

/// The most lines that lie side by side in one call.
inline constexpr std::int64_t scan_panel = 1024;

/// Element k of line (i, j) is at i * stride + k * step + j in each array. Floats run in double.
struct ScanLines {
  void* out;
  const void* x;
  std::int64_t count, stride;
  std::int64_t length, step;
  std::int64_t width;
  bool exclusive;
};

using ScanKernel = void (*)(const ScanLines& lines);

struct ScanTable {
  ScanKernel float32[2], float64[2], complex128[2], int64[2];
};

XTAPE_KERNEL_TABLE(ScanTable, scan_table)

}  // namespace xtape::kernels
