#include "linalg/divided_differences.hpp"

#include <algorithm>
#include <cmath>

#include "core/check.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

double factorial(int64_t k) { return k <= 1 ? 1 : static_cast<double>(k) * factorial(k - 1); }

}  // namespace

DividedDifferences::DividedDifferences(const double* points, const double* table, int64_t n,
                                       int64_t rows, int64_t order, double epsilon)
    : points_(points),
      table_(table),
      n_(n),
      rows_(rows),
      order_(order),
      epsilon_(epsilon),
      largest_(std::max(-points[0], points[n - 1])),
      chosen_(order + 1),
      cells_((order + 1) * (order + 1)) {
  for (int64_t k = 0; k <= order; ++k) {
    close_.push_back(std::pow(epsilon, 1 / static_cast<double>(k + 2)) * std::max(1.0, largest_));
  }
}

// The gradient of the table serves functions other than f, such as its slopes in a parameter. So
// `for_any_function`, that f happens to be flat is no reason to take a mean.
double DividedDifferences::evaluate(const int64_t* indices, bool for_any_function) {
  std::copy_n(indices, order_ + 1, chosen_.begin());
  std::sort(chosen_.begin(), chosen_.end());
  for (int64_t high = 0; high <= order_; ++high) {
    const int64_t i = chosen_[high];
    const double moved = rows_ > 1 && points_[i] != 0 ? points_[i] * table_[n_ + i] : 0;
    cell(high, high) = {table_[i], epsilon_ * (std::abs(table_[i]) + std::abs(moved)), true};
    for (int64_t low = high - 1; low >= 0; --low) {
      cell(low, high) = combine(low, high, for_any_function);
    }
  }
  return cell(0, order_).value;
}

DividedDifferences::Cell DividedDifferences::combine(int64_t low, int64_t high,
                                                     bool for_any_function) {
  const int64_t order = high - low;
  const double gap = points_[chosen_[high]] - points_[chosen_[low]];
  const Cell &upper = cell(low + 1, high), &lower = cell(low, high - 1);
  const Cell quotient{(upper.value - lower.value) / gap, (upper.error + lower.error) / gap, false};
  if (gap > close_[order] && (for_any_function || order >= rows_)) return quotient;
  if (order >= rows_) {
    fail<GradientError>("symmetric_function", "close eigenvalues need f's derivative of order ",
                        order, ", but only ", rows_ - 1,
                        " were being recorded; use a tape for each order");
  }
  const double* derivatives = table_ + order * n_;
  double mean = 0;
  for (int64_t k = low; k <= high; ++k) mean += derivatives[chosen_[k]];
  mean /= factorial(order + 1);
  const double rounding = epsilon_ * std::abs(mean);
  if (gap == 0) return {mean, rounding, true};

  const double change = std::abs(derivatives[chosen_[high]] - derivatives[chosen_[low]]);
  // f may have lost digits inside, as exp(w) - 1 does, which shows where its derivative is steady.
  const bool is_steady = change <= 1e-3 * std::abs(mean);
  const double excuse = quotient.error + (is_steady ? 2 * rounding * largest_ / gap : 0);
  if (!std::isfinite(mean) || !(std::abs(mean - quotient.value) <= excuse)) return quotient;
  return {mean, rounding + std::min({excuse, change, change * change / std::abs(mean)}), true};
}

void DividedDifferences::add_gradient(const int64_t* indices, double weight, double* gradient) {
  evaluate(indices, true);
  spread(0, order_, weight, gradient);
}

void DividedDifferences::spread(int64_t low, int64_t high, double weight, double* gradient) {
  if (cell(low, high).is_mean) {
    const int64_t order = high - low;
    for (int64_t k = low; k <= high; ++k) {
      gradient[order * n_ + chosen_[k]] += weight / factorial(order + 1);
    }
    return;
  }
  const double share = weight / (points_[chosen_[high]] - points_[chosen_[low]]);
  spread(low + 1, high, share, gradient);
  spread(low, high - 1, -share, gradient);
}

}  // namespace xtape::detail
