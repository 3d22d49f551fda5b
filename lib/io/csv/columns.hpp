// Which of a table's columns are loaded.
#pragma once

#include <string>
#include <vector>

#include "io/csv/heading.hpp"

namespace xtape::detail::csv {

struct Column {
  std::size_t position;
  std::string name;     // as the caller spelt it, or else the header; "" if it has none
  bool may_be_padding;  // left out if it turns out to be empty, as after trailing separators
};

/// Those that `wanted` lists or, if it is empty, all but an index.
std::vector<Column> choose_columns(const Heading& heading,
                                   const std::vector<io::CsvColumn>& wanted);

}  // namespace xtape::detail::csv
