// Determinants, with derivatives that hold at singular matrices.
#include <algorithm>
#include <cmath>
#include <limits>

#include "autodiff/op.hpp"
#include "core/doubles.hpp"
#include "linalg/batches.hpp"
#include "linalg/lu.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

using linalg::matrix_transpose;
using std::int64_t;

// The pivots of one matrix. Its determinant is fraction * 2^exponent, which cannot overflow.
struct Pivots {
  double fraction = 1;
  int64_t exponent = 0;
  double smallest = std::numeric_limits<double>::infinity(), largest = 0;

  void take(double pivot) {
    smallest = std::min(smallest, std::abs(pivot));
    largest = std::max(largest, std::abs(pivot));
    if (std::isnormal(fraction * pivot)) {
      fraction *= pivot;
    } else {
      int first = 0;
      int second = 0;
      fraction = std::frexp(fraction, &first) * std::frexp(pivot, &second);
      exponent += first + second;
    }
  }

  double determinant() const {
    if (fraction == 0) return 0;  // never -0
    if (exponent == 0) return fraction;
    return std::ldexp(fraction, static_cast<int>(std::clamp<int64_t>(exponent, -4000, 4000)));
  }
  double sign() const { return fraction == 0 ? 0 : std::copysign(1.0, fraction); }
  double log_magnitude() const {
    return std::log(std::abs(fraction)) + static_cast<double>(exponent) * std::log(2.0);
  }
};

Pivots pivots_of(const Lu& lu, int64_t index) {
  const Shape& shape = lu.factors.shape();
  const int64_t n = shape[shape.size() - 2];
  const int64_t stride = shape.back();
  const std::int32_t* swaps = data_of<std::int32_t>(lu.pivots) + index * n;
  Pivots pivots;
  visit<wide_floats>(lu.factors.dtype(), [&](auto zero) {
    const auto* factors = data_of<decltype(zero)>(lu.factors) + index * n * stride;
    for (int64_t k = 0; k < n; ++k) pivots.take(factors[k * stride + k] * (swaps[k] == k ? 1 : -1));
  });
  return pivots;
}

// One number for each matrix.
Tensor summarize(const char* function, const Lu& lu, double (Pivots::*number)() const) {
  Tensor out = allocate(function, float64, batch_shape(lu.factors));
  for (int64_t index = 0; index < out.size(); ++index) {
    mutable_data<double>(out)[index] = (pivots_of(lu, index).*number)();
  }
  return converted(out, lu.factors.dtype());
}

Tensor scaled_transpose(const Tensor& scales, const Tensor& matrices) {
  return scales(ellipsis, newaxis, newaxis) * matrix_transpose(matrices);
}

// Bird's algorithm (2011). It never divides, so all its derivatives hold at every matrix.
Tensor polynomial_determinant(const Tensor& a) {
  Tensor x = a;
  for (int64_t round = 1; round < a.dim(0); ++round) {
    const Tensor sums = cumsum(linalg::diag_part(x), 0, {false, true});
    x = matmul(linalg::diag(sums) - linalg::band_part(x, 0, -1), a);
  }
  return x(0, 0);
}

// The cofactors of one matrix, however singular. In the constant bases of its singular vectors, the
// leading block is safe to invert, and the determinant of what that leaves is a small polynomial.
Tensor singular_cofactors(const Tensor& a) {
  constexpr int64_t least_polynomial = 3;
  const int64_t n = a.dim(0);
  const linalg::SVD bases = linalg::svd(stop_gradient(a));
  const Doubles s = doubles_of(bases.s);
  const double noise = s[0] * epsilon_of(a.dtype());
  const int64_t rank = std::count_if(s.begin(), s.end(), [&](double x) { return x > noise; });
  const int64_t safe = std::min(rank, std::max<int64_t>(n - least_polynomial, 0));

  const Function determinant = [safe](const Tensor& m) {
    if (safe == 0) return polynomial_determinant(m);
    const Slice head{0, safe};
    const Slice tail{safe, none};
    const Tensor lead = m(head, head);
    const Tensor rest = m(tail, tail) - matmul(m(tail, head), linalg::solve(lead, m(head, tail)));
    return exp(linalg::slogdet(lead).log_abs_det) * polynomial_determinant(rest);
  };
  const Tensor turned = matmul(bases.u, matmul(a, bases.v), {true, false});
  const Tensor orientation = linalg::slogdet(bases.u).sign * linalg::slogdet(bases.v).sign;
  return matmul(bases.u, matmul(grad(determinant)(turned), bases.v, {false, true})) * orientation;
}

// Whether det(A) A'^-1 gives the cofactors. Itself it is accurate with any pivot but 0. Its
// derivatives subtract terms that grow with the ratio of the pivots.
bool inverse_serves(const Pivots& pivots, DType dtype) {
  const bool is_single = dtype == float32;
  const double least_normal =
      is_single ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  if (std::min(std::abs(pivots.determinant()), pivots.smallest) < least_normal) return false;
  return !is_recording() || pivots.smallest > pivots.largest * (is_single ? 1e-2 : 1e-4);
}

struct MatrixDeterminant : Op {
  static constexpr auto name = "MatrixDeterminant";
  static constexpr auto function = "det";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = wide_floats;
  static constexpr auto saved = saves::inputs | saves::outputs;
  mutable Lu lu = {};  // filled by `forward`, before a tape copies the op

  Tensor forward(const Tensor& a) const {
    lu = lu_of(function, a);
    return summarize(function, lu, &Pivots::determinant);
  }
  void backward(Backward& step) const {
    step.give(0, step.grad()(ellipsis, newaxis, newaxis) * cofactors(step));
  }
  Tensor tangent(const Recorded& op, const Tensor* tangents) const {
    return reduce_sum(cofactors(op) * tangents[0], {-2, -1});
  }

  Tensor cofactors(const Recorded& op) const {
    const Tensor& a = op.input(0);
    const int64_t count = batch_size(a);
    const auto is_regular = [&](int64_t i) { return inverse_serves(pivots_of(lu, i), a.dtype()); };
    int64_t regular = 0;
    while (regular < count && is_regular(regular)) ++regular;
    if (regular == count) return scaled_transpose(op.output(), inverse_from(function, lu, a));

    Tensors matrices = unstack(reshape(a, {count, a.dim(-1), a.dim(-1)}));
    for (int64_t i = 0; i < count; ++i) {
      Tensor& m = matrices[i];
      m = is_regular(i) ? scaled_transpose(linalg::det(m), linalg::inv(m)) : singular_cofactors(m);
    }
    return reshape(stack(matrices), a.shape());
  }

  static Tensors call(const Call& call) {
    call.expect_inputs(1, 1);
    return {linalg::det(call.input(0))};
  }
};

struct LogMatrixDeterminant : Op {
  static constexpr auto name = "LogMatrixDeterminant";
  static constexpr auto function = "slogdet";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = wide_floats;
  static constexpr auto saved = saves::inputs;
  mutable Lu lu = {};  // filled by `forward`, before a tape copies the op

  Tensors forward(const Tensor& a) const {
    lu = lu_of(function, a);
    return {summarize(function, lu, &Pivots::sign),
            summarize(function, lu, &Pivots::log_magnitude)};
  }
  void backward(Backward& step) const {
    const Tensor& a = step.input(0);
    if (!step.grad(1).defined()) return step.give(0, zeros_like(a));
    step.give(0, scaled_transpose(step.grad(1), inverse_from("the gradient of slogdet", lu, a)));
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 1);
    return run(LogMatrixDeterminant{}, call.input(0));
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
