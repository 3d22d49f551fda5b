#include "graph/format/tokens.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "io/fault.hpp"
#include "io/file.hpp"

namespace xtape::detail {
namespace {

bool is_word_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9') || letter == '_' || letter == '.' || letter == '-' ||
         letter == '+';
}

template <class Number, class... Base>
bool parse_whole(std::string_view word, Number& value, Base... base) {
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value, base...);
  return error == std::errc() && end == word.data() + word.size();
}

/// What a decimal number that float64 cannot hold rounds to.
double beyond_range(std::string_view number) {
  const std::size_t mark = std::min(number.find_first_of("eE"), number.size());
  const std::string_view digits = number.substr(0, mark);
  const auto places = static_cast<double>(std::min(digits.find('.'), mark)) -
                      static_cast<double>(digits.find_first_of("123456789"));
  double exponent = 0;
  for (const char letter : number.substr(mark)) {
    if (letter >= '0' && letter <= '9') exponent = 10 * exponent + (letter - '0');
  }
  if (number.find('-', mark) != std::string_view::npos) exponent = -exponent;
  return std::copysign(places + exponent > 0 ? HUGE_VAL : 0, number[0] == '-' ? -1 : 1);
}

std::string utf8_of(std::uint32_t point) {
  constexpr std::uint32_t leads[] = {0, 0xC0, 0xE0, 0xF0};
  const int tail = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  std::string bytes = {static_cast<char>(leads[tail] | point >> 6 * tail)};
  for (int left = tail - 1; left >= 0; --left) {
    bytes += static_cast<char>(0x80 | (point >> 6 * left & 0x3F));
  }
  return bytes;
}

}  // namespace

char Tokens::peek() {
  for (bool in_comment = false; at_ < text_.size(); ++at_) {
    const char letter = text_[at_];
    in_comment = letter == '#' || (in_comment && letter != '\n' && letter != '\r');
    if (!in_comment && letter != ' ' && (letter < '\t' || letter > '\r')) break;
  }
  token_ = at_;
  return at_ < text_.size() ? text_[at_] : '\0';
}

bool Tokens::accept(char symbol) {
  if (peek() != symbol) return false;
  ++at_;
  return true;
}

void Tokens::expect(char symbol) {
  if (!accept(symbol)) unexpected(excerpt({&symbol, 1}));
}

std::string_view Tokens::word() {
  if (!is_word_letter(peek())) unexpected("a name or a value");
  while (at_ < text_.size() && is_word_letter(text_[at_])) ++at_;
  return text_.substr(token_, at_ - token_);
}

std::string Tokens::string() {
  if (!at_string()) unexpected("a string");
  std::string value;
  while (at_string()) {
    const char quote = text_[at_++];
    while (true) {
      if (at_ == text_.size() || text_[at_] == '\n') unexpected("a string that ends on its line");
      const char letter = text_[at_++];
      if (letter == quote) break;
      if (letter == '\\' && at_ < text_.size()) {
        value += escaped();
      } else {
        value += letter;
      }
    }
  }
  return value;
}

std::string Tokens::escaped() {
  constexpr std::string_view letters = R"(abfnrtv\'"?)", meanings = "\a\b\f\n\r\t\v\\'\"?";
  if (text_[at_] >= '0' && text_[at_] <= '7') return {code(8, 3)};
  const char letter = text_[at_++];
  if (letter == 'x' || letter == 'X') return {code(16, 2)};
  if (letter == 'u' || letter == 'U') return utf8_of(code_point(letter == 'u' ? 4 : 8));
  const std::size_t index = letters.find(letter);
  if (index == std::string_view::npos) unexpected("a string with C's escapes");
  return {meanings[index]};
}

char Tokens::code(int base, std::size_t most_digits) {
  const std::string_view digits = text_.substr(at_, most_digits);
  std::uint8_t byte = 0;
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), byte, base);
  if (error != std::errc()) unexpected("a string whose escapes are bytes");
  at_ += static_cast<std::size_t>(end - digits.data());
  return static_cast<char>(byte);
}

std::uint32_t Tokens::hex_digits(std::size_t count) {
  const std::string_view digits = text_.substr(at_, count);
  std::uint32_t value = 0;
  if (digits.size() < count || !parse_whole(digits, value, 16)) {
    unexpected(text("a string with ", count, " hexadecimal digits in a Unicode escape"));
  }
  at_ += count;
  return value;
}

std::uint32_t Tokens::code_point(std::size_t digits) {
  constexpr std::uint32_t high = 0xD800, low = 0xDC00, each = 0x400, last = 0x10FFFF;
  const std::uint32_t point = hex_digits(digits);
  if (point - high < each && starts_with(text_.substr(at_), "\\u")) {
    at_ += 2;
    const std::uint32_t second = hex_digits(4);
    if (second - low < each) return 0x10000 + (point - high) * each + (second - low);
  }
  if (point - high < 2 * each || point > last) unexpected("a string whose escapes are characters");
  return point;
}

std::int64_t Tokens::integer() {
  std::string_view digits = word();
  const bool is_negative = digits[0] == '-';
  digits.remove_prefix(is_negative ? 1 : 0);
  const bool is_hex = starts_with(digits, "0x") || starts_with(digits, "0X");
  const int base = is_hex ? 16 : starts_with(digits, "0") ? 8 : 10;
  std::uint64_t magnitude = 0;
  if (!parse_whole(digits.substr(is_hex ? 2 : 0), magnitude, base) ||
      (is_negative && magnitude > std::uint64_t{1} << 63)) {
    unexpected("an integer of 64 bits");
  }
  return static_cast<std::int64_t>(is_negative ? 0 - magnitude : magnitude);
}

double Tokens::real() {
  const std::string_view number = word();
  double value = 0;
  const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), value);
  const std::string_view suffix = number.substr(static_cast<std::size_t>(end - number.data()));
  if (error == std::errc::invalid_argument || !(suffix.empty() || suffix == "f" || suffix == "F")) {
    unexpected("a number");
  }
  return error == std::errc() ? value : beyond_range(number);
}

bool Tokens::boolean() {
  const std::string_view value = word();
  if (value == "true" || value == "True" || value == "t" || value == "1") return true;
  if (value == "false" || value == "False" || value == "f" || value == "0") return false;
  unexpected("true or false");
}

void Tokens::unexpected(std::string_view wanted) const {
  const std::string_view before = text_.substr(0, token_), ahead = text_.substr(token_, 40);
  const std::string place = text("line ", std::count(before.begin(), before.end(), '\n') + 1,
                                 ", column ", token_ - (before.rfind('\n') + 1) + 1);
  if (at_ == text_.size())
    refuse(place, ": the text is truncated, or ends badly: expected ", wanted);
  refuse(place, ": expected ", wanted, ", got ", excerpt(ahead.substr(0, ahead.find('\n'))));
}

}  // namespace xtape::detail
