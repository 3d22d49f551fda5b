#include "io/csv/body.hpp"

#include <algorithm>
#include <limits>

#include "core/storage.hpp"
#include "io/csv/cells.hpp"
#include "io/fault.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail::csv {
namespace {

constexpr double no_value = std::numeric_limits<double>::quiet_NaN();

// A cell takes a byte at least, so only empty or short rows can come near this.
constexpr std::size_t most_values_a_byte = 16, values_always_allowed = 1 << 20;

bool labels_totals(const Cell& cell) {
  constexpr std::string_view labels[] = {"total", "totals",  "grand total", "sum",
                                         "mean",  "average", "summe",       "gesamt"};
  const std::string label = lower_case(cell.text.substr(0, cell.text.find(':')));
  return std::find(std::begin(labels), std::end(labels), label) != std::end(labels);
}

/// A phrase alone in its row, which a spreadsheet has padded to the table's width.
bool is_note(const Row& row) {
  const std::string_view text = row.cells[0].text;
  if (row.used() != 1 || (text[0] >= '0' && text[0] <= '9')) return false;
  return text.find(row.cells.size() > 2 ? " " : ": ") != std::string_view::npos;
}

/// Whether each value in the last row is the sum of those above it.
bool last_row_sums(const Tensor& table) {
  constexpr double rounding_in_print = 1e-3;
  const Tensor above = table(Slice{0, -1}), last = table[-1];
  const Tensor sums = where(is_nan(last), 0, reduce_sum(where(is_nan(above), 0, above), 0));
  const Tensor matches = is_nan(last) || abs(sums - last) <= rounding_in_print * abs(last);
  return bool(reduce_all(matches) && reduce_any(sums != 0));
}

class BodyReader {
 public:
  BodyReader(const Heading& heading, const std::vector<Column>& columns,
             const io::CsvOptions& options)
      : heading_(heading), columns_(columns), options_(options) {
    decimal_ = options.decimal ? *options.decimal : find_decimal_mark();
  }

  Tensor read() {
    RowReader reader = heading_.body;
    Row buffers[2];  // in turn, so that the last row of data outlasts the empty ones after it
    std::int64_t empty_line = 0;
    while (reader.next(buffers[rows_ % 2])) {
      const Row& row = buffers[rows_ % 2];
      if (is_empty(row) && options_.keep_empty_rows != true) {
        empty_line = rows_ > 0 ? row.line : 0;
        continue;
      }
      if (empty_line != 0 && heading_.width == 1 && !options_.keep_empty_rows) {
        refuse("line ", empty_line,
               ", column 1: an empty line in a single column is ambiguous: it "
               "may be a missing value or a gap; set `keep_empty_rows`");
      }
      if (rows_ == capacity_) grow(row, reader.rest().size());
      append(row);
    }
    if (rows_ == 0) refuse("it holds no row of numbers");
    Tensor table = contiguous_view(storage_, {rows_, columns_.size()});
    if (rows_ > 1 && options_.skip_footer != 0) check_not_footer(buffers[(rows_ - 1) % 2], table);
    return table;
  }

 private:
  /// Makes room for the rows to come, whose number the first hundred foretell.
  void grow(const Row& row, std::size_t bytes_left) {
    constexpr std::size_t foretelling_rows = 100;
    const std::size_t bytes = heading_.body.rest().size(), width = columns_.size();
    const std::size_t most_rows = (values_always_allowed + most_values_a_byte * bytes) / width;
    if (rows_ >= most_rows) {
      refuse("line ", row.line, ": the rows are so empty that they pass the limit of ",
             most_values_a_byte, " values for each byte");
    }
    const std::size_t expected = bytes_left / ((bytes - bytes_left) / (rows_ + 1));
    const std::size_t more = rows_ == 0 ? std::min(expected, foretelling_rows) : expected;
    capacity_ = std::min(most_rows, (rows_ + more) * 9 / 8 + 1);
    Tensor larger = allocate("load_csv", float64, {capacity_, width});
    std::copy_n(values_, rows_ * width, mutable_data<double>(larger));
    storage_ = std::move(larger);
    values_ = mutable_data<double>(storage_);
  }

  /// A lone `""` is how a single column spells an empty cell.
  bool is_empty(const Row& row) const {
    return row.used() == 0 && !(heading_.width == 1 && row.cells[0].is_quoted);
  }

  bool is_declared_missing(std::string_view text) const {
    return !options_.missing.empty() && std::find(options_.missing.begin(), options_.missing.end(),
                                                  text) != options_.missing.end();
  }

  [[noreturn]] static void refuse_cell(const Row& row, const Column& column,
                                       const std::string& cause) {
    refuse("line ", row.line, ", column ", column.position + 1,
           column.name.empty() ? "" : " (" + excerpt(column.name) + ")", ": ",
           excerpt(row.cells[column.position].text), cause);
  }

