// The Cholesky factor, and its gradient.
#include <algorithm>
#include <cmath>

#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "dispatch/op.hpp"
#include "linalg/batches.hpp"
#include "linalg/blocked.hpp"
#include "linalg/complex_matrices.hpp"
#include "ops/product/gemm.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

// Fills a tensor like `a`: `body(index, out, work, stride)` writes one contiguous matrix, and has
// another with that stride to work in.
template <class Body>
Tensor map_matrices(const Tensor& a, const Body& body) {
  Tensor out = allocate_like(a);
  if (out.size() == 0) return out;
  const int64_t n = a.dim(-1);
  const int64_t stride = working_stride(n);
  visit<wide_floats>(a.dtype(), [&](auto zero) {
    using T = decltype(zero);
    parallel_for(batch_size(a), factoring_nanoseconds(n, n), [&](int64_t begin, int64_t end) {
      const Scratch<T> work(n * stride);
      for (int64_t index = begin; index < end; ++index) {
        body(index, mutable_data<T>(out) + index * n * n, work.data(), stride);
      }
    });
  });
  return out;
}

// The side of the blocks by which the gradient skips what symmetry or zeros make needless.
constexpr int64_t block = 64;

// Makes a matrix symmetric, from `scale` times its lower triangle.
template <class T>
void mirror_lower(T* a, int64_t stride, int64_t n, T scale) {
  for (int64_t first = 0; first < n; first += block) {
    const int64_t last = std::min(first + block, n);
    for (int64_t i = first; i < last; ++i) {
      for (int64_t j = first; j <= i; ++j) a[j * stride + i] = a[i * stride + j] *= scale;
      if (scale == 1) continue;
      for (int64_t j = 0; j < first; ++j) a[i * stride + j] *= scale;
    }
    if (first > 0)
      copy_matrix<T>(a + first, stride, {a + first * stride, 1, stride}, first, last - first);
  }
}

// The formula of `CholeskyGradient` for one matrix, in 5/3 n^3 operations in place of 4 n^3.
template <class T>
void cholesky_gradient(Matrix<T> l, Matrix<T> g, int64_t n, T* out, T* work, int64_t stride) {
  for (int64_t first = 0; first < n; first += block) {
    const int64_t last = std::min(first + block, n);
    gemm(last - first, last, n - first, l.from(first, first).transposed(), g.from(first, 0),
         work + first * stride, stride);
  }
  mirror_lower(work, stride, n, T{0.5});
  const Triangle<T> upper{l.transposed(), false};
  solve_triangle(upper, n, work, stride, n);
  copy_matrix<T>(out, n, {work, 1, stride}, n, n);
  for (int64_t first = 0; first < n; first += block) {
    solve_triangle(upper.from(first), n - first, out + first * n + first, n,
                   std::min(block, n - first));
  }
  mirror_lower(out, n, n, T{1});
}

// L^-1 M L'^-1, or L'^-1 M L^-1 if `adjoint`, for a symmetric M.
Tensor divide_both_sides(const Tensor& l, const Tensor& m, bool adjoint = false) {
  const linalg::TriangularOptions options{true, adjoint};
  return linalg::triangular_solve(l, adjoint_of(linalg::triangular_solve(l, m, options)), options);
}

Tensor with_real_diagonal(const Tensor& a) {
  return complex(real(a), where(eye(a.dim(-1)) > 0, 0, imag(a)));
}

Tensor lower_with_half_diagonal(const Tensor& m) {
  return linalg::band_part(m, -1, 0) - linalg::band_part(m, 0, 0) * 0.5;
}

// L'^-1 M L^-1, where M is symmetric and its lower triangle is half that of L'G.
struct CholeskyGradient : Unlisted {
  static constexpr auto name = "CholeskyGrad";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs | saves::outputs;
  static constexpr auto batching = Batching::leading;

  static Tensor forward(const Tensor& l, const Tensor& g) {
    const int64_t n = l.dim(-1);
    const MatrixBatch factors(l);
    const MatrixBatch grads(g);
    return map_matrices(l, [&](int64_t index, auto* out, auto* work, int64_t stride) {
      using T = std::remove_pointer_t<decltype(out)>;
      cholesky_gradient(factors.at<T>(index), grads.at<T>(index), n, out, work, stride);
    });
  }

  static void backward(Backward& step) {
    const Tensor& l = step.input(0);
    const Tensor m_grad = divide_both_sides(l, symmetric_part(step.grad()));
    const Tensor product_grad = lower_with_half_diagonal(m_grad);
    if (step.needs(0)) {
      const Tensor through_m = matmul(step.input(1), product_grad, {false, true});
      const Tensor through_inverses = matmul(step.output(), matmul(l, m_grad)) * 2;
      step.give(0, linalg::band_part(through_m - through_inverses, -1, 0));
    }
    if (step.needs(1)) step.give(1, matmul(l, product_grad));
  }
};

struct Cholesky : Op {
  static constexpr auto name = "Cholesky";
  static constexpr auto function = "cholesky";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = wide_floats | complexes;
  static constexpr auto saved = saves::outputs;
  static constexpr auto batching = Batching::leading;
  static constexpr auto refuses_values = true;

  static Tensor forward(const Tensor& a) {
    square_side(function, a);
    if (!is_complex(a.dtype())) return factor(a, 1);
    // The factor of the real form is the real form of the factor.
    const Tensor l = factor(real_form(with_real_diagonal(a)), 2);
    return with_real_diagonal(from_real_rows(l(ellipsis, Slice{0, none, 2})));
  }

  // `parts` rows of `a` stand for one of the user's.
  static Tensor factor(const Tensor& a, int64_t parts) {
    const int64_t n = a.dim(-1);
    const MatrixBatch matrices(a);
    return map_matrices(a, [&](int64_t index, auto* out, auto* work, int64_t stride) {
      using T = std::remove_pointer_t<decltype(out)>;
      copy_matrix(work, stride, matrices.at<T>(index).transposed(), n, n);
      if (std::isnan(largest_magnitude(work, stride, n, n))) throw_not_finite(function, a, index);
      const int64_t pivot = factor_cholesky(work, stride, n);
      if (pivot < n) {
        fail<ValueError>(function, matrix_name(a, index), " is not positive definite: pivot ",
                         pivot / parts, " is ", static_cast<double>(work[pivot * stride + pivot]));
      }
      copy_matrix<T>(out, n, {work, 1, stride}, n, n);
      for (int64_t i = 0; i < n; ++i) std::fill(out + i * n + i + 1, out + (i + 1) * n, T{0});
    });
  }

  static void backward(Backward& step) {
    const Tensor& l = step.output();
    if (!is_complex(l.dtype())) return step.give(0, run(CholeskyGradient{}, l, step.grad()));
    const Tensor m = symmetric_part(lower_with_half_diagonal(matmul(adjoint_of(l), step.grad())));
    step.give(0, divide_both_sides(l, m, true));
  }

  static Tensor tangent(const Recorded& op, const Tensor* tangents) {
    const Tensor& l = op.output();
    return matmul(l, lower_with_half_diagonal(divide_both_sides(l, symmetric_part(tangents[0]))));
  }
};

}  // namespace

void list_cholesky_ops(OpList& ops) { ops.add<Cholesky>(); }

}  // namespace xtape::detail

xtape::Tensor xtape::linalg::cholesky(const Tensor& a) {
  return detail::run(detail::Cholesky{}, a);
}
