// Objects that keep their state behind a pointer, which a move takes away.
#pragma once

#include "core/check.hpp"

namespace xtape::detail {

[[noreturn]] inline void fail_moved_from(const char* function, const char* type) {
  fail<ValueError>(function, "this ", type, " was moved from");
}

/// What the `pointer` of a `type` leads to, or a ValueError.
template <class Pointer>
auto& held(const char* function, const Pointer& pointer, const char* type) {
  if (!pointer) fail_moved_from(function, type);
  return *pointer;
}

}  // namespace xtape::detail
