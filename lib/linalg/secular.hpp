// The secular equation, 1 + sum(z^2 / (pole - x)) = 0. Its roots are the eigenvalues of a diagonal
// matrix plus z z', and the squared singular values of one with z in place of a row of zeros.
#pragma once

#include <cstdint>

#include "linalg/reflections.hpp"

namespace xtape::detail {

/// Solves in double. T, float or double, is the precision that the vectors are wanted in.
template <class T>
class SecularEquation {
 public:
  /// The values ascend strictly, none is far above 1, and no element of z is 0. If `squared`, the
  /// poles are their squares, and the first is 0.
  SecularEquation(const double* values, const double* z, std::int64_t count, bool squared);

  /// Root i, or if `squared` its square root.
  double value(std::int64_t i) const;

  /// Sets row i of `right` to the eigenvector or right singular vector of root i, and if `squared`
  /// that of `left` to the left one. Element j belongs to pole `order[j]`.
  void find_vectors(const std::int64_t* order, Rows<T> right, Rows<T> left) const;

 private:
  void find_root(std::int64_t i);
  double distance(std::int64_t from, std::int64_t to) const;

  ZeroRows<double> room_;
  double *values_, *weights_, *origins_, *offsets_, *z_;
  kernels::Poles poles_;
  const kernels::SecularKernels& kernels_;
};

}  // namespace xtape::detail
