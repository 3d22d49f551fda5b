#include "linalg/blocked.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "kernels/factor.hpp"
#include "ops/product/gemm.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

constexpr int64_t panel_width = 16;

// About half of n, in whole panels.
int64_t first_half(int64_t n) { return round_up(n / 2, panel_width); }

template <class T>
void solve_small_triangle(Triangle<T> a, int64_t n, T* b, int64_t stride, int64_t columns) {
  Matrix<T> lower = a.matrix;
  if (!a.lower) {  // read backwards, an upper triangle is a lower one
    lower = {a.matrix.from(n - 1, n - 1).data, -lower.row_stride, -lower.column_stride};
    b += (n - 1) * stride;
    stride = -stride;
  }
  constexpr int64_t strip = 128;
  const auto substitute = kernels::factor_kernels().of<T>().substitute;
  if (columns <= strip) return substitute(lower, n, a.unit, b, stride, columns);
  parallel_for(divide_up(columns, strip), 0.03 * static_cast<double>(n * n * strip),
               [&](int64_t begin, int64_t end) {
                 substitute(lower, n, a.unit, b + begin * strip, stride,
                            std::min(end * strip, columns) - begin * strip);
               });
}

// C -= U'U, at least on and above the diagonal, where U is `depth` by n.
template <class T>
void subtract_gram(Matrix<T> u, int64_t depth, int64_t n, T* c, int64_t stride) {
  if (n <= 3 * panel_width)
    return gemm(n, n, depth, u.transposed(), u, c, stride, Update::subtract);
  const int64_t half = first_half(n);
  subtract_gram(u, depth, half, c, stride);
  gemm(half, n - half, depth, u.transposed(), u.from(0, half), c + half, stride, Update::subtract);
  subtract_gram(u.from(0, half), depth, n - half, c + half * stride + half, stride);
}

template <class T>
int64_t factor_small_cholesky(T* a, int64_t stride, int64_t n) {
  for (int64_t i = 0; i < n; ++i) {
    T* row = a + i * stride;
    if (!(row[i] > 0)) return i;
    const T root = std::sqrt(row[i]);
    row[i] = root;
    for (int64_t j = i + 1; j < n; ++j) row[j] /= root;
    for (int64_t k = i + 1; k < n; ++k) {
      const T weight = row[k];
      for (int64_t j = k; j < n; ++j) a[k * stride + j] -= weight * row[j];
    }
  }
  return n;
}

template <class T>
void factor_small_lu(T* a, int64_t stride, int64_t n, std::int32_t* pivots) {
  for (int64_t j = 0; j < n; ++j) {
    T* row = a + j * stride;
    int64_t best = j;
    T largest = std::abs(row[j]);
    for (int64_t i = j + 1; i < n; ++i) {
      const T size = std::abs(a[i * stride + j]);
      best = size > largest ? i : best;
      largest = std::max(largest, size);
    }
    pivots[j] = static_cast<std::int32_t>(best);
    if (best != j) std::swap_ranges(row, row + n, a + best * stride);
    if (largest == 0) continue;
    for (int64_t i = j + 1; i < n; ++i) {
      T* below = a + i * stride;
      const T weight = below[j] /= row[j];
      for (int64_t k = j + 1; k < n; ++k) below[k] -= weight * row[k];
    }
  }
}

template <class T>
void swap_rows(T* first, T* second, int64_t count) {
  constexpr int64_t chunk = 64 / sizeof(T);
  int64_t done = 0;
  for (T kept[chunk]; done + chunk <= count; done += chunk) {
    std::memcpy(kept, first + done, sizeof kept);
    std::memcpy(first + done, second + done, sizeof kept);
    std::memcpy(second + done, kept, sizeof kept);
  }
  std::swap_ranges(first + done, first + count, second + done);
}

// The LU of an n by n matrix, a range of columns at a time.
template <class T>
class BlockedLu {
 public:
  BlockedLu(T* a, int64_t stride, int64_t n, std::int32_t* pivots)
      : a_(a),
        stride_(stride),
        n_(n),
        pivots_(pivots),
        panel_stride_(working_stride(n + kernels::panel_padding)),
        panel_(panel_width * panel_stride_) {}

