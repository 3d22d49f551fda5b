// Seeded operands.
#pragma once

#include "xtape/elementwise.hpp"
#include "xtape/random.hpp"

namespace xtape::testing {

/// Small whole numbers, whose sums of products are exact in any order.
inline Tensor whole_numbers(const Shape& shape, DType dtype = float32) {
  return cast(random::integers(shape, -3, 4), dtype);
}

}  // namespace xtape::testing
