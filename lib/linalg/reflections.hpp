// Products of Householder reflections, and the QR decomposition that is made of one.
//
// Vectors are padded rows here, so a matrix to decompose is held as its transpose.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/arithmetic.hpp"
#include "core/pool.hpp"
#include "kernels/copy.hpp"
#include "kernels/orthogonal.hpp"

namespace xtape::detail {

using kernels::copy_matrix;
using kernels::Matrix;
using kernels::Rows;

/// The kernels for work on `count` rows of this length.
inline const kernels::OrthogonalKernels& kernels_for(std::int64_t count, std::int64_t length) {
  const bool is_long = length > 32 && count * length >= 2048;
  return kernels::orthogonal_kernels(is_long ? kernels::Width::wide : kernels::Width::narrow);
}

/// The stride of padded rows: an odd number of lines, which spreads a column over the cache.
template <class T>
std::int64_t padded_stride(std::int64_t length) {
  return round_up(length, kernels::line<T>) | kernels::line<T>;
}

template <class T>
Matrix<T> matrix_of(Rows<T> rows) {
  return {rows.data, rows.stride, 1};
}

/// Rows in working space, which start as zeros.
template <class T>
class ZeroRows : Scratch<T>, public Rows<T> {
 public:
  ZeroRows(std::int64_t count, std::int64_t columns)
      : Scratch<T>(count * padded_stride<T>(columns)),
        Rows<T>{Scratch<T>::data(), padded_stride<T>(columns),
                round_up(columns, kernels::line<T>)} {
    std::fill_n(data, count * this->stride, T{0});
  }
  using Rows<T>::data;
  using Rows<T>::operator[];

  void set_identity(std::int64_t count) const {
    for (std::int64_t i = 0; i < count; ++i) (*this)[i][i] = 1;
  }
};

/// Scales rows by the power of two that brings their largest element near 1, so that squares stay
/// in range. Returns the power that undoes it.
template <class T>
T normalize(Rows<T> rows, std::int64_t count);

/// Q = H(0) H(1) ..., where the v of H(j) is row j, and has its 1 at j or later.
template <class T>
struct Reflections {
  Rows<T> vectors;
  T* taus;
  std::int64_t count;

  /// Replaces each of `rows` rows x with Q'x.
  void reduce(Rows<T> x, std::int64_t rows) const;
  /// Replaces each with Q x. It saves work to know that they are those of the identity.
  void expand(Rows<T> x, std::int64_t rows, bool are_identity = false) const;
};

/// Factors the m by n matrix whose columns are the rows of `a`. The first k = min(m, n) become Q's
/// vectors, and the n rows of `r`, which hold zeros, become the columns of R.
template <class T>
Reflections<T> factor_qr(Rows<T> a, std::int64_t m, std::int64_t n, T* taus, Rows<T> r);

/// The same, with each column at a scale of its own. The columns of R are left at that scale, and
/// `scales` takes the n powers of two that restore them.
template <class T>
Reflections<T> factor_scaled_qr(Rows<T> a, std::int64_t m, std::int64_t n, T* taus, Rows<T> r,
                                T* scales) {
  for (std::int64_t j = 0; j < n; ++j) scales[j] = normalize(a.from(j), 1);
  return factor_qr(a, m, n, taus, r);
}

}  // namespace xtape::detail
