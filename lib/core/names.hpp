// Users' names and labels, made fit to store.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

namespace xtape::detail {

/// `bytes`, with U+FFFD in place of whatever is not UTF-8, which a reader would refuse.
std::string as_utf8(std::string_view bytes);

/// Hands out each name once.
class UniqueNames {
 public:
  /// `wanted` or, if that is taken, the first of `wanted_1`, `wanted_2`, ... that is not.
  std::string claim(const std::string& wanted);

 private:
  std::unordered_map<std::string, std::int64_t> repeats_;  // of each name in use
};

}  // namespace xtape::detail
