// Reads the elements of any ordered dtype where they lie, as numbers that compare quickly.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/dtypes.hpp"

namespace xtape::detail {

/// A number that is ordered as `x` is. That of a half is an integer, in which every NaN is the
/// greatest and the two zeros are equal.
template <class T>
auto ordinal(T x) {
  if constexpr (std::is_arithmetic_v<T>) {
    return +x;
  } else {
    constexpr std::int16_t infinity = std::is_same_v<T, Half> ? 0x7C00 : 0x7F80, greatest = 0x7FFF;
    const auto bits = same_bits<std::int16_t>(x);
    const auto size = static_cast<std::int16_t>(bits & greatest);
    const auto number = static_cast<std::int16_t>((size ^ (bits >> 15)) - (bits >> 15));
    return +(size > infinity ? greatest : number);
  }
}

}  // namespace xtape::detail
