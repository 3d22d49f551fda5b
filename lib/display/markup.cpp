#include "display/markup.hpp"

#include <algorithm>
#include <cstdint>

#include "xtape/display.hpp"

namespace xtape {
namespace detail {
namespace {

// The bytes of the character that `text` opens with, or 0 if XML does not allow it.
std::size_t character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= ' ' || lead == '\t' || lead == '\n' ? 1 : 0;
  const std::size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC0 || lead > 0xF4 || length > text.size()) return 0;
  std::uint32_t code = lead & (0x7F >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3F);
  }
  constexpr std::uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool reserved = (code >= 0xD800 && code < 0xE000) || code == 0xFFFE || code == 0xFFFF;
  return code < least[length] || code > 0x10FFFF || reserved ? 0 : length;
}

}  // namespace

std::string escaped_markup(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = character_length(text);
    if (length == 0) {
      result += "&#65533;";
    } else if (std::string_view("&<>\"'").find(text[0]) != std::string_view::npos) {
      result += "&#" + std::to_string(text[0]) + ";";
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

}  // namespace detail

std::string display::Document::base64() const {
  constexpr auto digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string result;
  for (std::size_t at = 0; at < content.size(); at += 3) {
    const std::size_t bytes = std::min<std::size_t>(content.size() - at, 3);
    std::uint32_t group = 0;
    for (std::size_t i = 0; i < 3; ++i) {
      group = group << 8 | (i < bytes ? static_cast<unsigned char>(content[at + i]) : 0);
    }
    for (std::size_t i = 0; i < 4; ++i) {
      result += i <= bytes ? digits[group >> (18 - 6 * i) & 63] : '=';
    }
  }
  return result;
}

}  // namespace xtape
