// The orthogonal decompositions of one matrix, in float or double. It is finite, no dimension is 0,
// and k is min(rows, columns). Results are row-major.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/doubles.hpp"
#include "kernels/matrix.hpp"

namespace xtape::detail {

/// The dtype to decompose in. With a short side, float32 would lose digits and save little time.
inline DType decomposing_dtype(DType dtype, std::int64_t rows, std::int64_t columns) {
  return std::min(rows, columns) <= 16 ? float64 : dtype;
}

/// The relative error of results in `dtype` that were computed in `working`.
inline double decomposition_noise(DType dtype, DType working) {
  return (dtype == working ? 16 : 2) * epsilon_of(dtype);
}

/// `q` is rows by k, and `r` is k by columns.
template <class T>
void decompose_qr(kernels::Matrix<T> a, std::int64_t rows, std::int64_t columns, T* q, T* r);

/// Reads the lower triangle. The largest element of each vector is positive. False if the iteration
/// did not converge.
template <class T>
bool decompose_symmetric(kernels::Matrix<T> a, std::int64_t n, T* values, T* vectors);

/// `u` is rows by k, and `v` is columns by k. The largest element of each column of `v` is
/// positive. False if the iteration did not converge.
template <class T>
bool decompose_singular(kernels::Matrix<T> a, std::int64_t rows, std::int64_t columns, T* s, T* u,
                        T* v);

}  // namespace xtape::detail
