// One comparison's kernel as that of its mirror image.
#pragma once

#include "kernels/dispatch.hpp"

namespace xtape::kernels::XTAPE_ISA {

/// `kernel` with its two inputs exchanged.
template <MapKernel kernel>
void swapped(void* out, std::int64_t count, const void* const* inputs, unsigned scalars) {
  const void* const reversed[] = {inputs[1], inputs[0]};
  kernel(out, count, reversed, (scalars & 1) << 1 | scalars >> 1);
}

}  // namespace xtape::kernels::XTAPE_ISA
