// The transpose that batching rules need, to bring the rows' axis to the front or take it away.
#pragma once

#include "xtape/array.hpp"

namespace xtape::detail {

/// `x` with axis `from` at `to`, and the others in their order. Both count from the front. It is
/// recordable.
inline Tensor with_axis_moved(const Tensor& x, int from, int to) {
  if (from == to) return x;
  Axes order;
  for (int axis = 0, next = 0; axis < x.rank(); ++axis) {
    if (next == from) ++next;
    order.push_back(axis == to ? from : next++);
  }
  return transpose(x, order);
}

}  // namespace xtape::detail
