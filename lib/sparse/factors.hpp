// The factors of one sparse matrix: ordered, scaled, and checked to be worth solving with.
#pragma once

#include <memory>

#include "core/doubles.hpp"
#include "sparse/factorization.hpp"
#include "sparse/pattern.hpp"

namespace xtape::detail {

/// A complex matrix is factored as the real one of twice the size that acts on the parts of a
/// vector, as they lie in memory. The transpose of that stands for its adjoint.
class SparseFactors {
 public:
  /// The matrix is square and not empty. `values` are its own, or their parts, as doubles that were
  /// rounded to `dtype`. What cannot be factored is a ValueError from `function`.
  SparseFactors(const char* function, const SparsePattern& pattern, const double* values,
                DType dtype, bool positive_definite);

  /// Replaces `b` with the solution.
  void solve(Doubles& b, bool adjoint) const;

 private:
  struct Matrix;

  bool try_cholesky(const Matrix& a);
  void factor_lu(const Matrix& a);
  void check_pivots(const Matrix& a, const Doubles& pivots) const;

  std::shared_ptr<const FactorPlan> plan_;
  Doubles row_scales_, column_scales_;  // powers of two
  std::unique_ptr<const Factorization> factors_;
};

}  // namespace xtape::detail
