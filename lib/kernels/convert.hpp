// Conversions between real dtypes.
#pragma once

#include "kernels/dispatch.hpp"

namespace xtape::kernels {

struct ConvertKernels {
  /// By the numbers of the two dtypes. A half converts to and from float32 only; else it is null.
  MapKernel from_to[10][10];
};

XTAPE_KERNEL_TABLE(ConvertKernels, convert_kernels)

}  // namespace xtape::kernels
