// The first rows of a table, split by the delimiter that suits them best.
#pragma once

#include <vector>

#include "io/csv/rows.hpp"
#include "xtape/io.hpp"

namespace xtape::detail::csv {

enum class Kind : std::uint8_t { empty, missing, number, text };

/// A row that is not empty, with its cells sorted into kinds.
struct SampledRow : Row {
  RowReader after;   // reads on from the next row
  bool follows_gap;  // whether an empty row comes before it
  std::vector<Kind> kinds;

  std::size_t count(Kind kind) const;
  std::size_t filled() const { return kinds.size() - count(Kind::empty); }
};

struct Sample {
  RowReader start;
  std::vector<SampledRow> rows;
  std::size_t width;  // the number of cells in the rows that hold most of the numbers
};

/// Samples `text`, less the lines that the options skip.
Sample sample_table(std::string_view text, const io::CsvOptions& options);

}  // namespace xtape::detail::csv
