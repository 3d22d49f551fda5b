#include "io/csv/rows.hpp"

#include <algorithm>
#include <charconv>

#include "io/csv/cells.hpp"

namespace xtape::detail::csv {
namespace {

bool is_line_end(char letter) { return letter == '\n' || letter == '\r'; }

/// Reads a number that opens with a digit, and gives its end, or null.
const char* read_magnitude(const char* first, const char* last, double& value) {
  // Up to 15 digits and their power of ten are exact, so one division rounds correctly. Read as two
  // integers, they are much faster than as a double.
  static constexpr std::int64_t powers[] = {1,       10,        100,        1'000,      10'000,
                                            100'000, 1'000'000, 10'000'000, 100'000'000};
  constexpr std::ptrdiff_t longest = 15, longest_fraction = std::size(powers) - 1;
  std::uint64_t whole = 0, fraction = 0;
  const char* point = std::from_chars(first, last, whole).ptr;
  if (point == first) return nullptr;
  const char* end = point;
  std::ptrdiff_t places = 0;
  if (point != last && *point == '.') {
    end = std::from_chars(point + 1, point + std::min(last - point, longest_fraction + 2), fraction)
              .ptr;
    places = end - point - 1;
  }
  if (end - first <= longest && places <= longest_fraction &&
      (end == last || (*end != 'e' && *end != 'E'))) {
    const auto digits =
        static_cast<std::int64_t>(whole) * powers[places] + static_cast<std::int64_t>(fraction);
    value = static_cast<double>(digits) / static_cast<double>(powers[places]);
    return end;
  }
  const auto [long_end, error] = std::from_chars(first, last, value);
  return error == std::errc() ? long_end : nullptr;
}

}  // namespace

void RowReader::set_delimiter(char delimiter) {
  delimiter_ = delimiter;
  delimiter_ends_numbers_ = delimiter == no_delimiter ||
                            std::string_view("\t;,| ").find(delimiter) != std::string_view::npos;
}

inline bool RowReader::take_plain_number(Cell& cell) {
  const bool is_negative = at_ != end_ && *at_ == '-';
  const char* end =
      delimiter_ends_numbers_ ? read_magnitude(at_ + is_negative, end_, cell.value) : nullptr;
  if (end == nullptr || !ends_cell(end)) return false;
  cell.value *= 1 - 2 * is_negative;
  cell.text = {at_, static_cast<std::size_t>(end - at_)};
  cell.is_plain_number = true;
  at_ = end;
  return true;
}

bool RowReader::next(Row& row) {
  row.comment_above = {};
  while (at_ != end_ && is_comment(rest())) {
    row.comment_above = trimmed(take_line()).substr(comment_mark_.size());
  }
  if (at_ == end_) return false;
  const char* start = at_;
  row.cells.clear();
  row.line = line_;
  row.has_open_quote = false;
  while (true) {
    skip_padding();
    Cell& cell = row.cells.emplace_back();
    if (!take_plain_number(cell))
      cell = at_ != end_ && *at_ == '"' ? quoted_cell(row) : plain_cell();
    if (delimiter_ == ' ') skip_padding();
    if (at_ == end_ || is_line_end(*at_)) break;
    if (delimiter_ != ' ') ++at_;
  }
  row.source = {start, static_cast<std::size_t>(at_ - start)};
  skip_line_end();
  return true;
}

std::string_view RowReader::take_line() {
  const char* start = at_;
  at_ = std::find_if(at_, end_, is_line_end);
  const std::string_view line(start, static_cast<std::size_t>(at_ - start));
  skip_line_end();
  return line;
}

void RowReader::drop_last_lines(std::int64_t count) {
  while (count > 0 && end_ != at_) {
    while (end_ != at_ && is_line_end(end_[-1])) --end_;
    const char* line_end = end_;
    while (end_ != at_ && !is_line_end(end_[-1])) --end_;
    const std::string_view line(end_, static_cast<std::size_t>(line_end - end_));
    if (line.find_first_not_of(" \t,;|\"") != std::string_view::npos && !is_comment(line)) --count;
  }
}

inline bool RowReader::is_comment(std::string_view text) const {
  if (comment_mark_.empty()) return false;
  while (!text.empty() && is_padding(text[0])) text.remove_prefix(1);
  if (text.empty() || text[0] != comment_mark_[0]) return false;
  return text.substr(0, comment_mark_.size()) == comment_mark_ &&
         !opens_with_spreadsheet_error(text);
}

bool RowReader::is_padding(char letter) const {
  return letter == ' ' || (letter == '\t' && delimiter_ != '\t');
}

inline bool RowReader::ends_cell(const char* at) const {
  return at == end_ || *at == delimiter_ || is_line_end(*at) || (*at == '\t' && delimiter_ == ' ');
}

void RowReader::skip_padding() {
  while (at_ != end_ && is_padding(*at_)) ++at_;
}

void RowReader::skip_line_end() {
  if (at_ == end_) return;
  // Text-mode writing turns Python's "\r\n" into "\r\r\n" on Windows.
  at_ += *at_ == '\n'                      ? 1
         : rest().substr(0, 2) == "\r\n"   ? 2
         : rest().substr(0, 3) == "\r\r\n" ? 3
                                           : 1;
  ++line_;
}

Cell RowReader::plain_cell() {
  const char* start = at_;
  const char* end = start;
  while (!ends_cell(end)) ++end;
  at_ = end;
  while (end != start && is_padding(end[-1])) --end;
  return {{start, static_cast<std::size_t>(end - start)}, false};
}

Cell RowReader::quoted_cell(Row& row) {
  const char* open = at_;
  const char* close = std::find(open + 1, end_, '"');
  while (end_ - close > 1 && close[1] == '"') close = std::find(close + 2, end_, '"');
  std::int64_t line_ends = 0;
  for (const char* at = open; at != close; ++at) {
    if (is_line_end(*at) && !(*at == '\n' && at[-1] == '\r')) ++line_ends;
  }
  if (close != end_) {
    at_ = close + 1;
    if (delimiter_ != ' ') skip_padding();
    if (ends_cell(at_)) {
      line_ += line_ends;
      return {trimmed({open + 1, static_cast<std::size_t>(close - open - 1)}), true};
    }
  }
  // The quote is only the first letter of some text, which must not swallow the rows below.
  if (close == end_ || line_ends > 0) row.has_open_quote = true;
  at_ = open;
  return plain_cell();
}

}  // namespace xtape::detail::csv
