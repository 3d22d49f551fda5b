// Plane rotations, and the QR iterations that diagonalize a small band matrix with them.
#pragma once

#include <cmath>
#include <cstdint>

#include "linalg/reflections.hpp"

namespace xtape::detail {

/// `std::hypot`, without its cost unless the squares would underflow. They cannot overflow here.
inline double length_of(double x, double y) {
  const double squares = x * x + y * y;
  return squares > 1e-280 ? std::sqrt(squares) : std::hypot(x, y);
}

/// The rotation that turns (x, y) into (length, 0).
struct Rotation {
  Rotation(double x, double y) : length(length_of(x, y)) {
    if (length < 1e-290) return;
    c = x / length;
    s = y / length;
  }
  double length, c = 1, s = 0;
};

/// The vectors of one diagonal block: rows that are zeros outside the columns [first, last).
template <class T>
struct Basis {
  Rows<T> rows;
  std::int64_t first, last;

  /// Turns vectors i and j as the rotation turned x and y.
  void rotate(std::int64_t i, std::int64_t j, const Rotation& by) const {
    const std::int64_t begin = first / kernels::line<T> * kernels::line<T>;
    kernels::orthogonal_kernels(kernels::Width::narrow)
        .of<T>()
        .rotate(rows[i] + begin, rows[j] + begin, round_up(last, kernels::line<T>) - begin,
                static_cast<T>(by.c), static_cast<T>(by.s));
  }
  void negate(std::int64_t i) const {
    for (std::int64_t j = first; j < last; ++j) rows[i][j] = -rows[i][j];
  }
};

/// A matrix of a diagonal and the one above it, which a symmetric one has below it too. Its largest
/// element is not far above 1.
struct Band {
  double *diagonal, *beside;
};

/// Leaves the eigenvalues of a block of a symmetric tridiagonal matrix on its diagonal, in no
/// order, and turns its vectors to match. False if the iteration did not converge.
template <class T>
bool iterate_tridiagonal(Band band, const Basis<T>& vectors);

/// The same for the singular values of a block of a bidiagonal matrix. It may have one more column
/// than it has rows, and the last right vector then becomes the one that it sends to 0.
template <class T>
bool iterate_bidiagonal(Band band, const Basis<T>& left, const Basis<T>& right);

}  // namespace xtape::detail
