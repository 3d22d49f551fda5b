// Shorthands that several folders of tests use. Unlike those of testing.hpp, they run ops.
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

inline Tensor floats(const std::vector<double>& values, DType dtype = float32) {
  return constant(values, dtype);
}

/// The gradient of the sum of `f(x)`.
inline Tensor slope(const Function& f, const Tensor& x) {
  GradientTape tape;
  tape.watch(x);
  return tape.gradient(f(x), x);
}

/// The most memory that tensors took during `work`, beyond what they took before.
inline std::int64_t peak_of(const std::function<void()>& work) {
  reset_peak_memory();
  const std::int64_t before = memory_stats().live_bytes;
  work();
  return memory_stats().peak_bytes - before;
}

/// Sets the number of threads while it lives.
class Threads {
 public:
  explicit Threads(int count) { set_num_threads(count); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads() { set_num_threads(before_); }

 private:
  int before_ = num_threads();
};

/// Checks that `compute` gives the same bits on one, two and three threads.
inline void check_same_bits_with_threads(const std::function<Tensors()>& compute) {
  const Threads one(1);
  const Tensors alone = compute();
  for (const int count : {2, 3}) {
    const Threads several(count);
    const Tensors shared = compute();
    for (std::size_t i = 0; i < alone.size(); ++i) CHECK(same_bits(shared[i], alone[i]));
  }
}

/// Checks that `f` gives the same bits on one thread and on three, and for every view of `x`.
inline void check_reproducible(const Function& f, const Tensor& x) {
  const Threads one(1);
  const Tensor expected = f(x);
  for (const Layout layout : layouts) {
    INFO(name_of(layout));
    CHECK(same_bits(f(in_layout(x, layout)), expected));
  }
  const Threads three(3);
  CHECK(same_bits(f(x), expected));
}

}  // namespace xtape::testing
