// xsimd has no widening product, and its functions round differently from one instruction set to
// another. So Philox uses the compiler's own vectors, and the rest is plain loops that it
// vectorises.
#include "kernels/random.hpp"

#include <cstring>
#include <type_traits>

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace xtape::kernels::XTAPE_ISA {
namespace {

// Random bits pass through a buffer of this size, which stays in the nearest cache.
constexpr std::int64_t chunk_bytes = 2048;

#ifdef __AVX2__
constexpr int blocks_a_vector = 4;
#else
constexpr int blocks_a_vector = 2;
#endif

// One 32-bit word of several blocks, each in the low half of a lane. The high halves are ignored.
using Words = std::uint64_t __attribute__((vector_size(8 * blocks_a_vector)));

inline Words widening_product(Words a, std::uint64_t b) {
#if defined(__AVX2__)
  return (Words)_mm256_mul_epu32((__m256i)a, _mm256_set1_epi64x(b));
#elif defined(__SSE2__)
  return (Words)_mm_mul_epu32((__m128i)a, _mm_set1_epi64x(b));
#else
  return (a & 0xFFFFFFFF) * b;
#endif
}

// Writes `vectors * blocks_a_vector` blocks. Several vectors at once hide the product's latency.
template <int vectors>
inline void philox(char* out, RandomSource source) {
  Words words[vectors][4];
  for (int v = 0; v < vectors; ++v) {
    Words counter{};
    for (int lane = 0; lane < blocks_a_vector; ++lane) counter[lane] = v * blocks_a_vector + lane;
    counter += source.block;
    words[v][0] = counter;
    words[v][1] = counter >> 32;
    words[v][2] = Words{} + source.stream;
    words[v][3] = Words{} + (source.stream >> 32);
  }
  Words key0 = Words{} + source.seed, key1 = Words{} + (source.seed >> 32);
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    for (auto& word : words) {
      const Words first = widening_product(word[0], 0xD2511F53);
      const Words second = widening_product(word[2], 0xCD9E8D57);
      word[0] = (second >> 32) ^ (word[1] ^ key0);
      word[2] = (first >> 32) ^ (word[3] ^ key1);
      word[1] = second;
      word[3] = first;
    }
  }
  for (const auto& word : words) {
    const Words low = (word[0] & 0xFFFFFFFF) | word[1] << 32;
    const Words high = (word[2] & 0xFFFFFFFF) | word[3] << 32;
#ifdef __AVX2__
    const Words blocks[] = {{low[0], high[0], low[1], high[1]}, {low[2], high[2], low[3], high[3]}};
#else
    const Words blocks[] = {{low[0], high[0]}, {low[1], high[1]}};
#endif
    for (const Words& part : blocks) {
      std::memcpy(out, &part, sizeof part);
      out += sizeof part;
    }
  }
}

template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

template <class To, class From>
inline To reinterpret(From value) {
  To result;
  std::memcpy(&result, &value, sizeof result);
  return result;
}

// Calls `f(words, first, length)` with the words of values [first, first + length), a chunk at a
// time. The words go on to the end of a vector.
template <class Word, class F>
inline void for_each_chunk(std::int64_t count, RandomSource source, const F& f) {
  constexpr std::int64_t capacity = chunk_bytes / sizeof(Word);
  constexpr std::int64_t vector_bytes = blocks_a_vector * random_block_bytes;
  alignas(64) Word words[capacity];
  for (std::int64_t first = 0; first < count; first += capacity) {
    const std::int64_t length = count - first < capacity ? count - first : capacity;
    char* at = reinterpret_cast<char*>(words);
    const char* end = at + length * sizeof(Word);
    for (; end - at >= 2 * vector_bytes; at += 2 * vector_bytes) {
      philox<2>(at, source);
      source.block += 2 * blocks_a_vector;
    }
    for (; at < end; at += vector_bytes, source.block += blocks_a_vector) philox<1>(at, source);
    f(words, first, length);
  }
}

// In [0, 1), from the high bits.
inline float unit(std::uint32_t word) {
  return static_cast<float>(static_cast<std::int32_t>(word >> 8)) * 0x1p-24F;
}
inline double unit(std::uint64_t word) {
  return reinterpret<double>(word >> 12 | 0x3FF0000000000000) - 1;
}

// In (0, 1], with fine steps near 0, where the normal's tails come from: they reach 6.6 standard
// deviations in float32 and 8.5 in float64.
inline float positive_unit(std::uint32_t word) {
  return (static_cast<float>(static_cast<std::int32_t>(word >> 1)) + 0.5F) * 0x1p-31F;
}
inline double positive_unit(std::uint64_t word) { return unit(word) + 0x1p-53; }

// Of a positive normal number: x = m 2^e with m near 1, and log m = 2 atanh((m - 1) / (m + 1)).
template <class T>
inline T logarithm(T x) {
  using U = Bits<T>;
  constexpr int fraction_bits = sizeof(T) == 4 ? 23 : 52, terms = sizeof(T) == 4 ? 5 : 11;
  constexpr U fraction_mask = (U{1} << fraction_bits) - 1;
  constexpr auto integral = static_cast<T>(U{1} << fraction_bits);  // its last bit is worth 1
  const U one = reinterpret<U>(T{1}), root_half = reinterpret<U>(static_cast<T>(0.70710678));
  const U shifted = reinterpret<U>(x) + (one - root_half);
  const T exponent = reinterpret<T>(reinterpret<U>(integral) | shifted >> fraction_bits) -
                     (integral + static_cast<T>(one >> fraction_bits));
  const T m = reinterpret<T>((shifted & fraction_mask) + root_half);
  const T s = (m - 1) / (m + 1);
  T sum = 0;
#pragma GCC unroll 16
  for (int k = terms - 1; k >= 0; --k) sum = sum * (s * s) + T{2} / static_cast<T>(2 * k + 1);
  return s * sum + exponent * static_cast<T>(0.6931471805599453);
}

// Taylor's series, for |x| <= pi / 4: of cos x if `odd` is 0, and of sin x / x if it is 1.
template <int odd, class T>
inline T wave(T x) {
  constexpr int terms = sizeof(T) == 4 ? 4 : 8;
  T sum = 1;
#pragma GCC unroll 16
  for (int k = terms; k > 0; --k) {
    sum = 1 - sum * (x * x * (T{1} / static_cast<T>((2 * k + odd) * (2 * k + odd - 1))));
  }
  return sum;
}

inline float root(float x) { return __builtin_sqrtf(x); }
inline double root(double x) { return __builtin_sqrt(x); }

// Box and Muller's transform. The angle lies in one quarter turn, and two more bits choose which.
template <class T>
inline void normal_pair(T* out, Bits<T> radial, Bits<T> angular) {
  using U = Bits<T>;
  constexpr T half_step = sizeof(T) == 4 ? 0x1p-25 : 0x1p-53;
  const T radius = root(0 - 2 * logarithm(positive_unit(radial)));
  const T angle = (unit(angular) - T{0.5} + half_step) * static_cast<T>(1.5707963267948966);
  const U x = reinterpret<U>(radius * wave<0>(angle)) ^ angular << (8 * sizeof(U) - 1);
  const U y = reinterpret<U>(radius * angle * wave<1>(angle));
  const U swap = (x ^ y) & (U{0} - (angular >> 1 & 1));
  out[0] = reinterpret<T>(x ^ swap);
  out[1] = reinterpret<T>(y ^ swap);
}

void bits_64(void* out, std::int64_t count, RandomSource source) {
  for_each_chunk<std::uint64_t>(
      count, source, [=](const std::uint64_t* words, std::int64_t first, std::int64_t length) {
        std::memcpy(static_cast<std::uint64_t*>(out) + first, words, length * sizeof *words);
      });
}

template <class T>
void uniform(void* out, std::int64_t count, RandomSource source) {
  for_each_chunk<Bits<T>>(count, source,
                          [=](const Bits<T>* words, std::int64_t first, std::int64_t length) {
                            T* values = static_cast<T*>(out) + first;
                            for (std::int64_t i = 0; i < length; ++i) values[i] = unit(words[i]);
                          });
}

template <class T>
void normal(void* out, std::int64_t count, RandomSource source) {
  for_each_chunk<Bits<T>>(count, source,
                          [=](const Bits<T>* words, std::int64_t first, std::int64_t length) {
                            T values[chunk_bytes / sizeof(T)];
                            for (std::int64_t i = 0; i < (length + 1) / 2; ++i) {
                              normal_pair(values + 2 * i, words[2 * i], words[2 * i + 1]);
                            }
                            std::memcpy(static_cast<T*>(out) + first, values, length * sizeof(T));
                          });
}

template <class T>
void dropout(void* out, const void* x, std::int64_t count, RandomSource source,
             std::uint32_t threshold, double scale) {
  const auto factor = static_cast<T>(scale);
  for_each_chunk<std::uint32_t>(
      count, source, [=](const std::uint32_t* words, std::int64_t first, std::int64_t length) {
        T* to = static_cast<T*>(out) + first;
        const T* from = static_cast<const T*>(x) + first;
        for (std::int64_t i = 0; i < length; ++i) {
          const Bits<T> kept = words[i] >= threshold ? ~Bits<T>{0} : 0;
          to[i] = reinterpret<T>(reinterpret<Bits<T>>(from[i] * factor) & kept);
        }
      });
}

}  // namespace

const RandomKernels& random_kernels() {
  static constexpr RandomKernels table = {bits_64,
                                          {uniform<float>, uniform<double>},
                                          {normal<float>, normal<double>},
                                          {dropout<float>, dropout<double>}};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
