#include "io/fault.hpp"

#include <cerrno>
#include <system_error>

namespace xtape::detail {

void throw_fault(std::initializer_list<Piece> pieces) { throw FileFault(join(pieces)); }

void refuse_for_errno(const char* action) {
  const int code = errno;
  refuse(action, ": ", std::generic_category().message(code));
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 120;
  constexpr std::string_view hex_digits = "0123456789abcdef";
  std::string result = "'";
  for (const char letter : text.substr(0, longest)) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < 0x20 || byte == 0x7F) {
      result += {'\\', 'x', hex_digits[byte >> 4], hex_digits[byte & 0xF]};
    } else {
      result += letter;
    }
  }
  return result + (text.size() > longest ? "...'" : "'");
}

}  // namespace xtape::detail
