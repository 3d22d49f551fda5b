// Sparse Cholesky factors, by supernodes.
#pragma once

#include <memory>

#include "core/pool.hpp"
#include "sparse/factorization.hpp"
#include "sparse/supernodes.hpp"

namespace xtape::detail {

class SparseCholesky final : public Factorization {
 public:
  /// `values` are those of the triangle that `plan` was made from.
  SparseCholesky(std::shared_ptr<const Supernodes> plan, const double* values);

  /// Whether every pivot was above 0, so that it can solve.
  bool is_complete() const { return stopped_at_ < 0; }
  std::vector<double> pivots() const override;
  void solve(std::vector<double>& b, bool transposed) const override;

 private:
  std::shared_ptr<const Supernodes> plan_;
  Scratch<double> factor_;
  std::int32_t widest_ = 0, stopped_at_ = -1;
};

}  // namespace xtape::detail
