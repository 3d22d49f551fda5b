// Slices along one axis, for ops and rules whose bounds are known to be good. Tapes record them.
#pragma once

#include <cstdint>

#include "core/region.hpp"
#include "core/span.hpp"

namespace xtape::detail {

/// A view of `length` positions along `axis`, from `start`.
Tensor narrow(const Tensor& x, std::size_t axis, std::int64_t start, std::int64_t length);

/// A view of one position along `axis`, without that dimension.
Tensor at_position(const Tensor& x, std::size_t axis, std::int64_t position);

/// A view of the box of shape `lengths` whose first corner is `starts`.
Tensor crop(const Tensor& x, const Shape& starts, const Shape& lengths);

/// Where a basic index lies in the row-major order of `shape`.
Region region_at(const Shape& shape, Span<const Index> indices);

/// A view, or a copy of it if it is a small part of a tensor that `at` writes to. The next write
/// would otherwise have to copy all of that tensor, for as long as the view lives.
inline Tensor detached_if_small(Tensor view) {
  constexpr std::int64_t small_share = 8;
  const Node& owner = owner_of(view);
  if (owner.is_written_in_parts && node(view).size <= owner.size / small_share)
    return copy_of(view);
  return view;
}

}  // namespace xtape::detail
