#include "linalg/qr_solve.hpp"

#include <cmath>
#include <numeric>

#include "core/parallel.hpp"
#include "linalg/batches.hpp"
#include "linalg/blocked.hpp"
#include "linalg/decompositions.hpp"
#include "linalg/reflections.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

// The factors of an m by k matrix. Row j is the vector of a reflection beside column j of R, and a
// last row holds the taus.
template <class T>
struct QrFactors {
  T* data;
  int64_t m, k, stride;

  Reflections<T> q() const {
    return {{data, stride, round_up(m, kernels::line<T>)}, data + k * stride, k};
  }
  Rows<T> r() const { return {data + q().vectors.length, stride, round_up(k, kernels::line<T>)}; }
  int64_t size() const { return (k + 1) * stride; }
};

// With columns of length 1, column j of R^-1 is as long as the inverse of the least change to the
// first j + 1 columns that makes the last depend on the others. Gives the first j for which that
// change is within `noise`, or else k.
template <class T>
int64_t first_dependent(Rows<T> r, int64_t k, double noise) {
  const ZeroRows<T> even(k, k), inverse(k, k);
  const auto squares = [](const T* x, int64_t count) {
    return std::transform_reduce(x, x + count, x, T{0});
  };
  for (int64_t j = 0; j < k; ++j) {
    const T length = std::sqrt(squares(r[j], j + 1)), scale = length > 0 ? 1 / length : 0;
    for (int64_t i = 0; i <= j; ++i) even[j][i] = r[j][i] * scale;
    if (std::abs(even[j][j]) < noise / 2) even[j][j] = static_cast<T>(noise / 2);
  }
  // The rows of the transpose's inverse are found in order, so an overflow spoils only later ones.
  inverse.set_identity(k);
  constexpr int64_t strip = 128;
  const Triangle<T> lower{matrix_of<T>(even), true};
  for (int64_t first = 0; first < k; first += strip) {
    solve_triangle(lower.from(first), k - first, inverse[first] + first, inverse.stride,
                   std::min(strip, k - first));
  }
  int64_t j = 0;
  while (j < k && squares(inverse[j], j + 1) * noise * noise < 1) ++j;
  return j;
}

// Factors the matrix that `factors` holds as its transpose, and gives its first dependent column.
template <class T>
int64_t factor_in_place(const QrFactors<T>& factors, double noise) {
  const Rows<T> r = factors.r();
  const int64_t k = factors.k;
  const Scratch<T> scales(k);
  factor_scaled_qr(factors.q().vectors, factors.m, k, factors.q().taus, r, scales.data());
  const int64_t dependent = first_dependent(r, k, noise);
  for (int64_t j = 0; j < k; ++j) {
    for (int64_t i = 0; i <= j; ++i) r[j][i] *= scales[j];
  }
  return dependent;
}

template <class T>
int64_t factor_matrix(Matrix<T> a, const QrFactors<T>& factors) {
  constexpr DType dtype = dtype_of<T>();
  const int64_t m = factors.m, k = factors.k;
  const auto load = [&] {
    std::fill_n(factors.data, factors.size(), T{0});
    copy_matrix(factors.data, factors.stride, a.transposed(), k, m);
  };
  if (decomposing_dtype(dtype, m, k) == dtype) {
    load();
    const double noise = decomposition_noise(dtype, dtype) * std::sqrt(static_cast<double>(m));
    const int64_t dependent = factor_in_place(factors, noise);
    if (dependent == k || dtype == float64) return dependent;
  }
  // Float64 settles what float32's own errors leave in doubt.
  load();
  const Scratch<double> wide(factors.size());
  const QrFactors<double> wide_factors{wide.data(), m, k, factors.stride};
  std::copy_n(factors.data, factors.size(), wide.data());
  const int64_t dependent = factor_in_place(wide_factors, decomposition_noise(dtype, float64));
  for (int64_t j = 0; j <= k; ++j)
    std::copy_n(wide_factors.q().vectors[j], m, factors.q().vectors[j]);
  for (int64_t j = 0; j < k; ++j) std::copy_n(wide_factors.r()[j], k, factors.r()[j]);
  return dependent;
}

template <class T>
void solve_matrix(const QrFactors<T>& factors, Matrix<T> b, int64_t columns, bool adjoint, T* x) {
  const int64_t m = factors.m, k = factors.k;
  const ZeroRows<T> sides(columns, m);
  const Triangle<T> r{matrix_of(factors.r()).transposed(), false};
  if (adjoint) {
    copy_matrix(x, columns, b, k, columns);
    solve_triangle(r.transposed(), k, x, columns, columns);
    copy_matrix<T>(sides.data, sides.stride, {x, 1, columns}, columns, k);
    factors.q().expand(sides, columns);
    copy_matrix(x, columns, matrix_of<T>(sides).transposed(), m, columns);
  } else {
    copy_matrix(sides.data, sides.stride, b.transposed(), columns, m);
    factors.q().reduce(sides, columns);
    copy_matrix(x, columns, matrix_of<T>(sides).transposed(), k, columns);
    solve_triangle(r, k, x, columns, columns);
  }
}

}  // namespace

Tensor qr_factors_of(const char* function, const Tensor& a, const char* line) {
  check_finite(function, a);
  const int64_t m = a.dim(-2), k = a.dim(-1);
  const int64_t stride = padded_stride<float>(round_up(m, kernels::line<float>) + k);
  const Shape shape = joined(batch_shape(a), {k + 1, stride});
  if (a.size() == 0) return allocate_zeros(function, a.dtype(), shape);
  Tensor out = allocate(function, a.dtype(), shape);
  const MatrixBatch matrices(a);
  visit<wide_floats>(a.dtype(), [&](auto zero) {
    using T = decltype(zero);
    parallel_for(batch_size(a), 8 * factoring_nanoseconds(k, m), [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        T* factors = mutable_data<T>(out) + index * (k + 1) * stride;
        const int64_t dependent = factor_matrix<T>(matrices.at<T>(index), {factors, m, k, stride});
        if (dependent == k) continue;
        fail<ValueError>(function, matrix_name(a, index), " does not have full rank: ", line, " ",
                         dependent, " depends on those before it");
      }
    });
  });
  return out;
}

Tensor qr_solve(const char* function, const Tensor& factors, int64_t rows, const Tensor& b,
                bool adjoint) {
  const Shape batch = broadcast_shapes(function, batch_shape(factors), batch_shape(b));
  const int64_t k = factors.dim(-2) - 1, columns = b.dim(-1), height = adjoint ? rows : k;
  const Shape shape = joined(batch, {height, columns});
  if (k == 0) return allocate_zeros(function, b.dtype(), shape);
  Tensor out = allocate(function, b.dtype(), shape);
  if (out.size() == 0) return out;
  const Tensor whole = packed(factors);
  const MatrixBatch matrices(whole, batch), sides(b, batch);
  const double nanoseconds =
      4 * factoring_nanoseconds(k, columns) * static_cast<double>(divide_up(rows, k));
  visit<wide_floats>(b.dtype(), [&](auto zero) {
    using T = decltype(zero);
    parallel_for(batch_size(out), nanoseconds, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        T* only_read = const_cast<T*>(matrices.at<T>(index).data);
        solve_matrix<T>({only_read, rows, k, whole.dim(-1)}, sides.at<T>(index), columns, adjoint,
                        mutable_data<T>(out) + index * height * columns);
      }
    });
  });
  return out;
}

}  // namespace xtape::detail
