// Determinants, with derivatives that hold at singular matrices.
#include <algorithm>
#include <cmath>

#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "core/unbounded.hpp"
#include "dispatch/op.hpp"
#include "linalg/batches.hpp"
#include "linalg/blocked.hpp"
#include "linalg/cofactors.hpp"
#include "linalg/complex_matrices.hpp"
#include "linalg/lu.hpp"
#include "linalg/steps.hpp"
#include "ops/casts.hpp"
#include "ops/product/gemm.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;
using Product = Unbounded<double>;

template <class T>
Product determinant_of(const Lu<T>& lu) {
  Product product = 1.0;
  for (int64_t k = 0; k < lu.n; ++k) {
    product = product * static_cast<double>(lu.swapped(k) == k ? lu.pivot(k) : -lu.pivot(k));
    if (lu.scale(k) != 1) product = product / static_cast<double>(lu.scale(k));
  }
  return product;
}

// Calls `take(index, determinant)` for each matrix. The determinant is real or complex, as `a` is.
template <class Take>
void for_each_determinant(const Tensor& a, const Tensor& lu, const Take& take) {
  const MatrixBatch factors(lu);
  const int64_t n = a.dim(-1), count = batch_size(a);
  const Tensor wide = is_complex(a.dtype()) ? packed(converted(a, complex128)) : Tensor();
  visit<wide_floats>(lu.dtype(), [&](auto zero) {
    using T = decltype(zero);
    for (int64_t index = 0; index < count; ++index) {
      const Product product = determinant_of(Lu<T>{factors.at<T>(index), lu.dim(-2) - 2});
      if (!wide.defined()) {
        take(index, product);
      } else if (product.is_zero()) {
        take(index, Unbounded<Complex>{});
      } else {
        take(index, complex_determinant(data_of<Complex>(wide) + index * n * n, n));
      }
    }
  });
}

// Room for one number of each matrix, in the widest dtype of its kind.
Tensor wide_numbers(const char* function, const Tensor& a, bool complex) {
  return allocate(function, complex ? complex128 : float64, batch_shape(a));
}

// The cofactors as the X of A'X = det(A) I, which is accurate with any pivot but 0. False if that
// leaves the range of T.
template <class T>
bool solve_for_cofactors(const Lu<T>& lu, T* out) {
  const auto determinant = static_cast<T>(determinant_of(lu).value());
  if (!std::isnormal(determinant)) return false;
  const int64_t n = lu.n;
  std::fill_n(out, n * n, T{0});
  for (int64_t k = 0; k < n; ++k) {
    if (!std::isnormal(determinant / lu.pivot(k))) return false;
    out[k * n + k] = determinant;
  }
  lu.solve(out, n, true);
  return !std::isnan(largest_magnitude(out, n, n, n));
}

// Turns the cofactors C into their derivative along E, tr(W) C - W C with W = A'^-1 E'. False if
// the pivots differ widely, as those two terms then nearly cancel.
template <class T>
bool solve_for_derivative(const Lu<T>& lu, Matrix<T> direction, T* out) {
  const int64_t n = lu.n;
  T smallest = std::abs(lu.pivot(0)), largest = smallest;
  for (int64_t k = 1; k < n; ++k) {
    smallest = std::min(smallest, std::abs(lu.pivot(k)));
    largest = std::max(largest, std::abs(lu.pivot(k)));
  }
  if (smallest < largest * (sizeof(T) == 4 ? 1e-2 : 1e-4)) return false;
  const Scratch<T> w(n * n), cofactors(n * n);
  if (!solve_for_cofactors(lu, cofactors.data())) return false;
  copy_matrix(w.data(), n, direction.transposed(), n, n);
  lu.solve(w.data(), n, true);
  T trace = 0;
  for (int64_t k = 0; k < n; ++k) trace += w[k * n + k];
  for (int64_t k = 0; k < n; ++k) w[k * n + k] -= trace;
  std::fill_n(out, n * n, T{0});
  gemm<T>(n, n, n, {w.data(), n, 1}, {cofactors.data(), n, 1}, out, n, Update::subtract);
  return !std::isnan(largest_magnitude(out, n, n, n));
}

// The gradient of det at input 0, whose LU is input 1, differentiated along each further input.
// Derivatives are symmetric in their directions, so those of this op are this op again.
struct Cofactors : Unlisted {
  static constexpr auto name = "Cofactors";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs;
  static constexpr auto batching = Batching::leading;

