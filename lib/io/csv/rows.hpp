// Splits a table's text into rows of cells.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace xtape::detail::csv {

/// The delimiter of a table of one column.
inline constexpr char no_delimiter = '\0';

struct Cell {
  std::string_view text;  // without its quotes or the spaces around it
  bool is_quoted = false;
  bool is_plain_number = false;  // a common case, whose reading also finds the cell's end
  double value = 0;              // if so, and the decimal mark is a point
};

struct Row {
  std::vector<Cell> cells;         // at least one
  std::int64_t line = 0;           // where it starts, counted from 1
  std::string_view source;         // all its text
  std::string_view comment_above;  // the comment on the line before, without its mark
  bool has_open_quote = false;

  /// The number of cells, less the empty ones at the end.
  std::size_t used() const {
    std::size_t count = cells.size();
    while (count > 0 && cells[count - 1].text.empty()) --count;
    return count;
  }
};

/// A position in a table's text. A copy reads on from the same place.
class RowReader {
 public:
  RowReader(std::string_view text, std::string_view comment_mark)
      : at_(text.data()), end_(text.data() + text.size()), comment_mark_(comment_mark) {}

  /// ' ' stands for any run of spaces and tabs.
  void set_delimiter(char delimiter);
  char delimiter() const { return delimiter_; }
  std::string_view rest() const { return {at_, static_cast<std::size_t>(end_ - at_)}; }

  /// Reads the next row that is no comment. It may be empty. False at the end.
  bool next(Row& row);

  /// Reads a line as it is.
  std::string_view take_line();

  /// Ends the text before its last `count` lines, empty ones and comments aside.
  void drop_last_lines(std::int64_t count);

 private:
  bool is_comment(std::string_view text) const;
  bool is_padding(char letter) const;
  bool ends_cell(const char* at) const;
  void skip_padding();
  void skip_line_end();
  bool take_plain_number(Cell& cell);
  Cell plain_cell();
  Cell quoted_cell(Row& row);

  const char* at_;
  const char* end_;
  std::string_view comment_mark_;
  std::int64_t line_ = 1;
  char delimiter_ = no_delimiter;
  bool delimiter_ends_numbers_ = true;
};

}  // namespace xtape::detail::csv
