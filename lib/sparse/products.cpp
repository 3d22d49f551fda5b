#include "sparse/products.hpp"

#include <algorithm>

#include "core/parallel.hpp"
#include "ops/casts.hpp"
#include "xtape/array.hpp"

namespace xtape::detail {
namespace {

using std::int32_t;
using std::int64_t;

constexpr double nanoseconds_a_term = 0.5;

// The standard's product of complex numbers is a call, for the sake of infinities.
template <class T>
T times(T x, T y) {
  return x * y;
}
template <class T>
std::complex<T> times(std::complex<T> x, std::complex<T> y) {
  return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
}

// The sum of `term(i)` for i in [begin, end). A long one is four, which do not wait for each other.
template <class T, class Term>
__attribute__((always_inline)) inline T sum_over(int64_t begin, int64_t end, const Term& term) {
  T sum = 0;
  if (end - begin >= 4) {
    T a = term(begin), b = term(begin + 1), c = term(begin + 2), d = term(begin + 3);
    for (begin += 4; begin + 4 <= end; begin += 4) {
      a += term(begin), b += term(begin + 1), c += term(begin + 2), d += term(begin + 3);
    }
    sum = (a + b) + (c + d);
  }
  for (; begin < end; ++begin) sum += term(begin);
  return sum;
}

// Blocks of a fixed length become vector instructions.
template <class T>
void add_scaled(T* __restrict to, T scale, const T* __restrict from, int64_t count) {
  constexpr int64_t block = 32 / sizeof(T);
  int64_t i = 0;
  for (; i + block <= count; i += block) {
#pragma GCC unroll 8
    for (int64_t j = 0; j < block; ++j) to[i + j] += times(scale, from[i + j]);
  }
  for (; i < count; ++i) to[i] += times(scale, from[i]);
}

void for_rows_in_parallel(const CompressedRows& a, double terms_an_entry, RangeBody body) {
  const double entries_a_row =
      1 + static_cast<double>(a.count()) / static_cast<double>(std::max<int64_t>(a.height(), 1));
  parallel_for(a.height(), nanoseconds_a_term * terms_an_entry * entries_a_row, body);
}

// `b` and `out` have `k` columns.
template <class T>
void multiply(const CompressedRows& a, const T* values, const T* b, int64_t k, T* out) {
  const int32_t *starts = a.starts.data(), *columns = a.columns.data();
  if (k == 1) {
    return for_rows_in_parallel(a, 1, [=](int64_t begin, int64_t end) {
      const auto term = [=](int64_t at) { return times(values[at], b[columns[at]]); };
      for (int64_t i = begin; i < end; ++i) out[i] = sum_over<T>(starts[i], starts[i + 1], term);
    });
  }
  for_rows_in_parallel(a, 1 + static_cast<double>(k) / 2, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      std::fill_n(out + i * k, k, T(0));
      for (int64_t at = starts[i]; at < starts[i + 1]; ++at) {
        add_scaled(out + i * k, values[at], b + columns[at] * k, k);
      }
    }
  });
}

template <class T>
void multiply_transposed(const CompressedRows& a, const T* values, const T* b, int64_t k, T* out) {
  std::fill_n(out, a.width * k, T(0));
  if (k == 1) {
    a.for_each([=](int32_t at, int32_t i, int32_t j) { out[j] += times(values[at], b[i]); });
  } else {
    a.for_each([=](int32_t at, int32_t i, int32_t j) {
      add_scaled(out + j * k, values[at], b + i * k, k);
    });
  }
}

template <class T>
void add_samples(const CompressedRows& a, const T* left, const T* right, int64_t k, T* out) {
  const int32_t *starts = a.starts.data(), *columns = a.columns.data();
  for_rows_in_parallel(a, static_cast<double>(k), [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      for (int64_t at = starts[i]; at < starts[i + 1]; ++at) {
        const T *x = left + i * k, *y = right + columns[at] * k;
        out[at] += sum_over<T>(0, k, [=](int64_t j) { return times(x[j], y[j]); });
      }
    }
  });
}

