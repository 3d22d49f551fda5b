// LU factors for the implicit steps. Their matrices are complex as well as real, and mostly tiny or
// banded, none of which suits linalg/lu.hpp.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <vector>

namespace xtape::detail::ode {

/// With partial pivoting. It skips the zeros at both ends of each row.
template <class T>
class EnvelopeLu {
 public:
  /// Room for a row-major matrix of that side, to fill before `factor`.
  T* matrix(std::size_t side) {
    side_ = side;
    elements_.resize(side * side);
    rows_.resize(side);
    return elements_.data();
  }

  /// False if the matrix is singular or not finite.
  bool factor() {
    const std::size_t band = lower_band();
    for (std::size_t k = 0; k < side_; ++k) {
      const std::size_t depth = std::min(side_, k + band + 1);
      std::size_t best = k;
      for (std::size_t i = k + 1; i < depth; ++i) {
        if (size_of(row(i)[k]) > size_of(row(best)[k])) best = i;
      }
      T* const pivots = row(k);
      if (best != k) std::swap_ranges(pivots, pivots + side_, row(best));
      if (!std::isnormal(size_of(pivots[k]))) return false;
      Row& info = rows_[k] = {best, 0, side_};
      while (pivots[info.first] == T()) ++info.first;
      while (pivots[info.end - 1] == T()) --info.end;
      pivots[k] = 1.0 / pivots[k];
      for (std::size_t i = k + 1; i < depth; ++i) {
        T* const below = row(i);
        if (below[k] == T()) continue;
        const T multiple = below[k] *= pivots[k];
        for (std::size_t j = k + 1; j < info.end; ++j) below[j] -= multiple * pivots[j];
      }
    }
    return true;
  }

  /// Overwrites each block of `blocks` with its solution.
  void solve(std::vector<T>& blocks) {
    for (T* x = blocks.data(); x != blocks.data() + blocks.size(); x += side_) {
      for (std::size_t k = 0; k < side_; ++k) {
        std::swap(x[k], x[rows_[k].swapped]);
        x[k] = less_products(x, k, rows_[k].first, k);
      }
      for (std::size_t k = side_; k-- > 0;)
        x[k] = less_products(x, k, k + 1, rows_[k].end) * row(k)[k];
    }
  }

 private:
  struct Row {
    std::size_t swapped, first, end;
  };

  static double size_of(const T& x) { return std::abs(std::real(x)) + std::abs(std::imag(x)); }
  T* row(std::size_t i) { return elements_.data() + i * side_; }

  // How far below the diagonal the elements reach. Elimination takes none further.
  std::size_t lower_band() {
    std::size_t band = 0;
    for (std::size_t i = 1; i < side_; ++i) {
      const T* first = std::find_if(row(i), row(i) + i - band, [](const T& x) { return x != T(); });
      band = static_cast<std::size_t>(row(i) + i - first);
    }
    return band;
  }

  T less_products(const T* x, std::size_t k, std::size_t first, std::size_t end) {
    T rest = x[k];
    for (std::size_t j = first; j < end; ++j) rest -= row(k)[j] * x[j];
    return rest;
  }

  std::size_t side_ = 0;
  std::vector<T> elements_;  // the diagonal holds the pivots' reciprocals
  std::vector<Row> rows_;
};

}  // namespace xtape::detail::ode
