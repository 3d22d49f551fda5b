// Shorthands for the tests in this folder.
#pragma once

#include <limits>

#include "support/testing.hpp"
#include "support/views.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"
#include "xtape/runtime.hpp"
#include "xtape/tape.hpp"

namespace xtape::testing {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

inline Tensor floats(const std::vector<double>& values) { return constant(values, float32); }

/// The gradient of the sum of `f(x)`.
inline Tensor slope(const Function& f, const Tensor& x) {
  GradientTape tape;
  tape.watch(x);
  return tape.gradient(f(x), x);
}

/// Checks that `f` gives the same bits on one thread and on three, and for every view of `x`.
inline void check_reproducible(const Function& f, const Tensor& x) {
  const int threads = num_threads();
  set_num_threads(1);
  const Tensor expected = f(x);
  for (const Layout layout : layouts) {
    INFO(name_of(layout));
    CHECK(same_bits(f(in_layout(x, layout)), expected));
  }
  set_num_threads(3);
  CHECK(same_bits(f(x), expected));
  set_num_threads(threads);
}

}  // namespace xtape::testing