  /// The first number that can be read in only one way decides for the whole table.
  char find_decimal_mark() const {
    RowReader reader = heading_.body;
    const auto occurs = [&](char letter) {
      return reader.rest().find(letter) != std::string::npos;
    };
    const bool cells_have_commas = occurs(',') && (reader.delimiter() != ',' || occurs('"'));
    // Semicolons are the delimiter of the countries where "1.234" is over a thousand.
    const bool points_are_doubtful = reader.delimiter() == ';';
    if (!cells_have_commas && !(points_are_doubtful && occurs('.'))) return '.';

    Row row, doubtful_row;
    const Column* doubtful = nullptr;
    while (reader.next(row)) {
      for (const Column& column : columns_) {
        if (column.position >= row.cells.size()) continue;
        const std::string_view text = row.cells[column.position].text;
        const std::size_t mark = text.find_first_of(".,");
        if (mark == std::string_view::npos || is_declared_missing(text)) continue;
        const bool by_point = parse_number(text, '.').has_value();
        if (by_point != parse_number(text, ',').has_value()) return by_point ? '.' : ',';
        if (by_point && doubtful == nullptr && (text[mark] == ',' || points_are_doubtful)) {
          doubtful = &column;
          doubtful_row = row;
        }
      }
    }
    if (doubtful == nullptr) return '.';
    refuse_cell(doubtful_row, *doubtful,
                " is ambiguous: its mark may be decimal or group thousands; set `decimal`");
  }

  void check_shape(const Row& row) const {
    if (row.has_open_quote) {
      const auto open = std::find_if(row.cells.begin(), row.cells.end(), [](const Cell& cell) {
        return !cell.is_quoted && cell.text.substr(0, 1) == "\"";
      });
      refuse("line ", row.line, ", column ", open - row.cells.begin() + 1,
             ": a quote is never closed");
    }
    const std::size_t count = row.cells.size();
    if (count >= heading_.least_width && row.used() <= heading_.width) return;
    const bool is_short = count < heading_.least_width;
    refuse("line ", row.line, ", column ", (is_short ? count : heading_.width) + 1,
           ": the row is ragged: expected ", is_short ? heading_.least_width : heading_.width,
           " cells, got ", count, " in ", excerpt(row.source),
           "; a title needs `skip_lines`, a footer `skip_footer`, and decimal commas `decimal`");
  }

  void append(const Row& row) {
    if (row.has_open_quote || (row.cells.size() != heading_.width && row.used() > 0))
      check_shape(row);
    const bool takes_plain_numbers = decimal_ == '.' && options_.missing.empty();
    double* to = values_ + rows_ * columns_.size();
    for (const Column& column : columns_) {
      const Cell* cell = column.position < row.cells.size() ? &row.cells[column.position] : nullptr;
      *to++ = cell == nullptr                                ? no_value
              : cell->is_plain_number && takes_plain_numbers ? cell->value
                                                             : value_at(row, column);
    }
    ++rows_;
  }

  double value_at(const Row& row, const Column& column) const {
    const std::string_view cell = row.cells[column.position].text;
    if (is_declared_missing(cell)) return no_value;
    if (const std::optional<double> value = parse_number(cell, decimal_)) return *value;
    if (spells_missing(cell)) return no_value;
    if (is_number(cell)) {
      refuse_cell(row, column, text(" does not fit the table's decimal mark, '", decimal_, "'"));
    }
    refuse_cell(row, column,
                text(" is not a number that float64 holds; set `columns` to leave the column out, "
                     "`missing` to read the text as NaN, or ",
                     rows_ == 0 ? "`skip_after_header` to skip a row of units"
                                : "`skip_footer` to skip totals and notes"));
  }

  /// A footer would pass for data if its label is in a column that is not loaded, or is absent.
  /// What opens a row is its label. Further on, "average" may be a category, so the sums decide.
  void check_not_footer(const Row& row, const Tensor& table) const {
    const auto first = row.cells.begin(), last = row.cells.end();
    const auto label = std::find_if(first, last, labels_totals);
    const auto is_blank = [](const Cell& cell) { return cell.text.empty(); };
    if (is_note(row) || (label != last && std::all_of(first, label, is_blank)) ||
        ((label != last || is_blank(*first)) && rows_ > 2 && last_row_sums(table))) {
      refuse("line ", row.line, ": ", excerpt(row.source),
             " looks like totals or a note; set `skip_footer` to the lines to leave out, or to 0");
    }
  }

  const Heading& heading_;
  const std::vector<Column>& columns_;
  const io::CsvOptions& options_;
  char decimal_;
  Tensor storage_;
  double* values_ = nullptr;  // in `storage_`
  std::size_t rows_ = 0, capacity_ = 0;
};

}  // namespace

Tensor read_body(const Heading& heading, const std::vector<Column>& columns,
                 const io::CsvOptions& options) {
  return BodyReader(heading, columns, options).read();
}

}  // namespace xtape::detail::csv
