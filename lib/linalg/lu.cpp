#include "linalg/lu.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/parallel.hpp"
#include "core/small_array.hpp"
#include "linalg/batches.hpp"
#include "linalg/blocked.hpp"
#include "linalg/complex_matrices.hpp"
#include "linalg/lost_pivots.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"

namespace xtape::detail {
namespace {

using std::int32_t;
using std::int64_t;

// The powers of two that bring each row's largest element near 1, and whether they differ much.
template <class T>
bool find_row_scales(Matrix<T> a, int64_t n, T* scales) {
  constexpr int most = std::numeric_limits<T>::max_exponent - 2;
  for (int64_t i = 0; i < n; ++i) {
    T largest = 0;
    for (int64_t j = 0; j < n; ++j) largest = std::max(largest, std::abs(*a.from(i, j).data));
    int exponent = 0;
    std::frexp(largest, &exponent);
    scales[i] = std::ldexp(T{1}, std::clamp(-exponent, -most, most));
  }
  const auto [least, greatest] = std::minmax_element(scales, scales + n);
  return *greatest / 64 > *least;
}

// Fills one matrix of `lu_of`. False if `a` is not finite.
template <class T>
bool factor_matrix(Matrix<T> a, int64_t n, T* lu, int64_t stride, int32_t* swaps) {
  T* scales = lu + (n + 1) * stride;
  const auto factor = [&] {
    factor_lu(lu, stride, n, swaps);
    for (int64_t k = 0; k < n; ++k) lu[n * stride + k] = static_cast<T>(swaps[k]);
  };
  copy_matrix(lu, stride, a, n, n);
  const T largest = largest_magnitude(lu, stride, n, n);
  if (std::isnan(largest)) return false;
  factor();
  if (has_small_pivot(lu, stride, n, largest)) {
    // A row that was chosen only for its scale swamps the others, so even rows get the first say.
    if (find_row_scales(a, n, scales)) {
      for (int64_t i = 0; i < n; ++i) {
        for (int64_t j = 0; j < n; ++j) lu[i * stride + j] = *a.from(i, j).data * scales[i];
      }
      factor();
      if (!zero_lost_pivots(lu, stride, n, T{1})) return true;
      copy_matrix(lu, stride, a, n, n);
      factor();
    }
    zero_lost_pivots(lu, stride, n, largest);
  }
  std::fill_n(scales, n, T{1});
  return true;
}

// A ValueError that names the first zero among the first n elements of the diagonals. Each pivot
// of a matrix in `dtype` takes two of them, if that is complex.
void check_regular(const char* function, const Tensor& triangles, int64_t n, DType dtype) {
  if (triangles.size() == 0) return;
  const int64_t count = batch_size(triangles);
  const MatrixBatch matrices(triangles);
  visit<wide_floats>(triangles.dtype(), [&](auto zero) {
    for (int64_t index = 0; index < count; ++index) {
      const auto matrix = matrices.at<decltype(zero)>(index);
      for (int64_t k = 0; k < n; ++k) {
        if (*matrix.from(k, k).data != 0) continue;
        fail<ValueError>(function, matrix_name(triangles, index), " is singular: pivot ",
                         is_complex(dtype) ? k / 2 : k, " is 0");
      }
    }
  });
}

// Copies each matrix of B into the result, where `solve(index, x)` overwrites it with the solution.
template <class Solve>
Tensor solve_each(const char* function, const Shape& batch, const Tensor& b, const Solve& solve) {
  const int64_t n = b.dim(-2);
  const int64_t columns = b.dim(-1);
  Tensor out = allocate(function, b.dtype(), joined(batch, {n, columns}));
  if (out.size() == 0) return out;
  const MatrixBatch sides(b, batch);
  const double nanoseconds = factoring_nanoseconds(n, columns);
  visit<wide_floats>(b.dtype(), [&](auto zero) {
    using T = decltype(zero);
    parallel_for(batch_size(out), nanoseconds, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        T* x = mutable_data<T>(out) + index * n * columns;
        copy_matrix(x, columns, sides.at<T>(index), n, columns);
        solve(index, x);
      }
    });
  });
  return out;
}

Tensor real_lu_solve(const char* function, const Tensor& lu, const Tensor& b, bool adjoint,
                     DType dtype) {
  const Shape batch = broadcast_shapes(function, batch_shape(lu), batch_shape(b));
  const int64_t n = b.dim(-2);
  const int64_t columns = b.dim(-1);
  check_regular(function, lu, n, dtype);
  const MatrixBatch factors(lu, batch);
  return solve_each(function, batch, b, [&](int64_t index, auto* x) {
    using T = std::remove_pointer_t<decltype(x)>;
    Lu<T>{factors.at<T>(index), n}.solve(x, columns, adjoint);
  });
}