template <class T>
void add_terms(const SparseTimesSparse& op, const T* __restrict x, const T* __restrict y,
               T* __restrict out) {
  const SparsePattern &a = *op.patterns[0], &b = *op.patterns[1];
  if (op.result == 1) {  // any row may add to any entry of b
    return op.for_each_term(0, a.height(),
                            [=](auto i, auto j, auto k) { out[j] += times(x[i], y[k]); });
  }
  const double terms = static_cast<double>(b.count()) / static_cast<double>(b.height() + 1);
  for_rows_in_parallel(a, 1 + terms, [&](int64_t begin, int64_t end) {
    if (op.result == 0) {
      op.for_each_term(begin, end, [=](auto i, auto j, auto k) { out[i] += times(x[j], y[k]); });
    } else {
      op.for_each_term(begin, end, [=](auto i, auto j, auto k) { out[k] += times(x[i], y[j]); });
    }
  });
}

sparse::Matrix matrix_of_inputs(const Call& call, std::size_t first, const char* shape) {
  return matrix_of_pairs(call.op(), call.input(first), call.input(first + 1),
                         call.integers(first + 2, shape));
}

}  // namespace

WithDense with_dense(const char* function, const sparse::Matrix& a, const Tensor& b) {
  check_defined(function, b);
  check_same_dtype(function, a.values(), b, "a and b");
  WithDense form{SparseAccess::pattern(a), b.rank() > 1};
  const std::int64_t n = a.shape()[1];
  if (b.rank() == 0 || b.dim(form.axis()) != n) {
    fail<ShapeError>(function, "expected b of shape [..., ", n, ", k] or [", n, "] for a of shape ",
                     a.shape(), ", got ", b.shape());
  }
  return form;
}

Tensor SparseTimesDense::forward(const Tensor& values, const Tensor& b) const {
  const SparsePattern& a = *form.pattern;
  const int64_t m = transposed ? a.width : a.height(), n = b.dim(form.axis());
  Shape shape = b.shape();
  shape[b.rank() + form.axis()] = m;
  Tensor out = allocate(function, b.dtype(), shape);
  if (out.size() == 0) return out;
  const Tensor x = packed(values), y = packed(b);
  const int64_t count = form.count_in(b), k = form.columns_of(b);
  const int64_t a_matrix = count / product(x.shape(), 0, x.rank() - 1);
  visit<dtypes>(b.dtype(), [&](auto zero) {
    using T = decltype(zero);
    const auto kernel = transposed ? multiply_transposed<T> : multiply<T>;
    const auto each = static_cast<double>((a.count() + m) * k) * nanoseconds_a_term;
    parallel_for(count, each, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        kernel(a, data_of<T>(x) + i / a_matrix * a.count(), data_of<T>(y) + i * n * k, k,
               mutable_data<T>(out) + i * m * k);
      }
    });
  });
  return out;
}

void SparseTimesDense::backward(Backward& step) const {
  if (step.needs(0)) {
    Tensor left = step.grad(), right = conjugated(step.input(1));
    if (transposed) std::swap(left, right);
    step.give(0, run(SampledProduct{{}, form, step.input_shape(0).size() - 1}, left, right));
  }
  if (step.needs(1)) {
    step.give(1,
              run(SparseTimesDense{{}, form, !transposed}, conjugated(step.input(0)), step.grad()));
  }
}

Tensors SparseTimesDense::call(const Call& call) {
  call.expect_inputs(4, 4);
  sparse::Matrix a = matrix_of_inputs(call, 0, "a_shape");
  if (call.flag("adjoint_a")) a = sparse::transpose(a.with_values(conjugated(a.values())));
  const Tensor& b = call.input(3);
  return {sparse::matmul(a, call.flag("adjoint_b") ? conjugated(transpose(b)) : b)};
}

