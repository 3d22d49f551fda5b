// A row is left out only where it cannot be data. One that might be is handed on as data, so that
// its text is reported, or else refused here with the option that settles it.
#include "io/csv/heading.hpp"

#include <algorithm>
#include <cmath>

#include "io/csv/cells.hpp"
#include "io/fault.hpp"

namespace xtape::detail::csv {
namespace {

std::string unescaped_name(const Cell& cell) {
  const std::string_view text = trimmed(cell.text);
  std::string name;
  for (std::size_t at = 0; at < text.size(); ++at) {
    name += text[at];
    if (cell.is_quoted && text[at] == '"') ++at;
  }
  return name;
}

double value_of(const Cell& cell) {
  return parse_number(cell.text, '.').value_or(parse_number(cell.text, ',').value_or(NAN));
}

bool is_year(std::string_view text) {
  return text.size() == 4 && text >= "1800" && text <= "2200" &&
         text.find_first_not_of("0123456789") == std::string_view::npos;
}

/// Whether the row's numbers are 0, 1, 2 and so on.
bool counts_columns(const SampledRow& row) {
  std::size_t count = 0;
  for (std::size_t column = 0; column < row.cells.size(); ++column) {
    if (row.kinds[column] == Kind::number && row.cells[column].text != text(count++)) return false;
  }
  return count > 0;
}

/// Units in brackets, or a rule of dashes.
bool is_decoration(const SampledRow& row) {
  const auto decorates = [](const Cell& cell) {
    const std::string_view text = cell.text;
    const bool is_bracketed = text.size() > 1 && ((text.front() == '(' && text.back() == ')') ||
                                                  (text.front() == '[' && text.back() == ']'));
    return (is_bracketed && !is_number(text.substr(1, text.size() - 2))) ||
           (text.size() != 1 && text.find_first_not_of("-=:") == std::string_view::npos);
  };
  return std::all_of(row.cells.begin(), row.cells.end(), decorates);
}

class Survey {
 public:
  Survey(const Sample& sample, const io::CsvOptions& options)
      : sample_(sample), rows_(sample.rows), options_(options), columns_(sample.width) {
    for (const SampledRow& row : rows_) tally(row);
    if (used_ > 0) return;
    columns_.assign(sample.width, {1, 0, 0, 0, true});  // with none in sight, any may hold numbers
    used_ = sample.width;
  }

  Heading heading() const {
    const std::size_t first = first_with_values();
    const std::optional<std::size_t> header = find_header(first);
    if (!header) return without_header(first);

    const SampledRow& row = rows_[*header];
    std::size_t next = *header + 1;
    RowReader body = row.after;
    if (options_.skip_after_header > 0) {
      next += std::min(static_cast<std::size_t>(options_.skip_after_header), rows_.size() - next);
      body = rows_[next - 1].after;
    }
    for (; next < rows_.size() && is_decoration(rows_[next]); ++next) body = rows_[next].after;

    Heading result{body, sample_.width, used_, {}, Index::absent};
    if (names_all_but_labels(row, first)) result.names.emplace_back();
    for (std::size_t column = 0, used = row.used(); column < used; ++column) {
      result.names.push_back(unescaped_name(row.cells[column]));
    }
    result.least_width = std::max(used_, result.names.size());
    result.width = std::max(sample_.width, result.names.size());
    result.names.resize(result.width);
    if (result.names[0].empty() && columns_[0].is_filled) {
      result.index = !is_numeric(0) || counts_rows(next) ? Index::labels : Index::doubtful;
    }
    return result;
  }

 private:
  struct Column {
    std::size_t numbers = 0, texts = 0, years = 0, fractions = 0;
    bool is_filled = false;
  };

  bool has_full_width(const Row& row) const { return row.cells.size() == sample_.width; }

  void tally(const SampledRow& row) {
    if (!has_full_width(row) || row.count(Kind::number) == 0) return;
    used_ = std::max(used_, row.used());
    for (std::size_t column = 0; column < sample_.width; ++column) {
      Column& seen = columns_[column];
      seen.texts += row.kinds[column] == Kind::text;
      seen.is_filled |= row.kinds[column] != Kind::empty;
      if (row.kinds[column] != Kind::number) continue;
      ++seen.numbers;
      seen.years += is_year(row.cells[column].text);
      seen.fractions += row.cells[column].text.find_first_of(".,") != std::string_view::npos;
    }
  }

