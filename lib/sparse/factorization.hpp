// A square matrix in float64 as triangular factors, with its rows and columns in the order of
// elimination.
#pragma once

#include <vector>

namespace xtape::detail {

class Factorization {
 public:
  Factorization() = default;
  Factorization(const Factorization&) = delete;
  Factorization& operator=(const Factorization&) = delete;
  virtual ~Factorization() = default;

  /// In order. If the factoring stopped, the last is the one that stopped it.
  virtual std::vector<double> pivots() const = 0;

  /// Replaces `b` with the solution. Several threads may call it at once.
  virtual void solve(std::vector<double>& b, bool transposed) const = 0;
};

}  // namespace xtape::detail
