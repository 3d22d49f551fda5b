// Diagonalizes a band matrix by halves, which leaves most of the work to `gemm`.
#pragma once

#include "linalg/rotations.hpp"

namespace xtape::detail {

/// `iterate_tridiagonal`, for a block of any size.
template <class T>
bool diagonalize_tridiagonal(Band band, const Basis<T>& vectors);

/// `iterate_bidiagonal`, for a block of any size.
template <class T>
bool diagonalize_bidiagonal(Band band, const Basis<T>& left, const Basis<T>& right);

}  // namespace xtape::detail
