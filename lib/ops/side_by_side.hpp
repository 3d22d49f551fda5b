// The batching of an op that treats each index along its last axis apart, as a solve does columns.
#pragma once

#include "dispatch/batch.hpp"
#include "xtape/array.hpp"

namespace xtape::detail {

/// Runs `op` once, on all the rows of a mapped input joined along their last axis, and parts its
/// result into rows again. Nothing that the rows share is repeated.
template <class Function>
Tensor side_by_side(const Batch& rows, std::size_t input, const Function& op) {
  const auto moved = [](const Tensor& x, int from, int to) {
    Axes order;
    for (int axis = 0, other = 0; axis < x.rank(); ++axis) {
      if (other == from) ++other;
      order.push_back(axis == to ? from : other++);
    }
    return transpose(x, order);
  };
  const auto all_but_last = [](const Shape& shape) { return subshape(shape, 0, shape.size() - 1); };
  const Shape& row = rows.row_shape(input);
  const Tensor wide = op(reshape(moved(rows[input], 0, rows.row_rank(input) - 1),
                                 joined(all_but_last(row), {rows.count() * row.back()})));
  const Shape parted = joined(all_but_last(wide.shape()), {rows.count(), row.back()});
  return moved(reshape(wide, parted), wide.rank() - 1, 0);
}

}  // namespace xtape::detail
