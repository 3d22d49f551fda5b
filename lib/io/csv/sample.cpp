#include "io/csv/sample.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "io/csv/cells.hpp"

namespace xtape::detail::csv {
namespace {

// Enough to get past any heading. Very wide rows stop the sample sooner.
constexpr std::size_t most_rows = 200, fewest_rows = 16, most_cells = 20'000;

Kind kind_of(std::string_view text, const io::CsvOptions& options) {
  if (text.empty()) return Kind::empty;
  if (spells_missing(text) || opens_with_spreadsheet_error(text) ||
      std::find(options.missing.begin(), options.missing.end(), text) != options.missing.end()) {
    return Kind::missing;
  }
  return is_number(text) ? Kind::number : Kind::text;
}

std::size_t commonest_width(const std::vector<SampledRow>& rows) {
  std::map<std::size_t, std::size_t> numbers;
  for (const SampledRow& row : rows) numbers[row.cells.size()] += row.count(Kind::number);
  std::size_t width = rows.empty() ? 0 : rows.back().cells.size(), most = 0;
  for (const SampledRow& row : rows) {
    if (numbers[row.cells.size()] <= most) continue;
    width = row.cells.size();
    most = numbers[width];
  }
  return width;
}

Sample sample_with(char delimiter, RowReader reader, const io::CsvOptions& options) {
  reader.set_delimiter(delimiter);
  Sample sample{reader, {}, 0};
  std::size_t cells = 0;
  bool follows_gap = false;
  for (Row row;
       sample.rows.size() < (cells > most_cells ? fewest_rows : most_rows) && reader.next(row);) {
    if (row.used() > 0) {
      std::vector<Kind> kinds;
      kinds.reserve(row.cells.size());
      for (const Cell& cell : row.cells) kinds.push_back(kind_of(cell.text, options));
      sample.rows.push_back({row, reader, follows_gap, std::move(kinds)});
      cells += row.cells.size();
    }
    follows_gap = row.used() == 0;
  }
  sample.width = commonest_width(sample.rows);
  return sample;
}

/// How well a delimiter suits a table. Each member counts only where those before it tie.
struct Fit {
  bool splits_numbers = false;
  bool finds_header = false;  // a row of words, above a row of numbers that is as wide
  std::size_t digits = 0;     // in the cells that are numbers
  bool splits_anything = false;

  bool beats(const Fit& other) const {
    return std::tie(splits_numbers, finds_header, digits, splits_anything) >
           std::tie(other.splits_numbers, other.finds_header, other.digits, other.splits_anything);
  }
};

std::size_t digits_in_numbers(const SampledRow& row) {
  std::size_t digits = 0;
  for (std::size_t column = 0; column < row.cells.size(); ++column) {
    if (row.kinds[column] != Kind::number) continue;
    for (const char letter : row.cells[column].text) digits += letter >= '0' && letter <= '9';
  }
  return digits;
}

Fit fit_of(const Sample& sample) {
  // Any title has spaces in it, so only what they do to the numbers speaks for them.
  const bool by_spaces = sample.start.delimiter() == ' ';
  Fit fit;
  if (by_spaces && sample.width < 2) return fit;
  std::size_t words_above = 0;
  for (const SampledRow& row : sample.rows) {
    const bool has_numbers = row.count(Kind::number) > 0, is_split = row.cells.size() > 1;
    if (is_split && !by_spaces) fit.splits_anything = true;
    if (is_split && has_numbers) {
      fit.splits_numbers = true;
      if (!by_spaces && words_above == row.cells.size()) fit.finds_header = true;
      if (row.cells.size() == sample.width) fit.digits += digits_in_numbers(row);
    }
    words_above = has_numbers ? 0 : row.cells.size();
  }
  return fit;
}

/// Reads Excel's "sep=;" line, if it comes next.
std::optional<char> take_declared_delimiter(RowReader& reader) {
  RowReader after = reader;
  std::string_view line = after.take_line();
  if (line.size() == 7 && line.front() == '"' && line.back() == '"') line = line.substr(1, 5);
  if (line.size() < 5 || lower_case(line.substr(0, 4)) != "sep=" || line[4] == '"' ||
      line.find_first_not_of(line[4], 4) != std::string_view::npos) {
    return none;
  }
  reader = after;
  return line[4];
}

}  // namespace

std::size_t SampledRow::count(Kind kind) const {
  return static_cast<std::size_t>(std::count(kinds.begin(), kinds.end(), kind));
}

Sample sample_table(std::string_view text, const io::CsvOptions& options) {
  RowReader reader(text, options.comment);
  for (std::int64_t line = 0; line < options.skip_lines && !reader.rest().empty(); ++line) {
    reader.take_line();
  }
  reader.drop_last_lines(options.skip_footer.value_or(0));
  const std::optional<char> declared = take_declared_delimiter(reader);
  if (options.delimiter || declared) {
    return sample_with(options.delimiter ? *options.delimiter : *declared, reader, options);
  }

  Sample best = sample_with(no_delimiter, reader, options);
  const std::string_view seen = reader.rest().substr(
      0, best.rows.empty() ? 0 : reader.rest().size() - best.rows.back().after.rest().size());
  const auto occurs = [&](std::string_view any) { return seen.find_first_of(any) != seen.npos; };
  Fit best_fit;
  for (const char delimiter : {'\t', ';', ',', '|', ' '}) {
    if (!occurs(delimiter == ' ' ? " \t" : std::string_view(&delimiter, 1))) continue;
    if (delimiter == options.decimal && !occurs("\"")) continue;
    Sample sample = sample_with(delimiter, reader, options);
    const Fit fit = fit_of(sample);
    if (!fit.beats(best_fit)) continue;
    best = std::move(sample);
    best_fit = fit;
  }
  return best;
}

}  // namespace xtape::detail::csv
