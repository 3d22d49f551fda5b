// The divided differences f[w_i, w_j, ...] of a function at the eigenvalues of one matrix, of which
// the derivatives of the matrix function are made.
//
// A quotient of differences loses its digits as the points close in, and a mean of derivatives
// gains them. The mean is taken wherever the quotient's rounding can account for their
// disagreement, so nothing need be known about the scale on which f varies.
#pragma once

#include <cstdint>
#include <vector>

namespace xtape::detail {

class DividedDifferences {
 public:
  /// The n `points` ascend, and row k of `table` is the k-th derivative of f at them, for k below
  /// `rows`. `epsilon` is that of the dtype they were computed in. Each difference is of `order`.
  DividedDifferences(const double* points, const double* table, std::int64_t n, std::int64_t rows,
                     std::int64_t order, double epsilon);

  /// The difference at the `order + 1` points with these indices.
  double at(const std::int64_t* indices) { return evaluate(indices, false); }

  /// Adds to `gradient`, which is like `table`, `weight` times the gradient of that difference.
  void add_gradient(const std::int64_t* indices, double weight, double* gradient);

 private:
  // The difference at a run of the chosen points.
  struct Cell {
    double value, error;
    bool is_mean;
  };

  double evaluate(const std::int64_t* indices, bool for_any_function);
  Cell combine(std::int64_t low, std::int64_t high, bool for_any_function);
  void spread(std::int64_t low, std::int64_t high, double weight, double* gradient);
  Cell& cell(std::int64_t low, std::int64_t high) { return cells_[low * (order_ + 1) + high]; }

  const double *points_, *table_;
  std::int64_t n_, rows_, order_;
  double epsilon_, largest_;
  std::vector<double> close_;  // for each order, the gap under which a quotient is doubtful
  std::vector<std::int64_t> chosen_;
  std::vector<Cell> cells_;
};

}  // namespace xtape::detail