  void factor_columns(int64_t first, int64_t width) const {
    if (width <= panel_width) return factor_panel(first, width);
    const int64_t half = first_half(width);
    const int64_t middle = first + half;
    factor_columns(first, half);
    solve_triangle<T>({from(first, first), true, true}, half, at(first, middle), stride_,
                      width - half);
    gemm(n_ - middle, width - half, half, from(middle, first), from(first, middle),
         at(middle, middle), stride_, Update::subtract);
    factor_columns(middle, width - half);
  }

 private:
  T* at(int64_t row, int64_t column) const { return a_ + row * stride_ + column; }
  Matrix<T> from(int64_t row, int64_t column) const { return {at(row, column), stride_, 1}; }

  // Pivoting goes down columns, so a panel is factored in a transposed copy.
  void factor_panel(int64_t first, int64_t width) const {
    const int64_t height = n_ - first;
    T* panel = panel_.data();
    copy_matrix(panel, panel_stride_, from(first, first).transposed(), width, height);
    for (int64_t j = 0; j < width; ++j) {
      std::fill_n(panel + j * panel_stride_ + height, kernels::panel_padding, T{0});
    }
    kernels::factor_kernels().of<T>().factor_panel(panel, panel_stride_, height, width,
                                                   pivots_ + first);
    for (int64_t j = first; j < first + width; ++j) {
      pivots_[j] += static_cast<std::int32_t>(first);
      if (pivots_[j] != j) swap_rows(at(j, 0), at(pivots_[j], 0), n_);
    }
    copy_matrix<T>(at(first, first), stride_, {panel, 1, panel_stride_}, height, width);
  }

  T* a_;
  int64_t stride_, n_;
  std::int32_t* pivots_;
  int64_t panel_stride_;
  Scratch<T> panel_;
};

}  // namespace

template <class T>
T largest_magnitude(const T* a, int64_t stride, int64_t rows, int64_t columns) {
  const auto kernel = kernels::factor_kernels().of<T>().largest_magnitude;
  if (stride == columns) return kernel(a, rows * columns);
  T largest = 0;
  for (int64_t i = 0; i < rows; ++i) {
    const T in_row = kernel(a + i * stride, columns);
    if (std::isnan(in_row)) return in_row;
    largest = std::max(largest, in_row);
  }
  return largest;
}

template <class T>
void solve_triangle(Triangle<T> a, int64_t n, T* b, int64_t stride, int64_t columns) {
  if (n <= kernels::most_substituted_rows) return solve_small_triangle(a, n, b, stride, columns);
  const int64_t half = first_half(n);
  // A lower triangle gives the top of X first, and an upper one the bottom.
  const int64_t early = a.lower ? 0 : half;
  const int64_t late = a.lower ? half : 0;
  const int64_t early_rows = a.lower ? half : n - half;
  solve_triangle(a.from(early), early_rows, b + early * stride, stride, columns);
  gemm<T>(n - early_rows, columns, early_rows, a.matrix.from(late, early),
          {b + early * stride, stride, 1}, b + late * stride, stride, Update::subtract);
  solve_triangle(a.from(late), n - early_rows, b + late * stride, stride, columns);
}

template <class T>
int64_t factor_cholesky(T* a, int64_t stride, int64_t n) {
  if (n <= panel_width) return factor_small_cholesky(a, stride, n);
  const int64_t half = first_half(n);
  const int64_t done = factor_cholesky(a, stride, half);
  if (done < half) return done;
  T* corner = a + half * stride + half;
  solve_triangle<T>({{a, 1, stride}, true}, half, a + half, stride, n - half);
  subtract_gram<T>({a + half, stride, 1}, half, n - half, corner, stride);
  return half + factor_cholesky(corner, stride, n - half);
}

template <class T>
void factor_lu(T* a, int64_t stride, int64_t n, std::int32_t* pivots) {
  if (n <= panel_width) return factor_small_lu(a, stride, n, pivots);
  BlockedLu<T>(a, stride, n, pivots).factor_columns(0, n);
}

#define XTAPE_INSTANTIATE(T)                                                \
  template T largest_magnitude(const T*, int64_t, int64_t, int64_t);        \
  template void solve_triangle(Triangle<T>, int64_t, T*, int64_t, int64_t); \
  template int64_t factor_cholesky(T*, int64_t, int64_t);                   \
  template void factor_lu(T*, int64_t, int64_t, std::int32_t*);
XTAPE_INSTANTIATE(float)
XTAPE_INSTANTIATE(double)

}  // namespace xtape::detail