  bool is_numeric(std::size_t column) const {
    return column < columns_.size() && columns_[column].numbers > 0 &&
           columns_[column].numbers >= columns_[column].texts;
  }

  /// The first cell that has text where the rows below have numbers, or null.
  const Cell* misplaced_text(const SampledRow& row) const {
    for (std::size_t column = 0; column < row.cells.size(); ++column) {
      if (row.kinds[column] == Kind::text && is_numeric(column)) return &row.cells[column];
    }
    return nullptr;
  }

  /// Whether the row has text and no values. "name,NA" in a table with labels has a value.
  bool is_words(const SampledRow& row) const {
    return row.count(Kind::number) == 0 && row.count(Kind::text) > 0 &&
           (row.count(Kind::missing) == 0 || misplaced_text(row) != nullptr);
  }

  /// Whether the row has a word for every column of data, but perhaps the first.
  bool names_all(const SampledRow& row) const {
    if (!is_words(row) || row.cells.size() < used_ || row.used() > sample_.width) return false;
    for (std::size_t column = 1; column < used_; ++column) {
      if (columns_[column].is_filled && row.kinds[column] == Kind::empty) return false;
    }
    return true;
  }

  /// R's header, which has no cell above the row names.
  bool names_all_but_labels(const SampledRow& row, std::size_t first) const {
    if (!is_words(row) || row.cells.size() + 1 != used_ || first == rows_.size()) return false;
    const std::vector<Cell>& cells = rows_[first].cells;
    return !is_numeric(0) || (cells.front().is_quoted && !cells.back().is_quoted);
  }

  /// Whether the first column counts up from 0 or 1, from that row on.
  bool counts_rows(std::size_t first) const {
    if (first >= rows_.size()) return false;
    double expected = value_of(rows_[first].cells[0]) == 0 ? 0 : 1;
    for (std::size_t at = first; at < rows_.size(); ++at) {
      if (value_of(rows_[at].cells[0]) != expected++) return false;
    }
    return true;
  }

  /// The first row that is neither words nor, above a header, a detail like "Rate,100".
  std::size_t first_with_values() const {
    std::optional<std::size_t> detail;  // the first that no header has yet followed
    bool is_set_apart = true;
    for (std::size_t at = 0; at < rows_.size(); ++at) {
      const SampledRow& row = rows_[at];
      if (row.follows_gap) is_set_apart = true;
      if (names_all(row) && is_set_apart) detail.reset();
      if (is_words(row)) continue;
      const bool is_misfit = row.filled() != used_;
      if (row.kinds[0] != Kind::text || (!is_misfit && !is_numeric(0))) return detail.value_or(at);
      if (!detail) detail = at;
      is_set_apart = is_misfit;
    }
    return detail.value_or(rows_.size());
  }

  std::optional<std::size_t> find_header(std::size_t first) const {
    if (options_.header == false) return none;
    // Of several candidates, the first after the last gap: any below it may be spoilt data.
    std::optional<std::size_t> header;
    bool is_settled = false;
    for (std::size_t at = 0; at < first; ++at) {
      if (rows_[at].follows_gap || !is_words(rows_[at])) is_settled = false;
      if (is_settled || !names_all(rows_[at])) continue;
      header = at;
      is_settled = true;
    }
    if (header) return header;
    if (first > 0 && (names_all_but_labels(rows_[first - 1], first) ||
                      (rows_[first - 1].filled() > 1 && has_full_width(rows_[first - 1])))) {
      return first - 1;
    }
    if (first == rows_.size()) return none;
    const SampledRow& row = rows_[first];
    const bool picks_names = std::any_of(options_.columns.begin(), options_.columns.end(),
                                         [](const auto& column) { return column.index() == 1; });
    const bool is_pandas_default =  // ",0,1,2" above rows that are numbered
        row.kinds[0] == Kind::empty && counts_columns(row) && counts_rows(first + 1);
    const bool is_header =
        options_.header == true || is_pandas_default || (picks_names && comment_names(row).empty());
    return is_header ? std::optional(first) : none;
  }

