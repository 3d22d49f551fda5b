// Where the entries of a sparse matrix are, as compressed rows.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "core/span.hpp"

namespace xtape::detail {

using Int32s = std::vector<std::int32_t>;

/// The most rows, columns or entries.
inline constexpr std::int64_t most_sparse = std::numeric_limits<std::int32_t>::max();

struct CompressedRows {
  std::int64_t width = 0;
  Int32s starts = {0};  // of each row in `columns`, and then the end of the last
  Int32s columns = {};  // ascending within a row

  std::int64_t height() const { return static_cast<std::int64_t>(starts.size()) - 1; }
  std::int64_t count() const { return static_cast<std::int64_t>(columns.size()); }
  Span<const std::int32_t> row(std::int64_t i) const {
    return {columns.data() + starts[i], static_cast<std::size_t>(starts[i + 1] - starts[i])};
  }

  /// Calls `f(entry, row, column)` for each entry in order.
  template <class F>
  void for_each(const F& f) const {
    for (std::int32_t i = 0, at = 0, last = static_cast<std::int32_t>(height()); i < last; ++i) {
      for (const std::int32_t end = starts[i + 1]; at < end; ++at) f(at, i, columns[at]);
    }
  }

  /// Ends a row whose columns have been appended. Too many are a ShapeError from `function`.
  void end_row(const char* function);

  bool operator==(const CompressedRows& other) const {
    return width == other.width && starts == other.starts && columns == other.columns;
  }
};

/// Compressed rows, and the entry there that each of some given entries became.
struct Placed {
  CompressedRows rows;
  Int32s places;
};

/// Sorts entries that are in range, and merges those that repeat.
Placed compress(std::int64_t height, std::int64_t width, const Int32s& rows, const Int32s& columns);

/// Rows for columns.
Placed transposed(const CompressedRows& a);

/// The entries that either has. They have one shape.
CompressedRows sum_of(const char* function, const CompressedRows& a, const CompressedRows& b);

/// Where each entry of `part` is in `whole`, which has them all.
Int32s places_in(const CompressedRows& whole, const CompressedRows& part);

/// The entries of the product.
CompressedRows product_of(const char* function, const CompressedRows& a, const CompressedRows& b);

}  // namespace xtape::detail
