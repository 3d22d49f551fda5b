// xsimd as the kernels use it, the same from version 8 to the newest.
//
// The linker merges inline functions and templates that two objects share, whichever instruction
// set each was compiled for. So kernel code lives in kernels::XTAPE_ISA, xsimd's namespace is
// renamed for each copy, and nothing from the standard library that might stay out of line is
// called. A test checks the objects' weak symbols.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#define XTAPE_PASTE_TOKENS(a, b) a##b
#define XTAPE_PASTE(a, b) XTAPE_PASTE_TOKENS(a, b)
#define xsimd XTAPE_PASTE(xtape_xsimd_, XTAPE_ISA)
#include <xsimd/xsimd.hpp>

#ifdef __aarch64__
// For floats xsimd refines an estimate, as 32-bit Arm must. That is off in the last bits, and the
// root of infinity is a NaN.
namespace xsimd::kernel {
template <>
inline batch<float, neon64> div(const batch<float, neon64>& x, const batch<float, neon64>& y,
                                requires_arch<neon> /*unused*/) noexcept {
  return vdivq_f32(x, y);
}
template <>
inline batch<float, neon64> sqrt(const batch<float, neon64>& x,
                                 requires_arch<neon> /*unused*/) noexcept {
  return vsqrtq_f32(x);
}
}  // namespace xsimd::kernel
#endif
#undef xsimd

#define XTAPE_INLINE inline __attribute__((always_inline))

/// Calls the x86 intrinsic `name_ps` or `name_pd`, as the `T` in scope is float or double.
#define XTAPE_PS_OR_PD(name, ...)        \
  [&]() __attribute__((always_inline)) { \
    if constexpr (sizeof(T) == 4) {      \
      return name##_ps(__VA_ARGS__);     \
    } else {                             \
      return name##_pd(__VA_ARGS__);     \
    }                                    \
  }                                      \
  ()

