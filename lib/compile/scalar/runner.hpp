// Takes a plan through its parts, tiles and steps.
#pragma once

#include <optional>

#include "compile/scalar/interpreter.hpp"
#include "compile/scalar/plan.hpp"

namespace xtape::detail::scalar {

/// A plan, with either machine code or an interpreter for its segments.
struct Runner {
  Plan plan;
  const std::byte* code = nullptr;  // where the segments' entries count from
  std::optional<Interpreter> interpreter;
  std::int64_t frame_bytes = 0;

  std::int64_t scratch_bytes() const;
  /// As `Executable::run`.
  int run(void* const* buffers, std::byte* scratch) const;
};

/// A segment as machine code. It takes the members of a Tile, and gives 0 or a check's code.
using SegmentCode = int (*)(void* const* pointers, std::byte* frame, std::int64_t rows,
                            std::int64_t columns);

}  // namespace xtape::detail::scalar
