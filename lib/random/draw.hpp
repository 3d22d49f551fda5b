// How a random op gets its numbers: from a key, which is an input like any other.
//
// A key is an int64 tensor [seed, stream, first block], so the op is a pure function that a program
// can run again on other keys. Under `vmap` a key has leading axes, with a row for each of the
// result's.
#pragma once

#include <cstdint>

#include "core/span.hpp"
#include "kernels/random.hpp"
#include "xtape/random.hpp"

namespace xtape::detail {

random::Generator& default_generator();

/// How many blocks `count` values of `bytes` random bytes each take.
std::uint64_t blocks_for(std::int64_t count, std::int64_t bytes);

/// Sets blocks aside, and gives the key of the first.
Tensor draw_key(random::Generator& generator, std::uint64_t blocks);

/// The keys that lie `first`, `first + 1`... times `blocks` after `key`. It is written in ops.
Tensor later_keys(const Tensor& key, std::uint64_t blocks, std::int64_t first, std::int64_t count);

/// Calls `body(row, source)` for each of the keys.
void for_each_key(const Tensor& keys,
                  FunctionRef<void(std::int64_t row, kernels::RandomSource)> body);

/// Calls `body(first, length, source)` on ranges that cover `count` values of `bytes` for each key,
/// one key's after another's, in parallel if that pays. Each range starts a block, which `source`
/// names.
void for_random_ranges(
    const Tensor& keys, std::int64_t count, std::int64_t bytes,
    FunctionRef<void(std::int64_t first, std::int64_t length, kernels::RandomSource)> body);

}  // namespace xtape::detail
