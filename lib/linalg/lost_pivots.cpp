#include "linalg/lost_pivots.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/pool.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

template <class T>
constexpr double epsilon = std::numeric_limits<T>::epsilon();

// A pivot above this part of the numbers it came from would need errors to grow a thousandfold.
template <class T>
double doubtful_part(int64_t n) {
  return std::min(0.25, std::sqrt(epsilon<T>) * static_cast<double>(std::max<int64_t>(n, 32)));
}

// By how much pivot k moves, relative to itself, if each product l_ij u_jm of the elimination has
// a random relative error of size 1. With y row k of L^-1 and x column k of U^-1, that is the root
// of the sum of all (y_i l_ij u_jm x_m)^2, which no scaling of rows or columns changes.
template <class T>
double sensitivity(const T* lu, int64_t stride, int64_t k) {
  const Scratch<double> work(3 * (k + 1));
  std::fill_n(work.data(), 3 * (k + 1), 0.0);
  double *x = work.data(), *y = x + k + 1, *left = y + k + 1;
  y[k] = 1;
  double sum = 0;
  for (int64_t j = k; j >= 0; --j) {
    const T* row = lu + j * stride;
    double rest = j == k ? 1 : 0, right = 0;
    for (int64_t m = j + 1; m <= k; ++m) {
      const double term = row[m] * x[m];
      rest -= term;
      right += term * term;
    }
    x[j] = rest / row[j];
    const double weight = y[j];
    sum += (left[j] + weight * weight) * (right + rest * rest);
    for (int64_t m = 0; m < j; ++m) {
      const double term = weight * row[m];
      y[m] -= term;
      left[m] += term * term;
    }
  }
  return std::sqrt(sum);
}

}  // namespace

template <class T>
bool has_small_pivot(const T* lu, int64_t stride, int64_t n, T largest) {
  const double bound = doubtful_part<T>(n) * largest;
  for (int64_t k = 0; k < n; ++k) {
    if (!(std::abs(lu[k * stride + k]) > bound)) return true;
  }
  return false;
}

template <class T>
bool zero_lost_pivots(T* lu, int64_t stride, int64_t n, T largest) {
  const auto size_of = [&](int64_t k) { return std::abs(lu[k * stride + k]); };
  // Each costs O(n^2) to judge, so the suspects are three: the smallest pivot, the one that
  // cancellation has left the least of, and the last, which inherits the errors of all.
  const double part = doubtful_part<T>(n);
  int64_t smallest = 0, most_cancelled = 0;
  double least_left = part;
  for (int64_t k = 0; k < n; ++k) {
    if (size_of(k) == 0) return true;
    if (size_of(k) < size_of(smallest)) smallest = k;
    if (size_of(k) > part * largest) continue;
    double taken = 0;
    for (int64_t j = 0; j < k; ++j) taken += std::abs(lu[k * stride + j] * lu[j * stride + k]);
    if (size_of(k) < least_left * taken) {
      least_left = size_of(k) / taken;
      most_cancelled = k;
    }
  }
  if (least_left == part && size_of(smallest) > std::sqrt(epsilon<T>) * largest) return false;

  const int64_t suspects[] = {std::min(smallest, most_cancelled),
                              std::max(smallest, most_cancelled), n - 1};
  int64_t judged = 0;
  for (const int64_t k : suspects) {
    if (k == judged) continue;
    judged = k;
    // Long sums round more often. Float64 has the digits to spare for a wider margin.
    const double rounding =
        (sizeof(T) == 4 ? 1 : 4) * (1.5 + std::sqrt(static_cast<double>(k)) / 4) * epsilon<T>;
    const double error = rounding * sensitivity(lu, stride, k);
    if (error >= 1 && std::isfinite(error)) {
      lu[k * stride + k] = 0;
      return true;
    }
  }
  return false;
}

template bool has_small_pivot(const float*, int64_t, int64_t, float);
template bool has_small_pivot(const double*, int64_t, int64_t, double);
template bool zero_lost_pivots(float*, int64_t, int64_t, float);
template bool zero_lost_pivots(double*, int64_t, int64_t, double);

}  // namespace xtape::detail