namespace xtape::kernels::XTAPE_ISA {

namespace xsimd = ::XTAPE_PASTE(xtape_xsimd_, XTAPE_ISA);

template <class T>
using Batch = xsimd::batch<T>;

template <class T>
inline constexpr std::int64_t lanes = Batch<T>::size;

inline constexpr std::int64_t register_bytes = sizeof(Batch<float>);

/// The elements in a line of the cache.
template <class T>
inline constexpr std::int64_t cache_line = 64 / sizeof(T);

/// Asks for the memory that a loop, now at `place`, will soon reach. The hardware's own prefetching
/// stops at each page, and falls behind a loop that has much to compute.
XTAPE_INLINE void fetch_ahead(const void* place) {
  __builtin_prefetch(static_cast<const char*>(place) + 1024);
}

template <class T>
XTAPE_INLINE T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
XTAPE_INLINE T larger(T a, T b) {
  return a < b ? b : a;
}

/// The same bits as a batch of another type.
template <class To, class From>
XTAPE_INLINE Batch<To> bit_cast(Batch<From> x) {
  typename Batch<To>::register_type bits;
  std::memcpy(&bits, &x.data, sizeof bits);
  return bits;
}

template <class T>
XTAPE_INLINE Batch<T> load(const T* from) {
  return Batch<T>::load_unaligned(from);
}

template <class T>
XTAPE_INLINE void store(T* to, Batch<T> x) {
  x.store_unaligned(to);
}

/// A parameter that takes a batch or a number, and plays no part in deducing T.
template <class T>
using Like = std::enable_if_t<sizeof(T) != 0, Batch<T>>;

/// a * b + c, rounded once where the CPU can. xsimd 8 would round twice on AVX-512.
template <class T>
XTAPE_INLINE Batch<T> mul_add(Batch<T> a, Like<T> b, Like<T> c) {
#ifdef __AVX512F__
  return XTAPE_PS_OR_PD(_mm512_fmadd, a, b, c);
#else
  return xsimd::fma(a, b, c);
#endif
}

/// -x. Unlike xsimd's, it merges into a multiply-add, and negates a zero on AVX-512 too.
template <class T>
XTAPE_INLINE Batch<T> negated(Batch<T> x) {
  return -x.data;
}

#ifdef __AVX512F__
XTAPE_INLINE __mmask64 first_bytes(std::int64_t count) { return (__mmask64{1} << count) - 1; }
#elif defined(__SSE2__)
// Tails move in pieces of 16, 8 and 4 bytes. Masked stores are slow on AMD, and a masked load
// cannot take its value from a store that is still in flight, which small ops in a chain rely on.
XTAPE_INLINE __m128i load_under_16(const char* from, std::int64_t bytes) {
  if (bytes == 0) return _mm_setzero_si128();
  if (bytes == 4) return _mm_loadu_si32(from);
  const __m128i low = _mm_loadu_si64(from);
  return bytes == 8 ? low : _mm_unpacklo_epi64(low, _mm_loadu_si32(from + 8));
}

// Compiled code stores a call's arguments one by one, and a load that spans two such stores waits.
template <class T>
XTAPE_INLINE __m128i load_16(const char* from) {
  if constexpr (sizeof(T) != 8) return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  __m128i low = _mm_loadu_si64(from);
  asm("" : "+x"(low));  // or the compiler joins the two loads
  return _mm_unpacklo_epi64(low, _mm_loadu_si64(from + 8));
}

XTAPE_INLINE void store_under_16(char* to, __m128i x, std::int64_t bytes) {
  if (bytes >= 8) _mm_storeu_si64(to, x);
  if (bytes == 4) _mm_storeu_si32(to, x);
  if (bytes == 12) _mm_storeu_si32(to + 8, _mm_unpackhi_epi64(x, x));
}
#endif

/// Loads `count` < lanes<T> elements; the other lanes are zero.
template <class T>
XTAPE_INLINE Batch<T> load_partial(const T* from, std::int64_t count) {
  const std::int64_t bytes = count * std::int64_t{sizeof(T)};
#ifdef __AVX512F__
  return bit_cast<T, std::int32_t>(_mm512_maskz_loadu_epi8(first_bytes(bytes), from));
#elif defined(__SSE2__)
  if constexpr (sizeof(T) >= 4) {
    const char* at = reinterpret_cast<const char*>(from);
#ifdef __AVX2__
    return bit_cast<T, std::int32_t>(
        bytes < 16 ? _mm256_zextsi128_si256(load_under_16(at, bytes))
                   : _mm256_set_m128i(load_under_16(at + 16, bytes - 16), load_16<T>(at)));
#else
    return bit_cast<T, std::int32_t>(load_under_16(at, bytes));
#endif
  }
#endif
  T padded[lanes<T>] = {};
  std::memcpy(padded, from, bytes);
  return load(padded);
}

/// Stores the first `count` < lanes<T> lanes.
template <class T>
XTAPE_INLINE void store_partial(T* to, Batch<T> x, std::int64_t count) {
  const std::int64_t bytes = count * std::int64_t{sizeof(T)};
#ifdef __AVX512F__
  return _mm512_mask_storeu_epi8(to, first_bytes(bytes), bit_cast<std::int32_t>(x));
#elif defined(__SSE2__)
  if constexpr (sizeof(T) >= 4) {
    char* at = reinterpret_cast<char*>(to);
    const auto bits = bit_cast<std::int32_t>(x).data;
#ifdef __AVX2__
    if (bytes < 16) return store_under_16(at, _mm256_castsi256_si128(bits), bytes);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(at), _mm256_castsi256_si128(bits));
    return store_under_16(at + 16, _mm256_extracti128_si256(bits, 1), bytes - 16);
#else
    return store_under_16(at, bits, bytes);
#endif
  }
#endif
  T padded[lanes<T>];
  store(padded, x);
  std::memcpy(to, padded, bytes);
}

/// True in the first `count` lanes of a float or double batch.
template <class T>
XTAPE_INLINE xsimd::batch_bool<T> first_lanes(std::int64_t count) {
  static constexpr T positions[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(positions) < Batch<T>(static_cast<T>(count));
}

/// The sum of the lanes.
template <class T>
XTAPE_INLINE T sum_lanes(Batch<T> x) {
#if XSIMD_VERSION_MAJOR >= 9
  return xsimd::reduce_add(x);
#else
  return xsimd::hadd(x);
#endif
}

}  // namespace xtape::kernels::XTAPE_ISA
