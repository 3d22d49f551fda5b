// The first lanes of a batch, for a loop that loads the same ragged edge many times.
#pragma once

#include "kernels/simd/batch.hpp"

namespace xtape::kernels::XTAPE_ISA {

template <class T>
class Prefix {
 public:
  /// `count` is from 1 to lanes<T>.
  XTAPE_INLINE explicit Prefix(std::int64_t count) : count_(count), mask_(first_lanes<T>(count)) {}

  /// Reads nothing past the prefix; the other lanes are zero.
  XTAPE_INLINE Batch<T> read(const T* from) const {
#ifdef __AVX512F__
    return XTAPE_PS_OR_PD(_mm512_maskz_loadu, mask_.data, from);
#elif defined(__AVX2__)
    return XTAPE_PS_OR_PD(_mm256_maskload, from, bit_cast<int>(Batch<T>(mask_.data)));
#else
    return count_ == lanes<T> ? load(from) : load_partial(from, count_);
#endif
  }

  XTAPE_INLINE void write(T* to, Batch<T> x) const {
#ifdef __AVX512F__
    XTAPE_PS_OR_PD(_mm512_mask_storeu, to, mask_.data, x);
#else
    if (count_ == lanes<T>) return store(to, x);
    store_partial(to, x, count_);
#endif
  }

  /// `write(to[i] + at, x[i])` for each row. The pieces to store are chosen once for all of them.
  template <int rows>
  XTAPE_INLINE void write_rows(T* const (&to)[rows], std::int64_t at,
                               const Batch<T> (&x)[rows]) const {
#if defined(__AVX2__) && !defined(__AVX512F__)
    if (count_ < lanes<T>) {
      const std::int64_t bytes = count_ * std::int64_t{sizeof(T)};
      __m128i rest[rows];
      for (int i = 0; i < rows; ++i) rest[i] = _mm256_castsi256_si128(bit_cast<int>(x[i]));
      if ((bytes & 16) != 0) {
        for (int i = 0; i < rows; ++i) {
          _mm_storeu_si128(reinterpret_cast<__m128i*>(to[i] + at), rest[i]);
          rest[i] = _mm256_extracti128_si256(bit_cast<int>(x[i]), 1);
        }
        at += 16 / sizeof(T);
      }
      if ((bytes & 8) != 0) {
        for (int i = 0; i < rows; ++i) {
          _mm_storeu_si64(to[i] + at, rest[i]);
          rest[i] = _mm_unpackhi_epi64(rest[i], rest[i]);
        }
        at += 8 / sizeof(T);
      }
      if ((bytes & 4) != 0) {
        for (int i = 0; i < rows; ++i) _mm_storeu_si32(to[i] + at, rest[i]);
      }
      return;
    }
#endif
#pragma GCC unroll 8
    for (int i = 0; i < rows; ++i) write(to[i] + at, x[i]);
  }

 private:
  std::int64_t count_;
  xsimd::batch_bool<T> mask_;
};

}  // namespace xtape::kernels::XTAPE_ISA
