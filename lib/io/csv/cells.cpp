#include "io/csv/cells.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

namespace xtape::detail::csv {
namespace {

using Spellings = std::initializer_list<std::string_view>;

// A plain space, and the no-break, narrow no-break and thin ones, in UTF-8.
constexpr std::string_view spaces[] = {" ", "\t", "\u00A0", "\u202F", "\u2009"};

bool take_front(std::string_view& text, std::string_view part) {
  if (text.substr(0, part.size()) != part) return false;
  text.remove_prefix(part.size());
  return true;
}

bool take_back(std::string_view& text, std::string_view part) {
  if (text.size() < part.size() || text.substr(text.size() - part.size()) != part) return false;
  text.remove_suffix(part.size());
  return true;
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  // "nan(text)" is a NaN to `from_chars`, and text to everyone else.
  if (error != std::errc() || end != text.data() + text.size() || text.back() == ')')
    return std::nullopt;
  return value;
}

/// Respells a number as `from_chars` reads it, one part at a time.
class Respelling {
 public:
  explicit Respelling(std::string_view text) : rest_(text) {}

  std::optional<double> read(char decimal) {
    const bool is_percent = take_back(rest_, "%");
    if (is_percent) rest_ = trimmed(rest_);
    sign();
    const bool is_word = lower_case(rest_.substr(0, 3)) == "inf";
    if (is_word) plain_ += std::exchange(rest_, {});
    if (!whole_part(decimal == '.' ? "," : ".")) return std::nullopt;
    if (take_front(rest_, {&decimal, 1})) {
      plain_ += '.';
      digits();
    }
    const bool has_exponent = take_front(rest_, "e") || take_front(rest_, "E");
    if (has_exponent) {
      plain_ += 'e';
      sign();
      digits();
    } else if (is_percent) {
      plain_ += "e-2";  // which rounds once, where a division would round twice
    }
    const std::optional<double> value = rest_.empty() ? convert() : std::nullopt;
    return value && is_percent && has_exponent ? *value / 100 : value;
  }

 private:
  void sign() {
    if (take_front(rest_, "-") || take_front(rest_, "\u2212")) {
      plain_ += '-';
    } else {
      take_front(rest_, "+");
    }
  }

  std::size_t digits() {
    std::size_t count = 0;
    while (count < rest_.size() && is_digit(rest_[count])) ++count;
    plain_.append(rest_.data(), count);
    rest_.remove_prefix(count);
    return count;
  }

  /// Thousands are grouped in threes, by one mark throughout, and never after a leading zero.
  bool whole_part(std::string_view other_mark) {
    const bool opens_with_zero = !rest_.empty() && rest_[0] == '0';
    const std::size_t leading = digits();
    if (leading == 0 || leading > 3 || opens_with_zero) return true;
    for (const std::string_view mark :
         Spellings{other_mark, " ", "\u00A0", "\u202F", "\u2009", "'", "\u2019"}) {
      if (rest_.empty() || rest_[0] != mark[0] || !take_front(rest_, mark)) continue;
      do {
        if (digits() != 3) return false;
      } while (take_front(rest_, mark));
      break;
    }
    return true;
  }

  std::optional<double> convert() const {
    double value = 0;
    const char* last = plain_.data() + plain_.size();
    const auto [end, error] = std::from_chars(plain_.data(), last, value);
    if (end != last) return std::nullopt;
    if (error == std::errc()) return value;
    constexpr std::size_t fewest_digits_that_overflow = 309;
    const bool underflows = plain_.find("e-") < fewest_digits_that_overflow;
    return underflows ? std::optional(plain_[0] == '-' ? -0.0 : 0.0) : std::nullopt;
  }

  std::string_view rest_;
  std::string plain_;
};

}  // namespace

std::string_view trimmed(std::string_view text) {
  const auto is_plain = [](char letter) { return letter > ' ' && letter <= '~'; };
  for (std::size_t before = 0; before != text.size() && !text.empty();) {
    if (is_plain(text.front()) && is_plain(text.back())) break;
    before = text.size();
    for (const std::string_view space : spaces) {
      take_front(text, space);
      take_back(text, space);
    }
  }
  return text;
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::optional<double> parse_number(std::string_view text, char decimal) {
  if (text.empty()) return std::nullopt;
  if (decimal == '.') {
    if (const auto value = parse_plain(text)) return value;
  }
  std::array<char, 32> plain;
  if (decimal == ',' && text.size() <= plain.size() && text.find('.') == std::string_view::npos) {
    std::replace_copy(text.begin(), text.end(), plain.begin(), ',', '.');
    if (const auto value = parse_plain({plain.data(), text.size()})) return value;
  }
  return Respelling(trimmed(text)).read(decimal);
}

bool is_number(std::string_view text) { return parse_number(text, '.') || parse_number(text, ','); }

bool spells_missing(std::string_view text) {
  const Spellings spellings = {"",     "na",   "n/a",     "n.a.", "#n/a", "<na>", "nan",
                               "-nan", "null", "missing", "none", "\\n",  "?"};
  const std::string lower = lower_case(trimmed(text));
  return std::find(spellings.begin(), spellings.end(), lower) != spellings.end();
}

bool opens_with_spreadsheet_error(std::string_view text) {
  const Spellings errors = {"#N/A",   "#DIV/0!", "#VALUE!", "#REF!",   "#NUM!",  "#NAME?",
                            "#NULL!", "#SPILL!", "#CALC!",  "#ERROR!", "#WERT!", "#ZAHL!"};
  return std::any_of(errors.begin(), errors.end(),
                     [&](std::string_view error) { return text.substr(0, error.size()) == error; });
}

}  // namespace xtape::detail::csv