  /// Whether the row is unlike its columns in the way that names are: years above other numbers,
  /// or "0,1,2" above fractions. A single year may be chance, so it needs fractions below it too.
  bool may_be_numeric_names(const SampledRow& row) const {
    if (row.filled() < 2) return false;
    bool has_odd_years = true, tops_fractions = true;
    for (std::size_t column = 0; column < std::min(row.cells.size(), sample_.width); ++column) {
      if (row.kinds[column] != Kind::number) continue;
      const Column& seen = columns_[column];  // this row included
      has_odd_years &= is_year(row.cells[column].text) && 2 * seen.years <= seen.numbers;
      tops_fractions &= 2 * seen.fractions >= seen.numbers;
    }
    const std::size_t numbers = row.count(Kind::number);
    if (numbers < 2) return numbers == 1 && has_odd_years && tops_fractions;
    return has_odd_years || (counts_columns(row) && tops_fractions);
  }

  /// The names in a comment just above the data, where `numpy.savetxt` puts them.
  std::vector<std::string> comment_names(const SampledRow& first) const {
    RowReader reader(first.comment_above, "");
    reader.set_delimiter(sample_.start.delimiter());
    std::vector<std::string> names;
    Row row;
    if (!reader.next(row) || row.used() != used_) return names;
    for (const Cell& cell : row.cells) {
      if (is_number(cell.text)) return {};
      names.push_back(unescaped_name(cell));
    }
    names.resize(sample_.width);
    return names;
  }

  Heading without_header(std::size_t first) const {
    // Told that there is no header, a row of words for every column is spoilt data.
    for (std::size_t at = first; at > 0 && names_all(rows_[at - 1]); --at) first = at - 1;
    if (first == rows_.size()) refuse("it holds no row of numbers");
    if (!options_.header) check_is_not_header(first);
    if (!options_.delimiter) check_is_not_one_column(first);
    if (first > 0 && !rows_[first].follows_gap) check_is_title(rows_[first - 1], first);
    return {first == 0 ? sample_.start : rows_[first - 1].after, sample_.width, used_,
            comment_names(rows_[first]), Index::absent};
  }

  void check_is_not_header(std::size_t first) const {
    const SampledRow& row = rows_[first];
    if (const Cell* cell = misplaced_text(row)) {
      refuse("line ", row.line, ", column ", cell - row.cells.data() + 1, ": ", excerpt(cell->text),
             " is not a number; if the line names the columns set `header`, and if it is a title "
             "set `skip_lines`");
    }
    if (may_be_numeric_names(row)) {
      refuse("line ", row.line, ": ", excerpt(row.source),
             " is ambiguous: it may be data or the columns' names; set `header`");
    }
  }

  /// "1,5" is two cells, unless one name stands above it or a cell like "05" betrays a fraction.
  void check_is_not_one_column(std::size_t first) const {
    if (sample_.width < 2) return;
    bool is_suspect = first > 0 && !rows_[first].follows_gap && rows_[first - 1].cells.size() == 1;
    for (std::size_t at = first; at < rows_.size(); ++at) {
      if (!is_number(rows_[at].source)) return;
      const std::string_view last = rows_[at].cells.back().text;
      if (last.size() > 1 && last[0] == '0' && last[1] != '.') is_suspect = true;
    }
    if (!is_suspect) return;
    refuse("line ", rows_[first].line, ", column 1: ", excerpt(rows_[first].source),
           " is ambiguous: it may be one number or several; set `delimiter` to '",
           sample_.start.delimiter(), "' for several, or to ';' for one");
  }

  /// Words that touch the data, but do not fit its columns, may be the header of ragged rows.
  void check_is_title(const SampledRow& row, std::size_t first) const {
    const bool may_be_header = sample_.start.delimiter() == ' '
                                   ? row.filled() + 1 == used_ && counts_rows(first)
                                   : row.filled() > 1;
    if (!may_be_header) return;
    refuse("line ", rows_[first].line, ", column ", std::min(row.used(), used_) + 1,
           ": the row is ragged: it has ", rows_[first].cells.size(), " cells, and line ", row.line,
           " has ", row.cells.size(), "; if that line is a title, set `skip_lines`");
  }

  const Sample& sample_;
  const std::vector<SampledRow>& rows_;
  const io::CsvOptions& options_;
  std::vector<Column> columns_;
  std::size_t used_ = 0;  // the width, less columns at the end that hold no data
};

}  // namespace

Heading read_heading(const Sample& sample, const io::CsvOptions& options) {
  if (sample.rows.empty()) refuse("it holds no row of numbers");
  return Survey(sample, options).heading();
}

}  // namespace xtape::detail::csv