  static Tensor forward(const Tensors& inputs) {
    Tensor out = allocate_like(inputs[0]);
    if (out.size() == 0) return out;
    const int64_t n = out.dim(-1), order = static_cast<int64_t>(inputs.size()) - 2;
    const Shape batch = batch_shape(out);
    const MatrixBatch factors(inputs[1], batch);
    visit<wide_floats | complexes>(out.dtype(), [&](auto zero) {
      using T = decltype(zero);
      constexpr bool is_real = std::is_floating_point_v<T>;
      using Wide = std::conditional_t<is_real, double, Complex>;
      parallel_for(batch_size(out), factoring_nanoseconds(n, n), [&](int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          T* result = mutable_data<T>(out) + index * n * n;
          const auto input = [&](int64_t i) { return MatrixBatch(inputs[i], batch).at<T>(index); };
          if constexpr (is_real) {
            const Lu<T> lu{factors.at<T>(index), n};
            if (order == 0 && solve_for_cofactors(lu, result)) continue;
            if (order == 1 && solve_for_derivative(lu, input(2), result)) continue;
          }
          const Scratch<Wide> matrices((order + 1) * n * n);
          for (int64_t i = 0; i <= order; ++i) {
            copy_matrix(result, n, input(i == 0 ? 0 : i + 1), n, n);
            std::copy_n(result, n * n, matrices.data() + i * n * n);
          }
          differentiate_cofactors(matrices.data(), n, order);
          convert(result, dtype_of<T>(), matrices.data(), dtype_of<Wide>(), n * n);
        }
      });
    });
    return out;
  }

  static void backward(Backward& step) {
    for (int input = 0; input < step.input_count(); ++input) {
      if (input == 1 || !step.needs(input)) continue;
      Tensors inputs;
      for (int i = 0; i < step.input_count(); ++i) {
        if (i < 2 || i != input) inputs.push_back(step.input(i));
      }
      inputs.push_back(conjugated(step.grad()));
      step.give(input, conjugated(run(Cofactors{}, inputs)));
    }
  }
};

struct LuDeterminant : Unlisted {
  static constexpr auto name = "LuDeterminant";
  static constexpr auto function = "det";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs;
  static constexpr auto batching = Batching::leading;

  static Tensor forward(const Tensor& a, const Tensor& lu) {
    Tensor out = wide_numbers(function, a, is_complex(a.dtype()));
    for_each_determinant(a, lu, [&](int64_t index, auto x) {
      mutable_data<decltype(x.value())>(out)[index] = x.value();
    });
    return converted(out, a.dtype());
  }
  static void backward(Backward& step) {
    step.give(0, mul_no_nan(conjugated(cofactors(step)), step.grad()(ellipsis, newaxis, newaxis)));
  }
  static Tensor tangent(const Recorded& op, const Tensor* tangents) {
    return reduce_sum(mul_no_nan(cofactors(op), tangents[0]), {-2, -1});
  }
  static Tensor cofactors(const Recorded& op) {
    return run(Cofactors{}, Tensors{op.input(0), op.input(1)});
  }
};

struct LuLogDeterminant : Unlisted {
  static constexpr auto name = "LuLogDeterminant";
  static constexpr auto function = "slogdet";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs | saves::outputs;
  static constexpr auto batching = Batching::leading;

  static Tensors forward(const Tensor& a, const Tensor& lu) {
    Tensor signs = wide_numbers(function, a, is_complex(a.dtype()));
    Tensor logarithms = wide_numbers(function, a, false);
    for_each_determinant(a, lu, [&](int64_t index, auto x) {
      const double size = std::abs(x.fraction());
      mutable_data<decltype(x.value())>(signs)[index] = size == 0 ? 0 : x.fraction() / size;
      mutable_data<double>(logarithms)[index] =
          std::log(size) + static_cast<double>(x.exponent()) * std::log(2.0);
    });
    return {converted(signs, a.dtype()), converted(logarithms, lu.dtype())};
  }
  static void backward(Backward& step) {
    const Tensor& a = step.input(0);
    Tensor weight = step.grad(1);
    if (is_complex(a.dtype())) {  // the sign turns with the imaginary part of the logarithm
      const Tensor zero = zeros_like(step.output(1));
      weight = complex(weight.defined() ? weight : zero,
                       step.grad(0).defined() ? imag(conj(step.output(0)) * step.grad(0)) : zero);
    }
    if (!weight.defined() || a.size() == 0) return step.give(0, zeros_like(a));
    const Tensor inverse_transpose =
        lu_solve_for("the gradient of slogdet", a, step.input(1), eye(a.dim(-1), a.dtype()), true);
    step.give(0, weight(ellipsis, newaxis, newaxis) * inverse_transpose);
  }
};

struct MatrixDeterminant : Op {
  static constexpr auto name = "MatrixDeterminant";
  static constexpr auto function = "det";
  static constexpr auto calculus = Calculus::composite;
  static constexpr auto dtypes = wide_floats | complexes;
  static constexpr auto refuses_values = true;

  static Tensor forward(const Tensor& a) { return run(LuDeterminant{}, a, lu_for(function, a)); }
};

struct LogMatrixDeterminant : Op {
  static constexpr auto name = "LogMatrixDeterminant";
  static constexpr auto function = "slogdet";
  static constexpr auto calculus = Calculus::composite;
  static constexpr auto dtypes = wide_floats | complexes;
  static constexpr auto refuses_values = true;

  static Tensors forward(const Tensor& a) {
    return run(LuLogDeterminant{}, a, lu_for(function, a));
  }
};

}  // namespace

void list_determinant_ops(OpList& ops) { ops.add<MatrixDeterminant, LogMatrixDeterminant>(); }

}  // namespace xtape::detail

namespace xtape::linalg {

Tensor det(const Tensor& a) { return detail::run(detail::MatrixDeterminant{}, a); }

SLogDet slogdet(const Tensor& a) {
  const Tensors parts = detail::run(detail::LogMatrixDeterminant{}, a);
  return {parts[0], parts[1]};
}

}  // namespace xtape::linalg
