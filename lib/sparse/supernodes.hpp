// Where the entries of a Cholesky factor U are, for A = U'U, in dense panels.
//
// Neighbouring rows of U that have nearly the same columns form a *supernode*, whose panel has them
// all. Its work is then matrix products, where a row at a time would go through an index at each
// term.
#pragma once

#include "sparse/compressed.hpp"

namespace xtape::detail {

struct Supernodes {
  /// `upper` is A's upper triangle by columns, with its whole diagonal.
  explicit Supernodes(const CompressedRows& upper);

  /// Rows [first, first + height) of U, each of `width` elements.
  struct Panel {
    std::int32_t first, height, width;
    std::int64_t columns;  // where their numbers start in `columns`; its own rows' come first
    std::int64_t values;   // where it starts in the factor
  };
  /// The columns [begin, end) of the panel `source` are rows of `target`.
  struct Overlap {
    std::int32_t target, source, begin, end;
  };

  Int32s order;  // A's rows and columns, as they are eliminated
  std::vector<Panel> panels;
  Int32s columns;
  std::vector<Overlap> overlaps;     // by target
  std::vector<std::int64_t> places;  // in the factor, of each entry of `upper`
  std::int64_t size = 0;             // of the factor
};

}  // namespace xtape::detail
