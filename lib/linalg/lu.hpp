// The LU factors of a batch of matrices, which an op keeps so that its derivatives can reuse them.
#pragma once

#include "xtape/tensor.hpp"

namespace xtape::detail {

/// As `factor_lu` leaves them. No tape knows these tensors.
struct Lu {
  Tensor factors;  // [..., n, working_stride(n)]
  Tensor pivots;   // [..., 1, n], int32

  bool defined() const { return factors.defined(); }
};

/// Factors square float32 or float64 matrices. A pivot that is no larger than its own rounding
/// error becomes 0, so that most singular matrices show as such, whatever their scale.
Lu lu_of(const char* function, const Tensor& a);

/// A ValueError that names the first zero on the diagonals of the first n columns, if there is one.
void check_regular(const char* function, const Tensor& triangles);

/// The X of A X = B, or of A'X = B if `adjoint`. The caller has checked B's dtype and shape.
Tensor lu_solve(const char* function, const Lu& lu, const Tensor& b, bool adjoint);

/// The same, for the lower or upper triangles of `a`.
Tensor triangle_solve(const char* function, const Tensor& a, const Tensor& b, bool lower,
                      bool adjoint);

/// `linalg::inv(a)`, recorded as usual, from factors that are at hand.
Tensor inverse_from(const char* function, const Lu& lu, const Tensor& a);

}  // namespace xtape::detail
