// Threads for large ops.
#pragma once

#include <cstdint>

#include "core/span.hpp"

namespace xtape::detail {

using RangeBody = FunctionRef<void(std::int64_t begin, std::int64_t end)>;

/// Work shorter than this is not worth waking a thread for.
inline constexpr double least_parallel_nanoseconds = 8000;

void split_among_threads(std::int64_t count, double nanoseconds, RangeBody body);

/// Calls `body(begin, end)` on ranges that cover [0, count), in parallel if it is worth it.
///
/// The result must not depend on where the ranges are cut: a reduction makes its items blocks of a
/// fixed size. `body` may throw and take Scratch, and runs no recordable op. Nested calls are
/// serial.
template <class Body>
void parallel_for(std::int64_t count, double nanoseconds_each, const Body& body) {
  const double nanoseconds = static_cast<double>(count) * nanoseconds_each;
  if (count > 1 && nanoseconds >= least_parallel_nanoseconds) {
    split_among_threads(count, nanoseconds, body);
  } else if (count > 0) {
    body(std::int64_t{0}, count);
  }
}

}  // namespace xtape::detail