Tensor real_triangle_solve(const char* function, const Tensor& a, const Tensor& b, bool lower,
                           bool adjoint, DType dtype) {
  const Shape batch = broadcast_shapes(function, batch_shape(a), batch_shape(b));
  check_regular(function, a, a.dim(-1), dtype);
  const MatrixBatch triangles(a, batch);
  const int64_t n = b.dim(-2);
  const int64_t columns = b.dim(-1);
  return solve_each(function, batch, b, [&](int64_t index, auto* x) {
    using T = std::remove_pointer_t<decltype(x)>;
    const Triangle<T> triangle{triangles.at<T>(index), lower};
    solve_triangle(adjoint ? triangle.transposed() : triangle, n, x, columns, columns);
  });
}

}  // namespace

template <class T>
void Lu<T>::solve(T* b, int64_t columns, bool adjoint) const {
  const Triangle<T> l{factors, true, true};
  const Triangle<T> u{factors, false};
  const auto swap_row = [&](int64_t k) {
    std::swap_ranges(b + k * columns, b + (k + 1) * columns, b + swapped(k) * columns);
  };
  const auto scale_rows = [&] {
    for (int64_t i = 0; i < n; ++i) {
      const T factor = scale(i);
      if (factor == 1) continue;
      for (int64_t j = 0; j < columns; ++j) b[i * columns + j] *= factor;
    }
  };
  if (adjoint) {
    solve_triangle(u.transposed(), n, b, columns, columns);
    solve_triangle(l.transposed(), n, b, columns, columns);
    for (int64_t k = n - 1; k >= 0; --k) swap_row(k);
    scale_rows();
  } else {
    scale_rows();
    for (int64_t k = 0; k < n; ++k) swap_row(k);
    solve_triangle(l, n, b, columns, columns);
    solve_triangle(u, n, b, columns, columns);
  }
}

template struct Lu<float>;
template struct Lu<double>;

Tensor lu_of(const char* function, const Tensor& a) {
  const int64_t n = square_side(function, a);
  if (is_complex(a.dtype())) return lu_of(function, real_form(a));
  const int64_t stride = working_stride(n);
  const Shape batch = batch_shape(a);
  Tensor lu = allocate(function, a.dtype(), joined(batch, {n + 2, stride}));
  if (a.size() == 0) return lu;
  const MatrixBatch matrices(a, batch);
  visit<wide_floats>(a.dtype(), [&](auto zero) {
    using T = decltype(zero);
    parallel_for(batch_size(a), factoring_nanoseconds(n, n), [&](int64_t begin, int64_t end) {
      SmallArray<int32_t, 16> swaps(static_cast<std::size_t>(n));
      for (int64_t index = begin; index < end; ++index) {
        T* out = mutable_data<T>(lu) + index * (n + 2) * stride;
        if (!factor_matrix(matrices.at<T>(index), n, out, stride, swaps.data())) {
          throw_not_finite(function, a, index);
        }
        if (stride == n) continue;
        for (int64_t i = 0; i < n + 2; ++i) std::fill_n(out + i * stride + n, stride - n, zero);
      }
    });
  });
  return lu;
}

Tensor lu_solve(const char* function, const Tensor& lu, const Tensor& b, bool adjoint) {
  if (!is_complex(b.dtype())) return real_lu_solve(function, lu, b, adjoint, b.dtype());
  return from_real_rows(real_lu_solve(function, lu, real_rows(b), adjoint, b.dtype()));
}

Tensor triangle_solve(const char* function, const Tensor& a, const Tensor& b, bool lower,
                      bool adjoint) {
  const DType dtype = b.dtype();
  if (!is_complex(dtype)) return real_triangle_solve(function, a, b, lower, adjoint, dtype);
  broadcast_shapes(function, batch_shape(a), batch_shape(b));
  // The real form is triangular once each row is turned so that its diagonal element is real.
  const Tensor phases = expand_dims(sign(linalg::diag_part(a)), -1);
  const Tensor x = from_real_rows(real_triangle_solve(function, real_form(a * conj(phases)),
                                                      real_rows(adjoint ? b : b * conj(phases)),
                                                      lower, adjoint, dtype));
  return adjoint ? x * phases : x;
}

}  // namespace xtape::detail