Tensor SampledProduct::forward(const Tensor& left, const Tensor& right) const {
  const SparsePattern& a = *form.pattern;
  Tensor out = allocate_zeros(function, left.dtype(),
                              joined(subshape(left.shape(), 0, leading), {a.count()}));
  if (out.size() == 0) return out;
  const Tensor x = packed(left), y = packed(right);
  const int64_t count = form.count_in(x), k = form.columns_of(x);
  const int64_t a_matrix = count / product(x.shape(), 0, leading);
  visit<sparse_dtypes>(x.dtype(), [&](auto zero) {
    using T = decltype(zero);
    for (int64_t i = 0; i < count; ++i) {
      add_samples(a, data_of<T>(x) + i * a.height() * k, data_of<T>(y) + i * a.width * k, k,
                  mutable_data<T>(out) + i / a_matrix * a.count());
    }
  });
  return out;
}

void SampledProduct::backward(Backward& step) const {
  for (const int input : {0, 1}) {
    if (!step.needs(input)) continue;
    step.give(input, run(SparseTimesDense{{}, form, input == 1}, step.grad(),
                         conjugated(step.input(1 - input))));
  }
}

Tensor SampledProduct::batch(Batch& rows) const {
  return run(SampledProduct{{}, form, leading + 1}, rows.all_mapped());
}

Tensor SparseTimesSparse::forward(const Tensor& x, const Tensor& y) const {
  const Shape leading = subshape(x.shape(), 0, x.rank() - 1);
  Tensor out = allocate_zeros(function, x.dtype(), joined(leading, {patterns[result]->count()}));
  const Tensor first = packed(x), second = packed(y);
  visit<dtypes>(x.dtype(), [&](auto zero) {
    using T = decltype(zero);
    for (int64_t i = 0; i < product(leading, 0, leading.size()); ++i) {
      add_terms(*this, data_of<T>(first) + i * x.dim(-1), data_of<T>(second) + i * y.dim(-1),
                mutable_data<T>(out) + i * out.dim(-1));
    }
  });
  return out;
}

void SparseTimesSparse::backward(Backward& step) const {
  const int roles[] = {result == 0 ? 1 : 0, result == 2 ? 1 : 2};
  for (const int input : {0, 1}) {
    if (!step.needs(input)) continue;
    SparseTimesSparse op = *this;
    op.result = roles[input];
    const Tensor other = conjugated(step.input(1 - input));
    step.give(input, roles[1 - input] < result ? run(op, other, step.grad())
                                               : run(op, step.grad(), other));
  }
}

// Each matrix comes as its indices, values and shape, and the result as its indices and values.
Tensors SparseTimesSparse::call(const Call& call) {
  call.expect_inputs(6, 6);
  const sparse::Matrix c =
      sparse::matmul(matrix_of_inputs(call, 0, "a_shape"), matrix_of_inputs(call, 3, "b_shape"));
  return {stack({c.rows(), c.columns()}, 1), c.values()};
}

}  // namespace xtape::detail

namespace xtape::sparse {
using namespace detail;

Tensor matmul(const Matrix& a, const Tensor& b) {
  return run(SparseTimesDense{{}, with_dense(SparseTimesDense::function, a, b), false}, a.values(),
             b);
}

Tensor matmul(const Tensor& a, const Matrix& b) {
  constexpr auto function = SparseTimesDense::function;
  check_defined(function, a);
  check_same_dtype(function, a, b.values(), "a and b");
  if (a.rank() == 0 || a.dim(-1) != b.shape()[0]) {
    fail<ShapeError>(function, "expected a of shape [..., ", b.shape()[0], "] for b of shape ",
                     b.shape(), ", got ", a.shape());
  }
  return run(SparseTimesDense{{}, {SparseAccess::pattern(b), false}, true}, b.values(), a);
}

Matrix matmul(const Matrix& a, const Matrix& b) {
  constexpr auto function = SparseTimesSparse::function;
  check_same_dtype(function, a.values(), b.values(), "a and b");
  if (a.shape()[1] != b.shape()[0]) {
    fail<ShapeError>(function, "a must have as many columns as b has rows, got shapes ", a.shape(),
                     " and ", b.shape());
  }
  const SharedPattern &left = SparseAccess::pattern(a), &right = SparseAccess::pattern(b);
  const SharedPattern result = left->times(function, *right).pattern;
  return SparseAccess::make(
      result, run(SparseTimesSparse{{}, {left, right, result}, 2}, a.values(), b.values()));
}

}  // namespace xtape::sparse
