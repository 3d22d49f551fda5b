// How few sweeps give every entry of a sparse Jacobian.
//
// One forward sweep gives the sum of the columns of a colour, which share no row, and one reverse
// sweep that of some rows which share no column. A dense row would need a colour for each column,
// so a few such rows go in reverse and the rest forward; or a few dense columns go the other way.
#pragma once

#include "sparse/compressed.hpp"

namespace xtape::detail {

struct Colouring {
  /// The colour of each column, or row, or -1 if no sweep in this direction needs it.
  struct Direction {
    Int32s colours;
    std::int32_t count = 0;
  };
  Direction forward, reverse;

  /// For each entry, the sweep that gives it. The forward ones are counted first.
  Int32s sweeps;
};

Colouring colour(const CompressedRows& pattern, bool may_go_forward);

}  // namespace xtape::detail
