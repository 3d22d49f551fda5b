// What every gather and scatter comes down to: a list of rows in a table.
#pragma once

#include <cstdint>

#include "core/storage.hpp"

namespace xtape::detail {

/// Sees a tensor as a table of shape [batches, outer, extent, inner], and the picked rows as an
/// array of shape [batches, outer, count, inner]: row [b, o, i] is row [b, o, slots[b, i]] of the
/// table. A negative slot picks zeros, and drops what is scattered to it.
struct Picks {
  Tensor slots;  // contiguous int64, each less than `extent`
  Shape shape;   // of the picked rows, as the user sees them
  std::int64_t extent, inner;
  std::int64_t batches = 1, outer = 1;
};

/// The integers `indices` as slots. One that is not below `extent` is a ValueError, and so is a
/// negative one unless those are `dropped`.
Tensor checked_slots(const char* function, const Tensor& indices, std::int64_t extent,
                     bool dropped = false);

/// The slices of a tensor of `shape` whose leading coordinates are the rows of `indices`.
Picks picks_at_coordinates(const char* function, const Shape& shape, const Tensor& indices);

/// Mapped coordinates as those of the mapped tensor: each gains the number of its row in front. It
/// is written in ops.
Tensor with_row_coordinate(const Tensor& indices);

/// Reads the rows.
Tensor pick(const char* function, const Tensor& table, const Picks& picks);

/// Overwrites rows of the contiguous `table`, which no one else can see, in order.
void put(const Tensor& table, const Picks& picks, const Tensor& rows);

/// Adds to rows of such a table.
void add_at(const Tensor& table, const Picks& picks, const Tensor& rows);

/// A vector of slots that pick the same rows from the table seen as [batches * outer * extent,
/// inner].
Tensor flat_slots(const Picks& picks);

}  // namespace xtape::detail
