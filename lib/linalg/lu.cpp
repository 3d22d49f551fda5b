#include "linalg/lu.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/parallel.hpp"
#include "linalg/batches.hpp"
#include "linalg/blocked.hpp"

namespace xtape::detail {
namespace {

using std::int32_t;
using std::int64_t;

// A pivot is what is left of an element once products of L and U are taken from it. If it is within
// the rounding of those products, it cannot be told from 0. `largest` is that of the whole matrix.
template <class T>
void zero_lost_pivots(T* lu, int64_t stride, int64_t n, T largest) {
  constexpr T epsilon = std::numeric_limits<T>::epsilon();
  // Earlier steps add their errors too, for which float64 has the digits to spare.
  constexpr T rounding = (sizeof(T) == 4 ? 2 : 16) * epsilon;
  const T surely_sound = std::sqrt(epsilon) * largest;
  for (int64_t k = 1; k < n; ++k) {
    T& pivot = lu[k * stride + k];
    if (std::abs(pivot) > surely_sound) continue;
    T taken = 0;
    for (int64_t j = 0; j < k; ++j) taken += std::abs(lu[k * stride + j] * lu[j * stride + k]);
    if (std::abs(pivot) < rounding * taken) pivot = 0;
  }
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

template <class T>
void solve_factored(Matrix<T> factors, const int32_t* pivots, int64_t n, bool adjoint, T* x,
                    int64_t columns) {
  const Triangle<T> l{factors, true, true};
  const Triangle<T> u{factors, false};
  const auto swap_row = [&](int64_t j) {
    std::swap_ranges(x + j * columns, x + (j + 1) * columns, x + pivots[j] * columns);
  };
  if (adjoint) {
    solve_triangle(u.transposed(), n, x, columns, columns);
    solve_triangle(l.transposed(), n, x, columns, columns);
    for (int64_t j = n - 1; j >= 0; --j) swap_row(j);
  } else {
    for (int64_t j = 0; j < n; ++j) swap_row(j);
    solve_triangle(l, n, x, columns, columns);
    solve_triangle(u, n, x, columns, columns);
  }
}

}  // namespace

Lu lu_of(const char* function, const Tensor& a) {
  const int64_t n = square_side(function, a);
  const int64_t stride = working_stride(n);
  const Shape batch = batch_shape(a);
  Lu lu{allocate(function, a.dtype(), joined(batch, {n, stride})),
        allocate(function, int32, joined(batch, {1, n}))};
  if (a.size() == 0) return lu;
  const MatrixBatch matrices(a, batch);
  visit<wide_floats>(a.dtype(), [&](auto zero) {
    using T = decltype(zero);
    parallel_for(batch_size(a), factoring_nanoseconds(n, n), [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        T* factors = mutable_data<T>(lu.factors) + index * n * stride;
        copy_matrix(factors, stride, matrices.at<T>(index), n, n);
        const T largest = largest_magnitude(factors, stride, n, n);
        if (std::isnan(largest)) throw_not_finite(function, a, index);
        factor_lu(factors, stride, n, mutable_data<int32_t>(lu.pivots) + index * n);
        zero_lost_pivots(factors, stride, n, largest);
      }
    });
  });
  return lu;
}

void check_regular(const char* function, const Tensor& triangles) {
  if (triangles.size() == 0) return;
  const int64_t n = triangles.dim(-2);
  const int64_t count = batch_size(triangles);
  const MatrixBatch matrices(triangles);
  visit<wide_floats>(triangles.dtype(), [&](auto zero) {
    for (int64_t index = 0; index < count; ++index) {
      const auto matrix = matrices.at<decltype(zero)>(index);
      for (int64_t k = 0; k < n; ++k) {
        if (*matrix.from(k, k).data != 0) continue;
        fail<ValueError>(function, matrix_name(triangles, index), " is singular: pivot ", k,
                         " is 0");
      }
    }
  });
}

Tensor lu_solve(const char* function, const Lu& lu, const Tensor& b, bool adjoint) {
  const Shape batch = broadcast_shapes(function, batch_shape(lu.factors), batch_shape(b));
  check_regular(function, lu.factors);
  const MatrixBatch factors(lu.factors, batch);
  const MatrixBatch pivots(lu.pivots, batch);
  const int64_t n = b.dim(-2);
  const int64_t columns = b.dim(-1);
  return solve_each(function, batch, b, [&](int64_t index, auto* x) {
    using T = std::remove_pointer_t<decltype(x)>;
    solve_factored(factors.at<T>(index), pivots.at<int32_t>(index).data, n, adjoint, x, columns);
  });
}

Tensor triangle_solve(const char* function, const Tensor& a, const Tensor& b, bool lower,
                      bool adjoint) {
  const Shape batch = broadcast_shapes(function, batch_shape(a), batch_shape(b));
  check_regular(function, a);
  const MatrixBatch triangles(a, batch);
  const int64_t n = b.dim(-2);
  const int64_t columns = b.dim(-1);
  return solve_each(function, batch, b, [&](int64_t index, auto* x) {
    using T = std::remove_pointer_t<decltype(x)>;
    const Triangle<T> triangle{triangles.at<T>(index), lower};
    solve_triangle(adjoint ? triangle.transposed() : triangle, n, x, columns, columns);
  });
}

}  // namespace xtape::detail
