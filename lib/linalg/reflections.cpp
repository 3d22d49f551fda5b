#include "linalg/reflections.hpp"

#include <cmath>
#include <limits>

#include "linalg/blocked.hpp"
#include "ops/product/gemm.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

// How many reflections are applied at once, as matrix products.
constexpr int64_t block = 32;

// The upper triangle S for which the product of the reflections is I - V'S V, transposed.
template <class T>
void find_block_factor(Matrix<T> v, const T* taus, int64_t count, int64_t length, T* s) {
  const Scratch<T> gram(block * block);
  gemm(count, count, length, v, v.transposed(), gram.data(), block);
  std::fill_n(s, count * block, T{0});
  for (int64_t j = 0; j < count; ++j) {
    T column[block] = {};
    for (int64_t i = 0; i < j; ++i) {
      const T weight = -taus[j] * gram[j * block + i];
      for (int64_t k = 0; k < block; ++k) column[k] += weight * s[i * block + k];
    }
    column[j] = taus[j];
    std::copy_n(column, block, s + j * block);
  }
}

// Whether rows stay in the second cache, so that it costs little to pass over them again and again.
template <class T>
bool fit_cache(int64_t rows, int64_t length) {
  return rows * length * int64_t{sizeof(T)} <= 512 << 10;
}

// Applies the reflections [first, last), a block or less, to each row: in order, or else backwards.
template <class T>
void apply_block(const Reflections<T>& q, int64_t first, int64_t last, Rows<T> x, int64_t rows,
                 bool backwards) {
  while (last > first && q.taus[last - 1] == 0) --last;  // as the last of a square matrix is
  const int64_t count = last - first;
  if (count == 0) return;
  const Rows<T> v = q.vectors.from(first, first);
  const T* taus = q.taus + first;
  x = x.from(0, first);
  x.length = v.length;
  const bool repays_products =
      fit_cache<T>(rows, v.length)
          ? rows >= 2 * block && count >= block / 2 && v.length >= 3 * block
          : rows >= 8 && count >= 8;
  if (!repays_products) {
    const auto reflect = kernels_for(rows, v.length).template of<T>().reflect;
    for (int64_t step = 0; step < count; ++step) {
      const int64_t j = backwards ? count - 1 - step : step;
      reflect(x.from(0, j), rows, v.from(j, j).data, taus[j]);
    }
    return;
  }
  const Scratch<T> work(block * (block + 2 * rows));
  T *s = work.data(), *along = s + block * block, *shares = along + block * rows;
  find_block_factor(matrix_of(v), taus, count, v.length, s);
  const Matrix<T> lower{s, block, 1};
  gemm(rows, count, v.length, matrix_of(x), matrix_of(v).transposed(), along, block);
  gemm<T>(rows, count, count, {along, block, 1}, backwards ? lower : lower.transposed(), shares,
          block);
  gemm<T>(rows, v.length, count, {shares, block, 1}, matrix_of(v), x.data, x.stride,
          Update::subtract);
}

// Turns the rows [first, last) of Q's vectors, which are still columns of the matrix, into such.
template <class T>
void factor_panel(const Reflections<T>& q, int64_t first, int64_t last, Rows<T> r) {
  const Rows<T> a = q.vectors;
  if (last - first >= 16 && !fit_cache<T>(last - first, a.length - first)) {
    const int64_t middle = (first + last) / 2;
    factor_panel(q, first, middle, r);
    apply_block(q, first, middle, a.from(middle), last - middle, false);
    return factor_panel(q, middle, last, r);
  }
  const auto& kernels = kernels_for(q.count, a.length).template of<T>();
  for (int64_t j = first; j < last; ++j) {
    std::copy_n(a[j], j, r[j]);
    r[j][j] = kernels.make(a[j], a.length, j, q.taus[j]);
    kernels.reflect(a.from(j + 1, j), last - j - 1, a.from(j, j).data, q.taus[j]);
  }
}

}  // namespace

template <class T>
T normalize(Rows<T> rows, int64_t count) {
  constexpr int most = std::numeric_limits<T>::max_exponent - 2;
  int exponent = 0;
  std::frexp(largest_magnitude(rows.data, rows.stride, count, rows.length), &exponent);
  const T scale = std::ldexp(T{1}, -std::clamp(exponent, -most, most));
  for (int64_t i = 0; i < count; ++i) {
    for (T *x = rows[i], *end = x + rows.length; x < end; x += kernels::line<T>) {
      for (int64_t j = 0; j < kernels::line<T>; ++j) x[j] *= scale;
    }
  }
  return 1 / scale;
}

template <class T>
void Reflections<T>::reduce(Rows<T> x, int64_t rows) const {
  for (int64_t first = 0; first < count; first += block) {
    apply_block(*this, first, std::min(first + block, count), x, rows, false);
  }
}

template <class T>
void Reflections<T>::expand(Rows<T> x, int64_t rows, bool are_identity) const {
  for (int64_t first = round_up(count, block) - block; first >= 0; first -= block) {
    const int64_t untouched = are_identity ? first : 0;
    apply_block(*this, first, std::min(first + block, count), x.from(untouched), rows - untouched,
                true);
  }
}

template <class T>
Reflections<T> factor_qr(Rows<T> a, int64_t m, int64_t n, T* taus, Rows<T> r) {
  const Reflections<T> q{a, taus, std::min(m, n)};
  for (int64_t first = 0; first < q.count; first += block) {
    const int64_t last = std::min(first + block, q.count);
    factor_panel(q, first, last, r);
    if (last < n) apply_block(q, first, last, a.from(last), n - last, false);
  }
  for (int64_t j = q.count; j < n; ++j) std::copy_n(a[j], m, r[j]);
  return q;
}

#define XTAPE_INSTANTIATE(T)              \
  template T normalize(Rows<T>, int64_t); \
  template struct Reflections<T>;         \
  template Reflections<T> factor_qr(Rows<T>, int64_t, int64_t, T*, Rows<T>);
XTAPE_INSTANTIATE(float)
XTAPE_INSTANTIATE(double)

}  // namespace xtape::detail
