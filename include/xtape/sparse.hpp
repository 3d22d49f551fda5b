/// \file
/// Sparse matrices, their products and solves, and sparse Jacobians and Hessians.
///
/// Values are float32, float64, complex64 or complex128. All that is computed from them is
/// differentiable to any order, in both modes. A matrix has fewer than 2^31 rows, columns and
/// stored entries.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "xtape/derivatives.hpp"
#include "xtape/tensor.hpp"
#include "xtape/variable.hpp"

namespace xtape::detail {
class SparsePattern;
struct SparseAccess;
}  // namespace xtape::detail

namespace xtape::sparse {

/// An immutable pattern of stored entries, which copies share, and a vector of their values,
/// through which gradients flow. An entry stays stored when its value is 0.
class XTAPE_API Matrix {
 public:
  /// `values[i]` at row `rows[i]` and column `columns[i]`, in any order. Repeats add up. An index
  /// outside `shape` is a ValueError.
  Matrix(const Tensor& rows, const Tensor& columns, const Tensor& values, const Shape& shape);

  /// The elements of a dense matrix that are not 0.
  static Matrix from_dense(const Tensor& a);

  // No move: it always has a pattern.
  Matrix(const Matrix&) = default;
  Matrix& operator=(const Matrix&) = default;
  ~Matrix() = default;

  /// The numbers of rows and of columns.
  const Shape& shape() const;
  /// The type of the values.
  DType dtype() const { return values_.dtype(); }
  /// The row of each stored entry, as int64.
  Tensor rows() const;
  /// The column of each stored entry, as int64.
  Tensor columns() const;
  /// The value of each stored entry: row by row, and from left to right.
  Tensor values() const { return values_; }

  /// The same pattern with other values, in the order of `values()`. Whatever has been worked out
  /// from the pattern, such as a solve's ordering, is shared.
  Matrix with_values(const Tensor& values) const;

  /// The matrix with its zeros written out.
  Tensor to_dense() const;

 private:
  friend struct detail::SparseAccess;
  Matrix(std::shared_ptr<const detail::SparsePattern> pattern, Tensor values);

  std::shared_ptr<const detail::SparsePattern> pattern_;
  Tensor values_;
};

/// The square matrix with this vector on its diagonal.
XTAPE_API Matrix diag(const Tensor& diagonal);

/// The main diagonal, as a dense vector.
XTAPE_API Tensor diag_part(const Matrix& a);

/// Rows for columns.
XTAPE_API Matrix transpose(const Matrix& a);

/// The sum, which stores what either stores.
XTAPE_API Matrix operator+(const Matrix& a, const Matrix& b);
/// The difference, which stores what either stores.
XTAPE_API Matrix operator-(const Matrix& a, const Matrix& b);
/// Each value negated.
XTAPE_API Matrix operator-(const Matrix& a);
/// Each value times a number, or a tensor of rank 0.
XTAPE_API Matrix operator*(const Matrix& a, const Operand& scale);
/// The same.
XTAPE_API Matrix operator*(const Operand& scale, const Matrix& a);
/// Each value divided by a number, or a tensor of rank 0.
XTAPE_API Matrix operator/(const Matrix& a, const Operand& scale);

/// `a` times a dense vector, or times each matrix of `b`, whose shape is then [..., n, k].
XTAPE_API Tensor matmul(const Matrix& a, const Tensor& b);

/// A dense vector, or each row of a tensor of shape [..., m], times `b`.
XTAPE_API Tensor matmul(const Tensor& a, const Matrix& b);

/// The product, which stores each entry that two stored ones contribute to.
XTAPE_API Matrix matmul(const Matrix& a, const Matrix& b);

/// How `solve` factors.
struct SolveOptions {
  /// Whether the matrix, both of whose triangles are stored, is symmetric (or Hermitian) and
  /// positive definite. It is then factored by Cholesky's method, which is faster than LU.
  bool positive_definite = false;
};

/// The `x` with `a x = b`, where `b` is as in `matmul`. Derivatives use the same factors. A matrix
/// that is singular to working precision, not finite, or not what `options` say is a ValueError.
XTAPE_API Tensor solve(const Matrix& a, const Tensor& b, SolveOptions options = {});

/// The function from `b` to `solve(a, b, options)`. It factors `a` once, at its first call.
XTAPE_API Function factorized(const Matrix& a, SolveOptions options = {});

/// How `conjugate_gradients` iterates.
struct ConjugateGradientOptions {
  /// It stops when the residual's norm is this share of `b`'s. By default, 1e-10 in float64 and
  /// 1e-6 in float32.
  std::optional<double> tolerance = none;
  /// More is a ValueError. By default, ten times the size of `b`, and at least 100.
  std::optional<std::int64_t> max_iterations = none;
  /// A symmetric, positive definite function that is roughly the inverse of `a`.
  Function preconditioner = nullptr;
};

/// The `x` with `a(x) = b`, where `a` is linear, symmetric and positive definite, and `b` is a real
/// tensor of any shape. Derivatives, in `b` and in what `a` captures, cost one more solve each and
/// keep no iterations. A function that proves not to be such is a ValueError.
XTAPE_API Tensor conjugate_gradients(const Function& a, const Tensor& b,
                                     const ConjugateGradientOptions& options = {});

/// The function that gives the Jacobian of `f` as a matrix, with a row for each element of `f(x)`
/// and a column for each of `x`. The pattern follows from the ops that `f` runs, whatever their
/// values, and is found again only if those ops change. A call costs one run of `f`, and a sweep
/// for each group of columns that share no row.
XTAPE_API std::function<Matrix(const Tensor&)> jacobian(Function f);

/// The same for the second derivatives of the sum of `f`.
XTAPE_API std::function<Matrix(const Tensor&)> hessian(Function f);

/// Reads a Matrix Market file of any layout, field and symmetry, as float64 or complex128. A
/// malformed or cut file is an IoError that names the line.
XTAPE_API Matrix load_matrix_market(const std::string& path);

/// Writes a Matrix Market file, atomically, whose values read back exactly.
XTAPE_API void save_matrix_market(const std::string& path, const Matrix& a);

/// Reads what `scipy.sparse.save_npz` writes. Integers and booleans load as float64.
XTAPE_API Matrix load_npz(const std::string& path);

/// Writes a file for `scipy.sparse.load_npz`, atomically.
XTAPE_API void save_npz(const std::string& path, const Matrix& a);

}  // namespace xtape::sparse
