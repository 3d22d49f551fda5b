// Cholesky, LU and triangular solves of one matrix, over raw pointers, for float and double.
//
// Each halves its matrix until a small kernel can take it, which leaves nearly all the work to
// `gemm`. A matrix that is written has contiguous rows, `stride` apart.
#pragma once

#include <cstdint>

#include "kernels/copy.hpp"

namespace xtape::detail {

using kernels::copy_matrix;
using kernels::Matrix;

/// A row stride for working space, which keeps a column from crowding into few sets of the cache.
inline std::int64_t working_stride(std::int64_t columns) {
  return columns >= 128 && columns % 32 == 0 ? columns + 16 : columns;
}

/// The largest absolute value, or NaN if any element is not finite.
template <class T>
T largest_magnitude(const T* a, std::int64_t stride, std::int64_t rows, std::int64_t columns);

/// The part of a square matrix that is read.
template <class T>
struct Triangle {
  Matrix<T> matrix;
  bool lower;
  bool unit = false;  // whether the diagonal counts as ones

  Triangle transposed() const { return {matrix.transposed(), !lower, unit}; }
  /// The triangle that starts at diagonal element `index`.
  Triangle from(std::int64_t index) const { return {matrix.from(index, index), lower, unit}; }
};

/// Overwrites B, which is n by `columns`, with the X of A X = B.
template <class T>
void solve_triangle(Triangle<T> a, std::int64_t n, T* b, std::int64_t stride, std::int64_t columns);

/// Overwrites the upper triangle of A with the U of A = U'U, and the rest with rubbish. Returns n,
/// or else the index of the first pivot that is not positive, which is left on the diagonal.
template <class T>
std::int64_t factor_cholesky(T* a, std::int64_t stride, std::int64_t n);

/// Overwrites A with L, whose diagonal is ones, and U, where P A = L U. P swaps rows j and
/// `pivots[j]` for each j in turn. A singular matrix leaves a zero on the diagonal.
template <class T>
void factor_lu(T* a, std::int64_t stride, std::int64_t n, std::int32_t* pivots);

}  // namespace xtape::detail
