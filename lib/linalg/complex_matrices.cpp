#include "linalg/complex_matrices.hpp"

#include <algorithm>

#include "core/pool.hpp"
#include "kernels/copy.hpp"
#include "linalg/batches.hpp"
#include "ops/product/gemm.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

// The rows (for -2) or columns (for -1) of two matrices, in turns.
Tensor interleaved(const Tensor& first, const Tensor& second, int axis) {
  Shape shape = first.shape();
  shape[shape.size() + axis] *= 2;
  return reshape(stack({first, second}, axis), shape);
}

void subtract_multiple(Complex* to, const Complex* from, Complex weight, int64_t count) {
  for (int64_t j = 0; j < count; ++j) to[j] -= weight * from[j];
}

}  // namespace

Tensor real_form(const Tensor& a) {
  const Tensor x = real(a), y = imag(a);
  return interleaved(interleaved(x, -y, -1), interleaved(y, x, -1), -2);
}

Tensor real_rows(const Tensor& b) { return interleaved(real(b), imag(b), -2); }

Tensor from_real_rows(const Tensor& rows) {
  return complex(rows(ellipsis, Slice{0, none, 2}, all), rows(ellipsis, Slice{1, none, 2}, all));
}

// In memory, a row of A or C is a real one of twice the length.
void gemm(int64_t m, int64_t n, int64_t k, Matrix<Complex> a, Matrix<Complex> b, Complex* c,
          int64_t c_stride, Update update) {
  const Scratch<Complex> left(m * k), right(2 * k * n);
  kernels::copy_matrix(left.data(), k, a, m, k);
  for (int64_t p = 0; p < k; ++p) {
    for (int64_t j = 0; j < n; ++j) {
      const Complex z = *b.from(p, j).data;
      right[2 * p * n + j] = z;
      right[(2 * p + 1) * n + j] = {-z.imag(), z.real()};
    }
  }
  const auto parts = [](Complex* z) { return reinterpret_cast<double*>(z); };
  gemm<double>(m, 2 * n, 2 * k, {parts(left.data()), 2 * k, 1}, {parts(right.data()), 2 * n, 1},
               parts(c), 2 * c_stride, update);
}

// LU with partial pivoting, a panel of columns at a time.
Unbounded<Complex> complex_determinant(const Complex* matrix, int64_t n) {
  constexpr int64_t panel = 16;
  const Scratch<Complex> a(n * n);
  std::copy_n(matrix, n * n, a.data());
  const auto at = [&](int64_t row, int64_t column) { return a.data() + row * n + column; };
  Unbounded<Complex> product = Complex{1};
  for (int64_t first = 0; first < n; first += panel) {
    const int64_t last = std::min(first + panel, n), rest = n - last;
    for (int64_t j = first; j < last; ++j) {
      int64_t best = j;
      for (int64_t i = j + 1; i < n; ++i) {
        if (rough_size(*at(i, j)) > rough_size(*at(best, j))) best = i;
      }
      if (best != j) std::swap_ranges(at(j, first), at(j, n), at(best, first));
      const Complex pivot = *at(j, j);
      product = product * (best == j ? pivot : -pivot);
      if (product.is_zero()) return product;
      for (int64_t i = first; i < j; ++i) {
        subtract_multiple(at(j, last), at(i, last), *at(j, i), rest);
      }
      for (int64_t i = j + 1; i < n; ++i) {
        subtract_multiple(at(i, j + 1), at(j, j + 1), *at(i, j) /= pivot, last - j - 1);
      }
    }
    if (rest == 0) break;
    gemm(rest, rest, panel, {at(last, first), n, 1}, {at(first, last), n, 1}, at(last, last), n,
         Update::subtract);
  }
  return product;
}

}  // namespace xtape::detail
