// Arithmetic on counts.
#pragma once

#include <cstdint>

namespace xtape::detail {

constexpr std::int64_t divide_up(std::int64_t count, std::int64_t divisor) {
  return (count + divisor - 1) / divisor;
}

constexpr std::int64_t round_up(std::int64_t count, std::int64_t unit) {
  return divide_up(count, unit) * unit;
}

}  // namespace xtape::detail
