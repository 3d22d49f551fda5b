// Linear algebra on a few terms, with choices made by `select`.
//
// It covers the matrices whose results are beyond doubt. What is `expected` of one says where that
// ends, and the eager ops, which have careful ways and messages, take over.
#pragma once

#include "compile/loops/number.hpp"

namespace xtape::detail::loops {

using Column = std::vector<Number>;

/// By rows.
struct SmallMatrix {
  std::int64_t columns;
  std::vector<Number> elements;

  Number& operator()(std::int64_t i, std::int64_t j) { return elements[i * columns + j]; }
  Number operator()(std::int64_t i, std::int64_t j) const { return elements[i * columns + j]; }
};

class Algebra {
 public:
  /// If `can_defer`, a matrix that is merely ill-scaled is beyond it too.
  explicit Algebra(bool can_defer) : can_defer_(can_defer) {}

  /// Laid out as `lu_of` does it.
  SmallMatrix lu(SmallMatrix a);
  Column lu_solve(const SmallMatrix& lu, Column b, bool adjoint);
  Column triangular_solve(const SmallMatrix& a, Column b, bool lower, bool adjoint);
  SmallMatrix inverse(const SmallMatrix& lu, bool adjoint);
  Number determinant(const SmallMatrix& lu);
  /// The determinant's sign, and the logarithm of its size.
  Column log_determinant(const SmallMatrix& lu);
  /// The gradient of the determinant or, with a direction, its derivative along that.
  SmallMatrix cofactors(const SmallMatrix& lu, const SmallMatrix* direction);
  SmallMatrix cholesky(const SmallMatrix& a);
  SmallMatrix cholesky_gradient(const SmallMatrix& l, const SmallMatrix& grad);

  /// Conditions without which the results are not to be used.
  std::vector<Number> expected;

 private:
  void expect_normal(Number x);

  bool can_defer_;
};

}  // namespace xtape::detail::loops
