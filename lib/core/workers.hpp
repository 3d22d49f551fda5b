// The threads that share large ops.
#pragma once

#include "core/span.hpp"

namespace xtape::detail {

inline constexpr int most_threads = 1024;

/// Calls `task(part)`, which must not throw, for each part below `parts`. Part i is offered to
/// worker i, whose cache may still hold that part of the last op, and the caller does part 0 and
/// any that no worker has taken by then. If another op has the workers, the caller does them all.
void run_parts(int parts, FunctionRef<void(int part)> task);

}  // namespace xtape::detail
