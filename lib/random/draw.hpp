// How a random op gets its numbers.
#pragma once

#include <cstdint>

#include "core/span.hpp"
#include "kernels/random.hpp"
#include "xtape/random.hpp"

namespace xtape::detail {

random::Generator& default_generator();

/// Sets aside blocks for `count` values of `bytes` random bytes each, and says where they start.
kernels::RandomSource draw(random::Generator& generator, std::int64_t count, std::int64_t bytes);

/// Calls `body(first, length, source)` on ranges that cover such values, in parallel if that pays.
/// Each range starts a block, which `source` names.
void for_random_ranges(
    kernels::RandomSource source, std::int64_t count, std::int64_t bytes,
    FunctionRef<void(std::int64_t first, std::int64_t length, kernels::RandomSource)> body);

}  // namespace xtape::detail
