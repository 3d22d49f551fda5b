// load_csv: sample the text, find its heading, choose the columns, and read the body.
#include <algorithm>

#include "io/csv/body.hpp"
#include "io/fault.hpp"
#include "io/file.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail::csv {
namespace {

void check_options(const char* function, const io::CsvOptions& options) {
  if (options.decimal && *options.decimal != '.' && *options.decimal != ',') {
    fail<ValueError>(function, "`decimal` must be '.' or ',', got ",
                     excerpt({&*options.decimal, 1}));
  }
  const char delimiter = options.delimiter.value_or(',');
  if (delimiter == '"' || delimiter == '\n' || delimiter == '\r') {
    fail<ValueError>(function, "`delimiter` cannot be a quote or a line end");
  }
  if (options.comment.find_first_of(" \t\r\n") != std::string::npos) {
    fail<ValueError>(function, "`comment` cannot hold spaces, got ", excerpt(options.comment));
  }
  const std::int64_t least =
      std::min({options.skip_lines, options.skip_after_header, options.skip_footer.value_or(0)});
  if (least < 0) fail<ValueError>(function, "cannot skip ", least, " lines");
}

struct Table {
  std::vector<Column> columns;
  Tensor matrix;
};

/// The chosen columns, less those that turn out to be padding.
Table read_table(const std::string& path, const io::CsvOptions& options) {
  const std::string bytes = read_text_file(path);
  const Heading heading = read_heading(sample_table(utf8_text(bytes), options), options);
  const std::vector<Column> chosen = choose_columns(heading, options.columns);
  Table table{{}, read_body(heading, chosen, options)};
  std::vector<std::int64_t> kept;
  for (std::size_t place = 0; place < chosen.size(); ++place) {
    if (chosen[place].may_be_padding && bool(reduce_all(is_nan(table.matrix(all, place)))))
      continue;
    table.columns.push_back(chosen[place]);
    kept.push_back(static_cast<std::int64_t>(place));
  }
  if (kept.size() < chosen.size()) table.matrix = gather(table.matrix, constant(kept), 1);
  return table;
}

}  // namespace
}  // namespace xtape::detail::csv

namespace xtape::io {
using namespace detail;

Tensor load_csv(const std::string& path, const CsvOptions& options) {
  constexpr const char* function = "load_csv";
  csv::check_options(function, options);
  return naming_file(function, path, [&] { return csv::read_table(path, options).matrix; });
}

TensorMap load_csv_columns(const std::string& path, const CsvOptions& options) {
  constexpr const char* function = "load_csv_columns";
  csv::check_options(function, options);
  return naming_file(function, path, [&] {
    const csv::Table table = csv::read_table(path, options);
    TensorMap columns;
    for (std::size_t place = 0; place < table.columns.size(); ++place) {
      const csv::Column& column = table.columns[place];
      if (column.name.empty()) {
        refuse("column ", column.position + 1,
               " has no name in a header; set `header` if the "
               "first row is one, or `columns`, or use load_csv");
      }
      if (!columns.emplace(column.name, contiguous(table.matrix(all, place))).second) {
        refuse("two columns are named ", excerpt(column.name), "; set `columns` to choose one");
      }
    }
    return columns;
  });
}

}  // namespace xtape::io
