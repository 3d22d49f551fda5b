// Reads the rows of data below a table's heading.
#pragma once

#include <vector>

#include "io/csv/columns.hpp"

namespace xtape::detail::csv {

/// The values of `columns`, a row after a row.
std::vector<double> read_body(const Heading& heading, const std::vector<Column>& columns,
                              const io::CsvOptions& options);

}  // namespace xtape::detail::csv
