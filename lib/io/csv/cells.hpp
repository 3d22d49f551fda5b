// What one cell of a table means: the ways that people write a number, or the lack of one.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace xtape::detail::csv {

/// Without the spaces around it, no-break ones included.
std::string_view trimmed(std::string_view text);

/// With its ASCII letters in lower case.
std::string lower_case(std::string_view text);

/// The value, if `text` is a number whose decimal mark is `decimal`.
std::optional<double> parse_number(std::string_view text, char decimal);

/// Whether `text` is a number with either decimal mark.
bool is_number(std::string_view text);

/// Whether `text` is empty, or a usual way to write that there is no value.
bool spells_missing(std::string_view text);

/// "#N/A" and its kind, which are values and not comments.
bool opens_with_spreadsheet_error(std::string_view text);

}  // namespace xtape::detail::csv
