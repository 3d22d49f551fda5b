// Reads the rows of data below a table's heading.
#pragma once

#include <vector>

#include "io/csv/columns.hpp"

namespace xtape::detail::csv {

/// The values of `columns`, as a contiguous matrix of at least one row.
Tensor read_body(const Heading& heading, const std::vector<Column>& columns,
                 const io::CsvOptions& options);

}  // namespace xtape::detail::csv
