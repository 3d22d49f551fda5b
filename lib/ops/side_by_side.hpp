// The batching of an op that treats each index along its last axis apart, as a solve does columns.
#pragma once

#include "dispatch/batch.hpp"
#include "ops/moved_axis.hpp"
#include "xtape/array.hpp"

namespace xtape::detail {

/// Runs `op` once, on all the rows of a mapped input joined along their last axis, and parts its
/// result into rows again. Nothing that the rows share is repeated.
template <class Function>
Tensor side_by_side(const Batch& rows, std::size_t input, const Function& op) {
  const auto all_but_last = [](const Shape& shape) { return subshape(shape, 0, shape.size() - 1); };
  const Shape& row = rows.row_shape(input);
  const Tensor wide = op(reshape(with_axis_moved(rows[input], 0, rows.row_rank(input) - 1),
                                 joined(all_but_last(row), {rows.count() * row.back()})));
  const Shape parted = joined(all_but_last(wide.shape()), {rows.count(), row.back()});
  return with_axis_moved(reshape(wide, parted), wide.rank() - 1, 0);
}

}  // namespace xtape::detail
