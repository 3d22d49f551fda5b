// What the search of `least_squares` asks of the residuals, whatever form their Jacobian is kept
// in.
#pragma once

#include <functional>
#include <memory>

#include "optim/search.hpp"

namespace xtape::detail {

/// A Jacobian J at one point.
class Jacobian {
 public:
  /// Gives the shortest `p` that minimizes `|J p + r|^2 + damping |p|^2`, where lengths of `p` are
  /// in the units that it was made for. The damping may be 0, and J of any rank.
  using StepFinder = std::function<Doubles(const Doubles& r, double damping)>;

  Jacobian() = default;
  Jacobian(const Jacobian&) = delete;
  Jacobian& operator=(const Jacobian&) = delete;
  virtual ~Jacobian() = default;

  /// Whether its steps are still worth taking once the cost can no longer show their gain.
  virtual bool polishes() const { return true; }

  /// NaN or infinite if any element of the column is.
  virtual Doubles column_lengths() const = 0;
  virtual Doubles times(const Doubles& p) const = 0;
  virtual Doubles transposed_times(const Doubles& r) const = 0;
  /// An unknown whose unit is 0 does not move. It may refer to this.
  virtual StepFinder step_finder(const Doubles& units) const = 0;
};

/// The Jacobian at a vector `x`, with each row times its weight.
using Linearizer =
    std::function<std::unique_ptr<Jacobian>(const Tensor& x, const Doubles& row_weights)>;

/// Dense Jacobians, whose steps come from a singular value decomposition. It refers to `residuals`.
Linearizer dense_jacobians(Subject& residuals);

/// Sparse Jacobians, whose steps come from Cholesky factors of J'J. It refers to `residuals` too.
Linearizer sparse_jacobians(Subject& residuals);

/// The share of the largest singular value below which one is rounding error, for a Jacobian of
/// this many rows whose columns have one length.
double rank_threshold(DType dtype, std::int64_t rows);

}  // namespace xtape::detail
