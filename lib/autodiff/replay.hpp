// What lets `recompute_grad` run a function a second time and get the first run's values.
#pragma once

#include <array>
#include <cstdint>

#include "core/span.hpp"

namespace xtape::detail {

/// Whether this thread is in such a second run, where assignments and logging do nothing.
bool is_replaying();

/// Whatever fixes the numbers of one random op: say a seed, a stream and a counter.
using RandomDraw = std::array<std::uint64_t, 3>;

/// Every random op gets its draw through this. It returns `advance_generator()`, except in a second
/// run, where it returns the first run's draw and leaves the generator alone.
RandomDraw replayable_draw(FunctionRef<RandomDraw()> advance_generator);

}  // namespace xtape::detail
