/// \file
/// Linear algebra on the last two axes. Leading axes are batches, and broadcast.
///
/// `matrix_transpose`, `diag`, `diag_part`, `band_part` and `trace` only move or add elements. The
/// rest take float32 and float64, and a NaN or an infinity in a matrix that they decompose is a
/// ValueError. `cholesky`, `inv`, `det`, `slogdet`, `eig` and the solvers of square systems take
/// complex matrices too, whose transposes are then conjugated. All are differentiable to any order,
/// in both modes.
#pragma once

#include <cstdint>
#include <optional>

#include "xtape/derivatives.hpp"
#include "xtape/tensor.hpp"

namespace xtape::linalg {

/// Swaps the last two axes, without a copy.
XTAPE_API Tensor matrix_transpose(const Tensor& a);

/// Square matrices with the last axis of `diagonal` on their diagonals, and zeros elsewhere.
XTAPE_API Tensor diag(const Tensor& diagonal);

/// The main diagonal of each matrix, which need not be square.
XTAPE_API Tensor diag_part(const Tensor& a);

/// Keeps `lower` diagonals below the main one and `upper` above it, and zeros the rest. A negative
/// count keeps all: `band_part(a, -1, 0)` is the lower triangle.
XTAPE_API Tensor band_part(const Tensor& a, std::int64_t lower, std::int64_t upper);

/// The sum of the main diagonal.
XTAPE_API Tensor trace(const Tensor& a);

/// The lower-triangular `l` with `a = l l^T`. It reads the lower triangle of `a`, and its gradient
/// is symmetric. A matrix that is not positive definite is a ValueError naming the batch and pivot.
XTAPE_API Tensor cholesky(const Tensor& a);

/// The `x` with `a x = b`, where `factor` is `cholesky(a)`. `b` is as in `solve`.
XTAPE_API Tensor cholesky_solve(const Tensor& factor, const Tensor& b);

/// Which system `triangular_solve` solves.
struct TriangularOptions {
  bool lower = true;     ///< Whether the lower triangle of `a` is read, or the upper.
  bool adjoint = false;  ///< Whether to solve `a^T x = b`.
};

/// The `x` with `a x = b`, for a triangular `a`. `b` is as in `solve`. A zero on the diagonal is a
/// ValueError.
XTAPE_API Tensor triangular_solve(const Tensor& a, const Tensor& b, TriangularOptions options = {});

/// The `x` with `a x = b`, by LU with partial pivoting. `b` is `[..., n, k]`, or one vector `[n]`.
/// A singular matrix is a ValueError naming the batch and pivot.
XTAPE_API Tensor solve(const Tensor& a, const Tensor& b);

/// The `x` with `a x = b`, for the `a` that has `diagonal`, `[..., n]`, with `lower` below it and
/// `upper` above. Those two have `n - 1` elements, or else `n`, of which the first of `lower` and
/// the last of `upper` are not read. `b` is as in `solve`. It pivots, and takes time linear in `n`.
/// A singular matrix is a ValueError naming the batch and pivot.
XTAPE_API Tensor tridiagonal_solve(const Tensor& lower, const Tensor& diagonal, const Tensor& upper,
                                   const Tensor& b);

/// The `x` that minimizes `|a x - b|` or, if `a` is wide, the least `x` with `a x = b`, by QR. `b`
/// is as in `solve`. A matrix without full rank is a ValueError: see `min_norm_lstsq`.
XTAPE_API Tensor lstsq(const Tensor& a, const Tensor& b);

/// The shortest `x` that minimizes `|a x - b|`, at any rank. It is `pinv(a)` times `b`, or with
/// `rcond` that of `truncated_pinv`. `b` is as in `solve`.
XTAPE_API Tensor min_norm_lstsq(const Tensor& a, const Tensor& b,
                                std::optional<double> rcond = none);

/// The pseudo-inverse of an `m` by `n` matrix: `truncated_pinv` with an `rcond` of `max(m, n, 16)`
/// epsilons. Its derivatives are exact along changes that keep the rank.
XTAPE_API Tensor pinv(const Tensor& a);

/// The pseudo-inverse, with the singular values up to `rcond` times the largest taken for zeros, in
/// its derivatives too.
XTAPE_API Tensor truncated_pinv(const Tensor& a, double rcond);

/// The inverse. A singular matrix is a ValueError naming the batch and pivot.
XTAPE_API Tensor inv(const Tensor& a);

/// The determinant. Its derivatives are right at singular matrices too.
XTAPE_API Tensor det(const Tensor& a);

/// A determinant as `sign * exp(log_abs_det)`.
struct SLogDet {
  Tensor sign;         ///< Of magnitude 1, or 0 for a singular matrix.
  Tensor log_abs_det;  ///< Real. Minus infinity if singular, where the gradient is an error.
};

/// The determinant in a form that neither overflows nor underflows.
XTAPE_API SLogDet slogdet(const Tensor& a);

/// `a = q r`, for an `m` by `n` matrix with `k = min(m, n)`.
struct QR {
  Tensor q;  ///< `[..., m, k]`, with orthonormal columns.
  Tensor r;  ///< `[..., k, n]`, upper triangular.
};

/// The reduced QR decomposition. Its gradient needs the first `k` columns to be independent.
XTAPE_API QR qr(const Tensor& a);

/// `a = u diag(s) v^T`, for an `m` by `n` matrix with `k = min(m, n)`.
struct SVD {
  Tensor s;  ///< `[..., k]`, descending.
  Tensor u;  ///< `[..., m, k]`, with orthonormal columns.
  Tensor v;  ///< `[..., n, k]`, with orthonormal columns.
};

/// The reduced singular value decomposition. Where values repeat, gradients stay finite: they
/// leave out the turning of those values' vectors among themselves.
XTAPE_API SVD svd(const Tensor& a);

/// `a = vectors diag(values) vectors^T`.
struct Eigh {
  Tensor values;   ///< `[..., n]`, ascending.
  Tensor vectors;  ///< `[..., n, n]`, a column for each value.
};

/// The eigendecomposition of a symmetric matrix. It reads the lower triangle, and its gradient is
/// symmetric. Repeated values are treated as in `svd`.
XTAPE_API Eigh eigh(const Tensor& a);

/// `v diag(f(w)) v^T`, where `w` and `v` are `eigh(a)`: `symmetric_function(a, xtape::sqrt)` is a
/// matrix's square root. `f` maps each element of `[..., n]` by itself, and all of a matrix's
/// alike. Derivatives in `a`, and in what `f` captures, are exact where eigenvalues repeat too.
XTAPE_API Tensor symmetric_function(const Tensor& a, const Function& f);

/// `a vectors = vectors diag(values)`. Both are complex.
struct Eig {
  Tensor values;   ///< `[..., n]`, ascending by real part and then by imaginary part.
  Tensor vectors;  ///< `[..., n, n]`: columns of length 1, whose largest elements are positive.
};

/// The eigendecomposition of any square matrix. Repeated values are treated as in `svd`. Where one
/// lacks independent vectors, the gradient is a ValueError.
XTAPE_API Eig eig(const Tensor& a);

/// The matrix exponential, by a Taylor polynomial with scaling and squaring.
XTAPE_API Tensor expm(const Tensor& a);

}  // namespace xtape::linalg
