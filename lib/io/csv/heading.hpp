// Tells a table's heading (titles, export details, names and units) from its data.
#pragma once

#include <string>
#include <vector>

#include "io/csv/sample.hpp"

namespace xtape::detail::csv {

/// What an unnamed first column under a header holds.
enum class Index : std::uint8_t {
  absent,   // there is no such column
  labels,   // row numbers or row names, as pandas and R write them
  doubtful  // other numbers, which may be an index or data
};

struct Heading {
  RowReader body;                  // reads the data
  std::size_t width;               // the most cells that a row may fill
  std::size_t least_width;         // the fewest that it may have; the rest are trailing separators
  std::vector<std::string> names;  // `width` of them, or none if there is no header
  Index index;
};

Heading read_heading(const Sample& sample, const io::CsvOptions& options);

}  // namespace xtape::detail::csv
