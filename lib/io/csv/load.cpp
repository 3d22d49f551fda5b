// load_csv: sample the text, find its heading, choose the columns, and read the body.
#include <algorithm>
#include <cmath>

#include "core/storage.hpp"
#include "io/csv/body.hpp"
#include "io/fault.hpp"
#include "io/file.hpp"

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

std::string_view table_text(std::string_view bytes) {
  if (starts_with(bytes, "PK\3\4") || starts_with(bytes, "\xD0\xCF\x11\xE0")) {
    refuse("it is a spreadsheet or a zip archive; save it as CSV");
  }
  if (starts_with(bytes, "\x1F\x8B")) refuse("it is compressed with gzip; unpack it first");
  const std::string_view text = utf8_text(bytes);
  if (text.find('\0') != std::string_view::npos) {
    refuse("it holds NUL bytes, so it is UTF-16 or not text; save it as UTF-8");
  }
  return text;
}

struct Table {
  std::vector<Column> columns;
  Tensor matrix;

  std::int64_t rows() const { return matrix.dim(0); }
  std::size_t size() const { return static_cast<std::size_t>(matrix.size()); }

  bool is_padding(std::size_t column) const {
    if (!columns[column].may_be_padding) return false;
    for (std::size_t at = column; at < size(); at += columns.size()) {
      if (!std::isnan(data_of<double>(matrix)[at])) return false;
    }
    return true;
  }

  /// The places in `columns` of those that are not padding.
  std::vector<std::size_t> kept() const {
    std::vector<std::size_t> places;
    for (std::size_t column = 0; column < columns.size(); ++column) {
      if (!is_padding(column)) places.push_back(column);
    }
    return places;
  }

  Tensor gather(const char* function, const std::vector<std::size_t>& places,
                const Shape& shape) const {
    Tensor result = allocate(function, float64, shape);
    auto* to = mutable_data<double>(result);
    for (std::size_t row = 0; row < size(); row += columns.size()) {
      for (const std::size_t place : places) *to++ = data_of<double>(matrix)[row + place];
    }
    return result;
  }
};

Table read_table(const std::string& path, const io::CsvOptions& options) {
  const std::string bytes = read_whole_file(path);
  const Heading heading = read_heading(sample_table(table_text(bytes), options), options);
  Table table{choose_columns(heading, options.columns), {}};
  table.matrix = read_body(heading, table.columns, options);
  return table;
}

}  // namespace
}  // namespace xtape::detail::csv

namespace xtape::io {
using namespace detail;

Tensor load_csv(const std::string& path, const CsvOptions& options) {
  constexpr const char* function = "load_csv";
  csv::check_options(function, options);
  return naming_file(function, path, [&] {
    const csv::Table table = csv::read_table(path, options);
    const std::vector<std::size_t> kept = table.kept();
    if (kept.size() == table.columns.size()) return table.matrix;
    return table.gather(function, kept, {table.rows(), kept.size()});
  });
}

TensorMap load_csv_columns(const std::string& path, const CsvOptions& options) {
  constexpr const char* function = "load_csv_columns";
  csv::check_options(function, options);
  return naming_file(function, path, [&] {
    const csv::Table table = csv::read_table(path, options);
    TensorMap columns;
    for (const std::size_t place : table.kept()) {
      const csv::Column& column = table.columns[place];
      if (column.name.empty()) {
        refuse("column ", column.position + 1,
               " has no name in a header; set `header` if the "
               "first row is one, or `columns`, or use load_csv");
      }
      if (!columns.emplace(column.name, table.gather(function, {place}, {table.rows()})).second) {
        refuse("two columns are named ", excerpt(column.name), "; set `columns` to choose one");
      }
    }
    return columns;
  });
}

}  // namespace xtape::io
