// Seeded operands, and the check that threads change no bit.
#pragma once

#include <functional>

#include "support/testing.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/random.hpp"
#include "xtape/runtime.hpp"

namespace xtape::testing {

/// Small whole numbers, whose sums of products are exact in any order.
inline Tensor whole_numbers(const Shape& shape, DType dtype = float32) {
  return cast(random::integers(shape, -3, 4), dtype);
}

inline void check_same_bits_with_threads(const std::function<Tensors()>& compute) {
  const int before = num_threads();
  set_num_threads(1);
  const Tensors alone = compute();
  for (const int threads : {2, 3}) {
    set_num_threads(threads);
    const Tensors shared = compute();
    for (std::size_t i = 0; i < alone.size(); ++i) CHECK(same_bits(shared[i], alone[i]));
  }
  set_num_threads(before);
}

}  // namespace xtape::testing
