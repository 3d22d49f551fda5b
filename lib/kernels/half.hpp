// The two 16-bit floats as storage types. Arithmetic on them happens in float32.
#pragma once

#include <cstdint>
#include <cstring>

namespace xtape::detail {

template <class To, class From>
__attribute__((always_inline)) inline To same_bits(From value) {
  To result;
  std::memcpy(&result, &value, sizeof result);
  return result;
}

/// IEEE binary16.
struct Half {
  std::uint16_t bits;

  Half() = default;
  explicit Half(float value) {
    const auto word = same_bits<std::uint32_t>(value);
    const std::uint32_t magnitude = word & 0x7FFFFFFF;
    // Adding 0.5 leaves a subnormal result, rounded to even, in the low bits.
    const std::uint32_t subnormal =
        same_bits<std::uint32_t>(same_bits<float>(magnitude) + 0.5F) - 0x3F000000;
    const std::uint32_t normal = (magnitude - 0x38000000 + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
    const std::uint32_t finite = magnitude < 0x38800000 ? subnormal : normal;
    const std::uint32_t special = magnitude > 0x7F800000 ? 0x7E00 : 0x7C00;
    bits = static_cast<std::uint16_t>(((word >> 16) & 0x8000) |
                                      (magnitude < 0x47800000 ? finite : special));
  }

  explicit operator float() const {
    const std::uint32_t magnitude = bits & 0x7FFFU;
    const auto subnormal =
        same_bits<std::uint32_t>(static_cast<float>(static_cast<int>(magnitude)) * 0x1p-24F);
    const std::uint32_t normal = (magnitude << 13) + (magnitude < 0x7C00 ? 0x38000000 : 0x70000000);
    return same_bits<float>((std::uint32_t{bits} & 0x8000) << 16 |
                            (magnitude < 0x400 ? subnormal : normal));
  }
};

/// The upper half of a float32.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto word = same_bits<std::uint32_t>(value);
    const std::uint32_t rounded = word + 0x7FFF + ((word >> 16) & 1);
    const bool is_nan = (word & 0x7FFFFFFF) > 0x7F800000;
    bits = static_cast<std::uint16_t>((is_nan ? word | 0x400000 : rounded) >> 16);
  }

  explicit operator float() const { return same_bits<float>(std::uint32_t{bits} << 16); }
};

}  // namespace xtape::detail
