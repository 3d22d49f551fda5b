// Loops along a contiguous line of floats or doubles, a batch at a time.
//
// A loop's body takes a `Whole` or, at the end of the line, a `Part`, and reads and writes through
// it, so that it is written once for both.
#pragma once

#include "kernels/fold.hpp"
#include "kernels/simd/batch.hpp"

/// Marks a kernel whose loop bodies must all be inlined.
#define XTAPE_FLATTEN __attribute__((flatten))

namespace xtape::kernels::XTAPE_ISA {

template <class T>
struct Whole {
  static constexpr std::int64_t count = lanes<T>;
  std::int64_t at;

  XTAPE_INLINE Batch<T> read(const T* line) const { return load(line + at); }
  XTAPE_INLINE void write(T* line, Batch<T> x) const { store(line + at, x); }
};

template <class T>
struct Part {
  std::int64_t at, count;

  XTAPE_INLINE Batch<T> read(const T* line) const { return load_partial(line + at, count); }
  XTAPE_INLINE void write(T* line, Batch<T> x) const { store_partial(line + at, x, count); }
};

template <class T, class Body>
XTAPE_INLINE void for_each_batch(std::int64_t length, const Body& body) {
  std::int64_t at = 0;
  for (; at + lanes<T> <= length; at += lanes<T>) body(Whole<T>{at});
  if (at < length) body(Part<T>{at, length - at});
}

/// Rows shorter than this go quicker with a row in each lane, since no lanes need combining.
template <class T>
inline constexpr std::int64_t short_row = 7 + lanes<T>;

/// to[k * pitch + i] = rows[i * stride + k]. The last row is repeated to fill the last batch.
template <class T>
__attribute__((noinline)) void rows_to_lanes(T* __restrict to, std::int64_t pitch, const T* rows,
                                             std::int64_t stride, std::int64_t count,
                                             std::int64_t length) {
  for (std::int64_t first = 0; first < count; first += lanes<T>) {
    const auto move = [=](std::int64_t last) {
      const T* column = rows + first * stride;
      for (std::int64_t k = 0; k < length; ++k) {
        T values[lanes<T>];
#pragma GCC unroll 16
        for (std::int64_t i = 0; i < lanes<T>; ++i)
          values[i] = column[smaller(i, last) * stride + k];
        store(to + k * pitch + first, load(values));
      }
    };
    first + lanes<T> <= count ? move(lanes<T> - 1) : move(count - first - 1);
  }
}

// The ways to combine two batches.

struct Adding {
  static constexpr double identity = 0;
  template <class B>
  XTAPE_INLINE static B combine(B a, B b) {
    return a + b;
  }
};

struct Multiplying {
  static constexpr double identity = 1;
  template <class B>
  XTAPE_INLINE static B combine(B a, B b) {
    return a * b;
  }
};

/// `chosen`, or NaN where `a` or `b` is.
template <class T>
XTAPE_INLINE Batch<T> unless_nan(Batch<T> chosen, Batch<T> a, Batch<T> b) {
  // A true comparison has every bit set, which is a NaN.
#if defined(__AVX2__) && !defined(__AVX512F__)
  return chosen | Batch<T>(XTAPE_PS_OR_PD(_mm256_cmp, a, b, _CMP_UNORD_Q));
#elif defined(__SSE2__) && !defined(__AVX__)
  return chosen | Batch<T>(XTAPE_PS_OR_PD(_mm_cmpunord, a, b));
#else
  // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
  return xsimd::select((a == a) & (b == b), chosen, Batch<T>(static_cast<T>(__builtin_nan(""))));
#endif
}

struct Greatest {
  static constexpr double identity = -__builtin_inf();
  template <class B>
  XTAPE_INLINE static B combine(B a, B b) {
    return unless_nan(xsimd::max(a, b), a, b);
  }
};

struct Least {
  static constexpr double identity = __builtin_inf();
  template <class B>
  XTAPE_INLINE static B combine(B a, B b) {
    return unless_nan(xsimd::min(a, b), a, b);
  }
};

template <class Combining, class T>
XTAPE_INLINE Batch<T> identity_of() {
  return Batch<T>(static_cast<T>(Combining::identity));
}

/// Lane i of the result is lane i + distance of `x`, for i < distance.
template <std::int64_t distance, class T>
XTAPE_INLINE Batch<T> lanes_from(Batch<T> x) {
#ifdef __SSE2__
  constexpr int bytes = distance * sizeof(T);
  const auto bits = bit_cast<float>(x).data;
#ifdef __AVX512F__
  if constexpr (bytes >= 16) {
    return bit_cast<T, float>(_mm512_shuffle_f32x4(bits, bits, bytes == 32 ? 0x4E : 0xB1));
  }
  return bit_cast<T, float>(_mm512_permute_ps(bits, bytes == 8 ? 0x4E : 0xB1));
#elif defined(__AVX2__)
  if constexpr (bytes == 16) {
    return bit_cast<T, float>(_mm256_castps128_ps256(_mm256_extractf128_ps(bits, 1)));
  }
  return bit_cast<T, float>(_mm256_permute_ps(bits, bytes == 8 ? 0x4E : 0xB1));
#else
  return bit_cast<T, float>(_mm_shuffle_ps(bits, bits, bytes == 8 ? 0x4E : 0xB1));
#endif
#else
  T twice[2 * lanes<T>];
  store(twice, x);
  store(twice + lanes<T>, x);
  return load(twice + distance);
#endif
}

/// Combines each lane with the one half a batch away, then a quarter, and so on.
template <class Combining, class T, std::int64_t distance = lanes<T> / 2>
XTAPE_INLINE T fold_lanes(Batch<T> x) {
  if constexpr (distance == 0) {
    T first;
    std::memcpy(&first, &x.data, sizeof first);
    return first;
  } else {
    return fold_lanes<Combining, T, distance / 2>(Combining::combine(x, lanes_from<distance>(x)));
  }
}

template <class Combining, class B>
XTAPE_INLINE B combine_four(B a, B b, B c, B d) {
  return Combining::combine(Combining::combine(a, b), Combining::combine(c, d));
}

/// Folds `term(batch)` over positions [begin, end): four batches at a time, which keeps the chain
/// of dependent operations short, then the remaining batches one by one, then the lanes.
template <class Combining, class T, class Term>
XTAPE_INLINE T fold_line(std::int64_t begin, std::int64_t end, const Term& term) {
  constexpr std::int64_t step = lanes<T>;
  const Batch<T> identity = identity_of<Combining, T>();
  Batch<T> total = identity;
  std::int64_t at = begin;
  for (; at + 4 * step <= end; at += 4 * step) {
    const Batch<T> a = term(Whole<T>{at});
    const Batch<T> b = term(Whole<T>{at + step});
    const Batch<T> c = term(Whole<T>{at + 2 * step});
    const Batch<T> d = term(Whole<T>{at + 3 * step});
    total = Combining::combine(total, combine_four<Combining>(a, b, c, d));
  }
  for (; at + step <= end; at += step) total = Combining::combine(total, term(Whole<T>{at}));
  if (at < end) {
    const Batch<T> last = term(Part<T>{at, end - at});
    total = Combining::combine(total, xsimd::select(first_lanes<T>(end - at), last, identity));
  }
  return fold_lanes<Combining>(total);
}

/// The sum of `term(batch)` over a line of any length, in blocks.
template <class T, class Term>
XTAPE_INLINE T sum_line(std::int64_t length, const Term& term) {
  double total = 0;
  for (std::int64_t begin = 0; begin < length; begin += fold_block) {
    const T block = fold_line<Adding, T>(begin, smaller(begin + fold_block, length), term);
    if (length <= fold_block) return block;
    total += block;
  }
  return static_cast<T>(total);
}

}  // namespace xtape::kernels::XTAPE_ISA
