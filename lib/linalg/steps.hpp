// The ops that other functions of linear algebra are made of. Their errors name `caller`.
#pragma once

#include "xtape/linalg.hpp"

namespace xtape::detail {

/// `lu_of(a)`. It has no gradient: an op that reads it takes `a` too, and answers for both.
Tensor lu_for(const char* caller, const Tensor& a);

/// The X of A X = B, or of A'X = B if `adjoint`, where `lu` is `lu_for(a)` and B holds matrices.
Tensor lu_solve_for(const char* caller, const Tensor& a, const Tensor& lu, const Tensor& b,
                    bool adjoint);

/// `linalg::triangular_solve`, where B holds matrices.
Tensor triangular_solve_for(const char* caller, const Tensor& a, const Tensor& b,
                            linalg::TriangularOptions options);

/// `linalg::eigh`.
linalg::Eigh eigh_for(const char* caller, const Tensor& a);

/// `linalg::svd`.
linalg::SVD svd_for(const char* caller, const Tensor& a);

}  // namespace xtape::detail
