// The loops under the orthogonal decompositions: Householder reflections, plane rotations, and sums
// over the poles of a secular equation.
//
// Every vector is a row that starts on a line of the cache and is padded with zeros to whole lines,
// so no loop has a tail, and no load straddles two lines.
#pragma once

#include <cstdint>

#include "kernels/dispatch.hpp"

namespace xtape::kernels {

/// The elements in a line.
template <class T>
inline constexpr std::int64_t line = 64 / sizeof(T);

/// In a matrix whose largest element is near 1, what is shorter counts as 0. Anything longer has a
/// square that keeps all its digits.
template <class T>
inline constexpr T negligible = sizeof(T) == 4 ? T{0x1p-40} : static_cast<T>(0x1p-459);

/// Rows that are `stride` apart, of which `length` elements matter. Both are in whole lines.
template <class T>
struct Rows {
  T* data;
  std::int64_t stride, length;

  __attribute__((always_inline)) T* operator[](std::int64_t row) const {
    return data + row * stride;
  }
  /// The rows from `row` on, each from the line that holds `column`.
  __attribute__((always_inline)) Rows from(std::int64_t row, std::int64_t column = 0) const {
    const std::int64_t skipped = column / line<T> * line<T>;
    return {data + row * stride + skipped, stride, length - skipped};
  }
};

/// A reflection is I - tau v v', where v is zeros, then a 1, and then anything.
template <class T>
struct ReflectionKernels {
  /// Overwrites x with the v whose 1 is `at`, and whose reflection clears all that follows that
  /// place in x. Returns what it leaves there.
  T (*make)(T* x, std::int64_t length, std::int64_t at, T& tau);

  /// Reflects `count` rows.
  void (*reflect)(Rows<T> rows, std::int64_t count, const T* v, T tau);

  /// x, y = c x + s y, c y - s x.
  void (*rotate)(T* x, T* y, std::int64_t length, T c, T s);

  /// Reflects a symmetric matrix from both sides until it is tridiagonal. Row j becomes the v whose
  /// 1 is at j + 1. `a` has rows of zeros up to a multiple of 4, and `work` is 3 rows of zeros.
  void (*tridiagonalize)(Rows<T> a, std::int64_t n, double* diagonal, double* beside, T* taus,
                         Rows<T> work);

  /// Reflects the matrix whose columns are the k rows of `a` until it is upper bidiagonal. Row j
  /// becomes the left v whose 1 is at j, and row j of `right`, which holds zeros, the right v whose
  /// 1 is at j + 1. `work` is 2 rows of zeros.
  void (*bidiagonalize)(Rows<T> a, std::int64_t k, double* diagonal, double* beside, T* taus,
                        Rows<T> right, T* right_taus, Rows<T> work);
};

/// The poles of 1 + sum(weight / (pole - x)), which are the values or else their squares. A place x
/// is given as an offset from one pole, so that its distance from each has all its digits.
struct Poles {
  const double* values;  // padded with a large one
  std::int64_t count;
  bool squared;
};

/// The terms of the poles below x and above it, and their derivatives.
struct SecularSums {
  double below, above, slope_below, slope_above;
};

struct SecularKernels {
  /// `weights` is padded with zeros. `origin` is the value of the pole that x is `offset` from.
  SecularSums (*sums)(const Poles& poles, const double* weights, double origin, double offset);

  /// The weights for which the given roots are exact. Root i lies next above `values[i]`.
  void (*exact_weights)(const Poles& poles, const double* origins, const double* offsets,
                        double* weights);

  /// Sets `quotients` to z / (pole - x). Gives the sum of their squares, and that of the squares of
  /// their products with the values. `z` is padded with zeros.
  void (*quotients)(const Poles& poles, const double* z, double origin, double offset,
                    double* quotients, double* squares);
};

struct OrthogonalKernels : ByType<ReflectionKernels> {
  SecularKernels secular;
};

XTAPE_WIDE_KERNEL_TABLE(OrthogonalKernels, orthogonal_kernels)

}  // namespace xtape::kernels
