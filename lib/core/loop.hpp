// The loop planner: merges the dimensions of strided arrays, and walks them in 2-D tiles.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/span.hpp"
#include "core/storage.hpp"

namespace xtape::detail {

class Loop {
 public:
  static constexpr std::size_t most_arrays = 5;

  /// A rectangle in the last two dimensions, and where it starts in each array, in elements.
  struct Tile {
    std::int64_t rows, columns;
    std::int64_t offsets[most_arrays];
  };

  /// Drops dimensions of length 1 and merges neighbours where every array allows it, then adds
  /// leading ones until there are two. The shape is not empty.
  Loop(const Shape& shape, Span<const Strides> arrays);

  std::int64_t rows() const { return dims_[1].length; }
  std::int64_t columns() const { return dims_[0].length; }
  std::int64_t row_stride(std::size_t array) const { return dims_[1].strides[array]; }
  std::int64_t column_stride(std::size_t array) const { return dims_[0].strides[array]; }

  /// Makes the rows the outer dimension, if any, along which `array` is contiguous.
  void take_rows_along_contiguous(std::size_t array);

  /// How many tiles of at most this size cover the arrays.
  std::int64_t count_tiles(std::int64_t tile_rows, std::int64_t tile_columns) const;

  /// Visits tiles [begin, end) of those.
  void visit_tiles(std::int64_t tile_rows, std::int64_t tile_columns, std::int64_t begin,
                   std::int64_t end, FunctionRef<void(const Tile&)> visit) const;

 private:
  struct Dimension {
    std::int64_t length;
    std::int64_t strides[most_arrays];
  };

  std::size_t rank_ = 0;
  Dimension dims_[Shape::max_rank];  // the innermost first
};

/// One side of a 2-D copy. Strides are in elements.
template <class Byte>
struct Plane {
  Byte* data;
  std::int64_t row_stride, column_stride;
};

void copy_plane(Plane<char> to, Plane<const char> from, std::int64_t rows, std::int64_t columns,
                std::size_t element_size);

}  // namespace xtape::detail
