// Elimination makes the matrix diagonal, Y A X' = D. There a derivative of the determinant is a
// sum of small minors of the directions, each times the product of the rest of the diagonal.
#include "linalg/cofactors.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/pool.hpp"
#include "core/unbounded.hpp"
#include "linalg/complex_matrices.hpp"
#include "ops/product/gemm.hpp"

namespace xtape::detail {
namespace {

using kernels::Matrix;
using std::int64_t;

template <class T>
void subtract_multiple(T* to, const T* from, T weight, int64_t count) {
  if (weight == T{}) return;
  for (int64_t j = 0; j < count; ++j) to[j] -= weight * from[j];
}

// Leaves D on the diagonal of `a`, and returns det(Y) det(X), which is 1 or -1. Each pivot is the
// largest element left, which keeps Y and X well conditioned, and D's zeros last.
template <class T>
double diagonalize(T* a, int64_t n, T* y, T* x) {
  for (int64_t i = 0; i < n * n; ++i) y[i] = x[i] = i % (n + 1) == 0 ? 1 : 0;
  const auto swap_rows = [n](T* m, int64_t i, int64_t j) {
    std::swap_ranges(m + i * n, m + (i + 1) * n, m + j * n);
  };
  double sign = 1;
  for (int64_t k = 0; k < n; ++k) {
    int64_t best = k * n + k;
    double largest = 0;
    for (int64_t i = k; i < n; ++i) {
      for (int64_t at = i * n + k; at < (i + 1) * n; ++at) {
        if (rough_size(a[at]) > largest) largest = rough_size(a[best = at]);
      }
    }
    if (largest == 0) break;
    if (const int64_t row = best / n; row != k) {
      swap_rows(a, k, row);
      swap_rows(y, k, row);
      sign = -sign;
    }
    if (const int64_t column = best % n; column != k) {
      for (int64_t i = k; i < n; ++i) std::swap(a[i * n + k], a[i * n + column]);
      swap_rows(x, k, column);
      sign = -sign;
    }
    const T pivot = a[k * n + k];
    for (int64_t i = k + 1; i < n; ++i) {
      const T weight = a[i * n + k] / pivot;
      subtract_multiple(a + i * n + k + 1, a + k * n + k + 1, weight, n - k - 1);
      subtract_multiple(y + i * n, y + k * n, weight, n);
      subtract_multiple(x + i * n, x + k * n, a[k * n + i] / pivot, n);
    }
  }
  return sign;
}

// The derivative of the cofactors at a diagonal matrix. Directions 1, 2, ... each take a row, the
// cofactor takes one more, and the columns are those rows in any order.
template <class T>
class DiagonalCofactors {
  using Product = Unbounded<T>;

 public:
  DiagonalCofactors(const T* matrices, int64_t n, int64_t order, T* out)
      : matrices_(matrices), n_(n), out_(out), rows_(order + 1), columns_(order + 1) {
    for (int64_t i = 0; i < n; ++i) {
      if (diagonal(i) == T{}) ++zeros_;
    }
  }

  // Fills `out` with the result over a power of two that keeps it in range, and returns the power.
  int fill(double sign) {
    std::fill_n(out_, n_ * n_, 0.0);
    const auto taken = static_cast<int64_t>(rows_.size());
    Product whole = T{sign}, greatest = T{1};
    for (int64_t i = 0; i < n_ - zeros_; ++i) whole = whole * diagonal(i);
    for (int64_t i = 0; i < n_ - std::max(taken, zeros_); ++i) greatest = greatest * diagonal(i);
    const int64_t steps = greatest.exponent() / 512;
    const int64_t excess = steps - std::clamp<int64_t>(steps, 0, 1);
    if (taken <= n_) choose_rows(0, whole * Product(T{1}, -excess), zeros_);
    return static_cast<int>(std::clamp<int64_t>(512 * excess, -4000, 4000));
  }

 private:
  T diagonal(int64_t i) const { return matrices_[i * (n_ + 1)]; }

  // `rest` is the product of the diagonal in the rows not yet chosen, but for its `zeros`.
  void choose_rows(int64_t chosen, Product rest, int64_t zeros) {
    const int64_t left = static_cast<int64_t>(rows_.size()) - chosen;
    if (zeros > left) return;
    if (left == 0) {
      std::copy(rows_.begin(), rows_.end(), columns_.begin());
      return choose_columns(chosen - 1, rest.value());
    }
    for (int64_t i = 0; i < n_; ++i) {
      if (std::count(rows_.begin(), rows_.begin() + chosen, i) != 0) continue;
      rows_[chosen] = i;
      const bool is_zero = diagonal(i) == T{};
      choose_rows(chosen + 1, is_zero ? rest : rest / diagonal(i), zeros - (is_zero ? 1 : 0));
    }
  }

  void choose_columns(int64_t direction, T term) {
    if (direction == 0) {
      out_[rows_[0] * n_ + columns_[0]] += term;
      return;
    }
    const T* row = matrices_ + (direction * n_ + rows_[direction]) * n_;
    for (int64_t j = 0; j <= direction; ++j) {
      std::swap(columns_[j], columns_[direction]);
      choose_columns(direction - 1, (j == direction ? term : -term) * row[columns_[direction]]);
      std::swap(columns_[j], columns_[direction]);
    }
  }

  const T* matrices_;
  int64_t n_, zeros_ = 0;
  T* out_;
  std::vector<int64_t> rows_, columns_;
};

}  // namespace

template <class T>
void differentiate_cofactors(T* matrices, int64_t n, int64_t order) {
  const int64_t size = n * n;
  const Scratch<T> work(4 * size);
  T *y = work.data(), *x = y + size, *half = x + size, *inner = half + size;
  const auto rows_of = [n](const T* m) { return Matrix<T>{m, n, 1}; };
  const double sign = diagonalize(matrices, n, y, x);
  for (T* e = matrices + size; e <= matrices + order * size; e += size) {
    gemm(n, n, n, rows_of(y), rows_of(e), half, n);
    gemm(n, n, n, rows_of(half), rows_of(x).transposed(), e, n);
  }
  const int exponent = DiagonalCofactors<T>(matrices, n, order, inner).fill(sign);
  gemm(n, n, n, rows_of(y).transposed(), rows_of(inner), half, n);
  gemm(n, n, n, rows_of(half), rows_of(x), matrices, n);
  if (exponent == 0) return;
  auto *part = reinterpret_cast<double*>(matrices),
       *end = reinterpret_cast<double*>(matrices + size);
  for (; part < end; ++part) *part = std::ldexp(*part, exponent);
}

template void differentiate_cofactors(double*, int64_t, int64_t);
template void differentiate_cofactors(Complex*, int64_t, int64_t);

}  // namespace xtape::detail
