#include "linalg/rotations.hpp"

#include <limits>
#include <utility>

namespace xtape::detail {
namespace {

using std::int64_t;

constexpr double epsilon = std::numeric_limits<double>::epsilon();
constexpr int64_t most_sweeps_each = 30;

// The rounding error of the largest element of a block.
double noise_of(Band band, int64_t first, int64_t last) {
  double largest = std::abs(band.diagonal[last - 1]);
  for (int64_t i = first; i < last - 1; ++i) {
    largest = std::max({largest, std::abs(band.diagonal[i]), std::abs(band.beside[i])});
  }
  return std::max(epsilon * largest, kernels::negligible<double>);
}

// Wilkinson's shift: how far below c the nearer eigenvalue of [c + 2 half, b; b, c] lies.
double shift_below(double half, double b) {
  return b * (b / (half + std::copysign(length_of(half, b), half)));
}

// One QR step on rows `low` to `high`, which chases a bulge down the band.
template <class T>
void sweep_tridiagonal(Band band, int64_t low, int64_t high, const Basis<T>& vectors) {
  const auto [d, e] = band;
  double x = d[low] - d[high] + shift_below((d[high - 1] - d[high]) / 2, e[high - 1]);
  double bulge = e[low];
  for (int64_t k = low; k < high; ++k) {
    const Rotation turn(x, bulge);
    if (k > low) e[k - 1] = turn.length;
    const double mixed = turn.s * (d[k + 1] - d[k]) + 2 * turn.c * e[k];
    d[k] += turn.s * mixed;
    d[k + 1] -= turn.s * mixed;
    x = e[k] = turn.c * mixed - e[k];
    if (k + 1 < high) {
      bulge = turn.s * e[k + 1];
      e[k + 1] *= turn.c;
    }
    vectors.rotate(k, k + 1, turn);
  }
}

// The same for B'B, without forming it.
template <class T>
void sweep_bidiagonal(Band band, int64_t low, int64_t high, const Basis<T>& left,
                      const Basis<T>& right) {
  const auto [d, e] = band;
  const auto squares_apart = [](double x, double y) { return (x - y) * (x + y); };
  const double last = e[high - 1], before = high - 1 > low ? e[high - 2] : 0;
  const double half = (squares_apart(d[high - 1], d[high]) + squares_apart(before, last)) / 2;
  double x = squares_apart(d[low], d[high]) - last * last + shift_below(half, d[high - 1] * last);
  double bulge = d[low] * e[low];
  for (int64_t k = low; k < high; ++k) {
    const Rotation columns(x, bulge);
    if (k > low) e[k - 1] = columns.length;
    const Rotation rows(columns.c * d[k] + columns.s * e[k], columns.s * d[k + 1]);
    const double upper = columns.c * e[k] - columns.s * d[k], lower = columns.c * d[k + 1];
    d[k] = rows.length;
    x = e[k] = rows.c * upper + rows.s * lower;
    d[k + 1] = rows.c * lower - rows.s * upper;
    if (k + 1 < high) {
      bulge = rows.s * e[k + 1];
      e[k + 1] *= rows.c;
    }
    right.rotate(k, k + 1, columns);
    left.rotate(k, k + 1, rows);
  }
}

// Clears row or column `from` of a bidiagonal matrix, whose diagonal element is 0 or absent. The
// other is chased down the rows, or up the columns, as far as `to`.
template <class T>
void clear_line(Band band, int64_t from, int64_t to, const Basis<T>& vectors) {
  const int64_t step = to > from ? 1 : -1;
  double* onward = band.beside - (to > from ? 0 : 1);
  double stray = std::exchange(onward[from], 0);
  for (int64_t j = from + step;; j += step) {
    const Rotation turn(band.diagonal[j], stray);
    band.diagonal[j] = turn.length;
    vectors.rotate(j, from, turn);
    if (j == to) return;
    stray = -turn.s * onward[j];
    onward[j] *= turn.c;
  }
}

// Calls `sweep(low, high)` on the last rows that are still joined, until none are.
template <class IsSplit, class Sweep>
bool iterate(Band band, int64_t first, int64_t last, const IsSplit& is_split, const Sweep& sweep) {
  int64_t sweeps_left = most_sweeps_each * (last - first);
  for (int64_t high = last - 1; high > first;) {
    int64_t low = high;
    while (low > first && !is_split(low - 1)) --low;
    if (low > first) band.beside[low - 1] = 0;
    if (low == high) {
      --high;
    } else {
      if (--sweeps_left < 0) return false;
      sweep(low, high);
    }
  }
  return true;
}

}  // namespace

template <class T>
bool iterate_tridiagonal(Band band, const Basis<T>& vectors) {
  const double *d = band.diagonal, *e = band.beside;
  const double least = epsilon * noise_of(band, vectors.first, vectors.last);
  const auto is_split = [&](int64_t i) {
    return std::abs(e[i]) <= least + epsilon / 2 * (std::abs(d[i]) + std::abs(d[i + 1]));
  };
  return iterate(band, vectors.first, vectors.last, is_split,
                 [&](int64_t low, int64_t high) { sweep_tridiagonal(band, low, high, vectors); });
}

template <class T>
bool iterate_bidiagonal(Band band, const Basis<T>& left, const Basis<T>& right) {
  double* d = band.diagonal;
  const int64_t first = left.first, last = left.last;
  if (right.last > last) clear_line(band, last, first, right);
  const double noise = noise_of(band, first, last);
  const auto is_split = [&](int64_t i) { return std::abs(band.beside[i]) <= noise; };
  const auto sweep = [&](int64_t low, int64_t high) {
    int64_t zero = high;
    while (zero >= low && std::abs(d[zero]) > noise) --zero;
    if (zero < low) return sweep_bidiagonal(band, low, high, left, right);
    d[zero] = 0;
    clear_line(band, zero, zero < high ? high : low, zero < high ? left : right);
  };
  if (!iterate(band, first, last, is_split, sweep)) return false;
  for (int64_t i = first; i < last; ++i) {
    if (d[i] < 0) left.negate(i);
    d[i] = std::abs(d[i]);
  }
  return true;
}

template bool iterate_tridiagonal(Band, const Basis<float>&);
template bool iterate_tridiagonal(Band, const Basis<double>&);
template bool iterate_bidiagonal(Band, const Basis<float>&, const Basis<float>&);
template bool iterate_bidiagonal(Band, const Basis<double>&, const Basis<double>&);

}  // namespace xtape::detail
