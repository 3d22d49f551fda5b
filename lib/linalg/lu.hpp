// The LU factors of a batch of matrices, and solves with them. Nothing here is recorded by a tape.
#pragma once

#include <cstdint>

#include "kernels/matrix.hpp"
#include "xtape/tensor.hpp"

namespace xtape::detail {

/// Factors square matrices, or the `real_form` of complex ones, into one tensor that `Lu` reads. A
/// pivot that rounding errors can account for becomes 0, so a singular matrix shows as such at any
/// scale.
Tensor lu_of(const char* function, const Tensor& a);

/// One matrix of `lu_of`: P S A = L U, where S scales rows by powers of two.
template <class T>
struct Lu {
  kernels::Matrix<T> factors;  // n rows as `factor_lu` leaves them, then its swaps, then S
  std::int64_t n;

  T pivot(std::int64_t k) const { return *factors.from(k, k).data; }
  /// The row that step k swapped with row k.
  std::int64_t swapped(std::int64_t k) const {
    return static_cast<std::int64_t>(*factors.from(n, k).data);
  }
  T scale(std::int64_t row) const { return *factors.from(n + 1, row).data; }

  /// Overwrites B, which is n by `columns`, with the X of A X = B, or of A'X = B if `adjoint`.
  void solve(T* b, std::int64_t columns, bool adjoint) const;
};

/// The X of A X = B, or of A'X = B if `adjoint`. The caller has checked B's dtype and shape.
/// The transpose of a complex matrix is conjugated.
Tensor lu_solve(const char* function, const Tensor& lu, const Tensor& b, bool adjoint);

/// The same, for the lower or upper triangles of `a`.
Tensor triangle_solve(const char* function, const Tensor& a, const Tensor& b, bool lower,
                      bool adjoint);

}  // namespace xtape::detail
