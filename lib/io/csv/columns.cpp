#include "io/csv/columns.hpp"

#include <unordered_map>

#include "io/csv/cells.hpp"
#include "io/fault.hpp"

namespace xtape::detail::csv {
namespace {

/// An exact match wins over one that differs in case or in the spaces around it.
std::size_t position_of(const std::string& name, const std::vector<std::string>& names,
                        const std::vector<std::size_t>& loose) {
  std::vector<std::size_t> exact;
  for (const std::size_t position : loose) {
    if (names[position] == name) exact.push_back(position);
  }
  const std::vector<std::size_t>& matches = exact.empty() ? loose : exact;
  if (matches.size() == 1) return matches[0];
  if (matches.size() > 1) {
    refuse("columns ", matches[0] + 1, " and ", matches[1] + 1, " are both named ", excerpt(name),
           "; choose by position");
  }
  constexpr std::size_t most_listed = 30;
  std::string listed = names.empty() ? "the table has no header" : "the header has";
  for (std::size_t position = 0; position < names.size() && position < most_listed; ++position) {
    listed += (position == 0 ? " " : ", ") + excerpt(names[position]);
  }
  refuse("no column is named ", excerpt(name), "; ", listed,
         names.size() > most_listed ? ", ..." : "");
}

}  // namespace

std::vector<Column> choose_columns(const Heading& heading,
                                   const std::vector<io::CsvColumn>& wanted) {
  const auto name_at = [&](std::size_t position) {
    return heading.names.empty() ? std::string() : heading.names[position];
  };
  std::unordered_map<std::string, std::vector<std::size_t>> by_name;
  for (std::size_t position = 0; position < heading.names.size(); ++position) {
    by_name[lower_case(heading.names[position])].push_back(position);
  }
  std::vector<Column> columns;
  for (const io::CsvColumn& column : wanted) {
    if (const auto* name = std::get_if<std::string>(&column)) {
      const std::vector<std::size_t>& loose = by_name[lower_case(trimmed(*name))];
      columns.push_back({position_of(*name, heading.names, loose), *name, false});
      continue;
    }
    const auto position = static_cast<std::size_t>(std::get<int>(column));
    if (position >= heading.width) {
      refuse("`columns` has the position ", std::get<int>(column), ", and the table's are 0 to ",
             heading.width - 1);
    }
    columns.push_back({position, name_at(position), false});
  }
  if (!wanted.empty()) return columns;

  if (heading.index == Index::doubtful) {
    refuse("column 1 is ambiguous: it has no name, so it may be an index or data; set `columns`");
  }
  for (std::size_t position = heading.index == Index::labels ? 1 : 0; position < heading.width;
       ++position) {
    const bool may_be_padding =
        heading.names.empty() ? position >= heading.least_width : heading.names[position].empty();
    columns.push_back({position, name_at(position), may_be_padding});
  }
  if (columns.empty()) refuse("it holds nothing but row labels");
  return columns;
}

}  // namespace xtape::detail::csv
