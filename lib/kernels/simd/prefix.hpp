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
#if defined(__AVX2__) && !defined(__AVX512F__)
    if constexpr (std::is_same_v<T, float>) {
      return _mm256_maskload_ps(from, _mm256_castps_si256(mask_));
    } else {
      return _mm256_maskload_pd(from, _mm256_castpd_si256(mask_));
    }
#else
    return count_ == lanes<T> ? load(from) : load_partial(from, count_);
#endif
  }

  XTAPE_INLINE void write(T* to, Batch<T> x) const {
    if (count_ == lanes<T>) return store(to, x);
    store_partial(to, x, count_);
  }

 private:
  std::int64_t count_;
  xsimd::batch_bool<T> mask_;
};

}  // namespace xtape::kernels::XTAPE_ISA
