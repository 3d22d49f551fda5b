#include "display/markup.hpp"

#include "core/names.hpp"
#include "xtape/display.hpp"

namespace xtape {
namespace detail {
namespace {

// How many bytes the first character of `text` has, if XML does not allow it or it is U+FFFD.
std::size_t unfit_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < ' ') return lead == '\t' || lead == '\n' ? 0 : 1;
  const std::string_view first = text.substr(0, 3);
  return first == "\uFFFD" || first == "\uFFFE" || first == "\uFFFF" ? 3 : 0;
}

}  // namespace

std::string escaped_markup(std::string_view bytes) {
  const std::string text = as_utf8(bytes);
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (const std::size_t length = unfit_length(std::string_view(text).substr(at))) {
      result += "&#65533;";
      at += length - 1;
    } else if (std::string_view("&<>\"'").find(text[at]) != std::string_view::npos) {
      result += "&#" + std::to_string(text[at]) + ";";
    } else {
      result += text[at];
    }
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
