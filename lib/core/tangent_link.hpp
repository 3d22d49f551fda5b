// Forward mode keeps a tensor's tangents on the tensor, so that they are freed with it.
#pragma once

#include <cstdint>

#include "core/storage.hpp"

namespace xtape::detail {

struct TangentLink {
  std::uint64_t level;
  Tensor tangent;
  const char* missing_rule;  // if `tangent` is undefined, the op on the way that has no gradient
  TangentLink* next;
};

/// Adds a tangent to a tensor that no other thread can see yet.
void attach_tangent(const Tensor& x, std::uint64_t level, Tensor tangent, const char* missing_rule);

inline TangentLink* find_tangent(const Tensor& x, std::uint64_t level) {
  TangentLink* link = node(x).tangents;
  while (link != nullptr && link->level != level) link = link->next;
  return link;
}

}  // namespace xtape::detail
