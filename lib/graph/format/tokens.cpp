#include "graph/format/tokens.hpp"

#include <algorithm>
#include <charconv>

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
      value += letter == '\\' && at_ < text_.size() ? escaped() : letter;
    }
  }
  return value;
}

char Tokens::escaped() {
  constexpr std::string_view letters = R"(abfnrtv\'"?)", meanings = "\a\b\f\n\r\t\v\\'\"?";
  if (text_[at_] >= '0' && text_[at_] <= '7') return code(8, 3);
  const char letter = text_[at_++];
  if (letter == 'x' || letter == 'X') return code(16, 2);
  const std::size_t index = letters.find(letter);
  if (index == std::string_view::npos) unexpected("a string with C's escapes");
  return meanings[index];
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
  const bool has_suffix = number.back() == 'f' || number.back() == 'F';
  double value = 0;
  if (!parse_whole(number, value) &&
      !(has_suffix && parse_whole(number.substr(0, number.size() - 1), value))) {
    unexpected("a number that float64 holds");
  }
  return value;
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
