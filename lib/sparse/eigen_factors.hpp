// Eigen's sparse orderings and factorisations, in float64, behind one small interface.
#pragma once

#include <memory>
#include <vector>

#include "sparse/compressed.hpp"

namespace xtape::detail {

// A matrix here is square, and is given by its columns: as the compressed rows of its transpose.

/// The columns in an order that keeps the factors sparse. For Cholesky's method the matrix is a
/// triangle, with its whole diagonal.
Int32s fill_reducing_order(const CompressedRows& columns, bool for_cholesky);

class EigenFactors {
 public:
  /// L D L' of the symmetric matrix that has this upper triangle, in the order given.
  static std::unique_ptr<EigenFactors> cholesky(const CompressedRows& columns,
                                                const std::vector<double>& values);
  /// L U with partial pivoting. No column may be empty.
  static std::unique_ptr<EigenFactors> lu(const CompressedRows& columns,
                                          const std::vector<double>& values);

  EigenFactors() = default;
  EigenFactors(const EigenFactors&) = delete;
  EigenFactors& operator=(const EigenFactors&) = delete;
  virtual ~EigenFactors() = default;

  /// The diagonal of D or U, in the order of elimination. If the factoring stopped, the last is 0.
  virtual std::vector<double> pivots() const = 0;

  /// Replaces `b` with the solution. Several threads may call it at once.
  virtual void solve(std::vector<double>& b, bool transposed) const = 0;
};

}  // namespace xtape::detail
