// Plain loops, which the compiler vectorises for each instruction set.
#include "kernels/convert.hpp"

#include <limits>
#include <type_traits>

#include "kernels/half.hpp"

#ifdef __F16C__
#include <immintrin.h>
#endif

namespace xtape::kernels::XTAPE_ISA {
namespace {

using detail::BFloat16;
using detail::Half;

template <class To, class From>
To convert_one(From x) {
  if constexpr (std::is_same_v<To, bool>) {
    return x != From{0};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr To least = std::numeric_limits<To>::min(), most = std::numeric_limits<To>::max();
    const bool too_large = x >= static_cast<From>(most);
    const From floored = x <= static_cast<From>(least) ? static_cast<From>(least) : x;
    const To inside = static_cast<To>(too_large || __builtin_isnan(x) ? From{0} : floored);
    return too_large ? most : inside;
  } else {
    return static_cast<To>(x);
  }
}

template <class From, class To>
__attribute__((flatten)) void convert(void* out, std::int64_t count, const void* const* inputs,
                                      unsigned scalars) {
  // The compiler vectorises loads of bytes, but not of bools.
  using Stored = std::conditional_t<std::is_same_v<From, bool>, std::uint8_t, From>;
  const Stored* __restrict from = static_cast<const Stored*>(inputs[0]);
  To* __restrict to = static_cast<To*>(out);
  std::int64_t i = 0;
  if (scalars != 0) {
    for (const To value = convert_one<To>(*from); i < count; ++i) to[i] = value;
    return;
  }
#ifdef __F16C__
  if constexpr (std::is_same_v<From, Half>) {
    for (; i + 8 <= count; i += 8) {
      _mm256_storeu_ps(
          to + i, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i))));
    }
  } else if constexpr (std::is_same_v<To, Half>) {
    for (; i + 8 <= count; i += 8) {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i),
                       _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
    }
  }
#endif
  for (; i < count; ++i) to[i] = convert_one<To>(from[i]);
}

template <class From, class To>
constexpr MapKernel kernel() {
  constexpr bool plain = std::is_arithmetic_v<From> && std::is_arithmetic_v<To>;
  if constexpr (!std::is_same_v<From, To> &&
                (plain || std::is_same_v<From, float> || std::is_same_v<To, float>)) {
    return convert<From, To>;
  } else {
    return nullptr;
  }
}

template <class... Types>
struct AllPairs {
  template <class From>
  static constexpr void fill_row(MapKernel* row) {
    ((*row++ = kernel<From, Types>()), ...);
  }
  static constexpr ConvertKernels table() {
    ConvertKernels result{};
    int row = 0;
    (fill_row<Types>(result.from_to[row++]), ...);
    return result;
  }
};

}  // namespace

const ConvertKernels& convert_kernels() {
  static constexpr ConvertKernels table =
      AllPairs<bool, std::int8_t, std::uint8_t, std::int16_t, std::int32_t, std::int64_t, Half,
               BFloat16, float, double>::table();
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
