#include "io/csv/rows.hpp"

#include <algorithm>
#include <charconv>

#include "io/csv/cells.hpp"

namespace xtape::detail::csv {
namespace {

bool is_line_end(char letter) { return letter == '\n' || letter == '\r'; }

}  // namespace

void RowReader::set_delimiter(char delimiter) {
  delimiter_ = delimiter;
  delimiter_ends_numbers_ = delimiter == no_delimiter ||
                            std::string_view("\t;,| ").find(delimiter) != std::string_view::npos;
}

inline bool RowReader::take_plain_number(Cell& cell) {
  // Words like "nan" are left for `parse_number`, which takes fewer of them.
  const char* lead = at_ + (end_ - at_ > 1 && *at_ == '-');
  if (lead == end_ || *lead < '0' || *lead > '9' || !delimiter_ends_numbers_) return false;
  const auto [end, error] = std::from_chars(at_, end_, cell.value);
  if (error != std::errc() || !ends_cell(end)) return false;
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
