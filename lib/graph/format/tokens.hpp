// The tokens of protobuf's text format.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace xtape::detail {

/// Each reader first skips spaces and comments, and refuses what it does not expect.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : text_(text) {}

  /// The next character, or NUL at the end.
  char peek();
  bool at_end() { return peek() == '\0' && at_ == text_.size(); }
  bool at_string() { return peek() == '"' || peek() == '\''; }
  bool accept(char symbol);
  void expect(char symbol);

  /// A name or a number, as written.
  std::string_view word();
  /// Adjacent strings, joined and unescaped.
  std::string string();
  /// A uint64 past int64's range keeps its bits.
  std::int64_t integer();
  /// One past float64's range is infinite, or zero.
  double real();
  bool boolean();

  /// Refuses, with the line and column of the next token or of the word just read.
  [[noreturn]] void unexpected(std::string_view wanted) const;

 private:
  std::string escaped();
  char code(int base, std::size_t most_digits);
  std::uint32_t hex_digits(std::size_t count);
  std::uint32_t code_point(std::size_t digits);

  std::string_view text_;
  std::size_t at_ = 0, token_ = 0;
};

}  // namespace xtape::detail
