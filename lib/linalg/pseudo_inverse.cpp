// The pseudo-inverse, and least squares: by QR at full rank, and by the SVD at any.
#include <algorithm>
#include <optional>

#include "core/doubles.hpp"
#include "linalg/qr_solve.hpp"
#include "linalg/steps.hpp"
#include "linalg/systems.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"

namespace xtape::detail {
namespace {

using linalg::matrix_transpose;

constexpr MatMulOptions first_transposed{true, false};
constexpr MatMulOptions second_transposed{false, true};

struct QrFactors : Unlisted {
  static constexpr auto name = "QrFactors";
  static constexpr auto function = "lstsq";
  static constexpr auto calculus = Calculus::cut;
  static constexpr auto batching = Batching::leading;
  static constexpr auto refuses_values = true;
  bool transposed;  // whether the user's matrix is the transpose of this one

  void fields(Fields& field) { field("transposed", transposed); }
  Tensor forward(const Tensor& a) const {
    return qr_factors_of(function, a, transposed ? "row" : "column");
  }
};

// X = P B, or P'B if `adjoint`, where P is the pseudo-inverse of a tall A. Its rule is made of this
// op again, so no derivative of any order factors A a second time.
struct QrSolve : Unlisted {
  static constexpr auto name = "QrSolve";
  static constexpr auto function = "lstsq";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs | saves::outputs;
  bool adjoint;

  void fields(Fields& field) { field("adjoint", adjoint); }
  Tensor forward(const Tensor& a, const Tensor& b, const Tensor& factors) const {
    return qr_solve(function, factors, a.dim(-2), b, adjoint);
  }
  Tensor batch(Batch& rows) const { return solve_rows(*this, rows); }

  // Either way, the gradient in A is that of u'P t, which is (t - A P t)(P P'u)' - (P'u)(P t)'.
  void backward(Backward& step) const {
    const Tensor& a = step.input(0);
    const auto solve = [&](bool transposed, const Tensor& b) {
      return run(QrSolve{{}, transposed}, a, b, step.input(2));
    };
    Tensor b_grad = solve(!adjoint, step.grad());
    if (step.needs(0)) {
      const Tensor& t = adjoint ? step.grad() : step.input(1);
      const Tensor& from_t = adjoint ? b_grad : step.output();
      const Tensor& from_u = adjoint ? step.output() : b_grad;
      Tensor a_grad = matmul(-from_u, from_t, second_transposed);
      if (a.dim(-2) > a.dim(-1)) {
        a_grad += matmul(t - matmul(a, from_t), solve(false, from_u), second_transposed);
      }
      step.give(0, std::move(a_grad));
    }
    if (step.needs(1)) step.give(1, std::move(b_grad));
  }
};

struct MatrixSolveLs : Op {
  static constexpr auto name = "MatrixSolveLs";
  static constexpr auto function = "lstsq";
  static constexpr auto calculus = Calculus::composite;
  static constexpr auto dtypes = wide_floats;
  static constexpr auto refuses_values = true;

  static Tensor forward(const Tensor& a, const Tensor& b) {
    check_system(function, a, b);
    broadcast_shapes(function, batch_shape(a), batch_shape(b));
    const bool wide = a.dim(-2) < a.dim(-1);
    const Tensor tall = wide ? matrix_transpose(a) : a;
    return run(QrSolve{{}, wide}, tall, b, run(QrFactors{{}, wide}, tall));
  }

  static Tensors call(const Call& call) {
    call.expect_inputs(2, 3);
    if (call.inputs().size() == 3 && call.input(2).item<double>() != 0) {
      fail<ValueError>(name, "expected l2_regularizer to be 0, got ", call.input(2).item<double>());
    }
    return {linalg::lstsq(call.input(0), call.input(1))};
  }
};

// In place of an `rcond`: the rounding error of the matrix's singular values.
constexpr double by_rounding = -1;

double checked_rcond(const char* function, std::optional<double> rcond) {
  if (rcond && !(*rcond >= 0)) fail<ValueError>(function, "expected rcond >= 0, got ", *rcond);
  return rcond.value_or(by_rounding);
}

struct Pinv : Op {
  static constexpr auto name = "Pinv";
  static constexpr auto function = "pinv";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = wide_floats;
  static constexpr auto saved = saves::inputs | saves::outputs;
  static constexpr auto batching = Batching::leading;
  static constexpr auto refuses_values = true;
  double rcond = by_rounding;
  const char* caller = function;

  void fields(Fields& field) { field("rcond", rcond, Fields::optional); }

  Tensor forward(const Tensor& a) const {
    const linalg::SVD f = svd_for(caller, a);
    const auto side = static_cast<double>(std::max({a.dim(-2), a.dim(-1), std::int64_t{16}}));
    const Tensor least =
        f.s(ellipsis, Slice{0, 1}) * (rcond >= 0 ? rcond : side * epsilon_of(a.dtype()));
    const Tensor kept = expand_dims(where(f.s > least, f.s, 0), -2);
    return matmul(div_no_nan(f.v, kept), f.u, second_transposed);
  }

  // Golub and Pereyra's: (I - A P) G'P P' + P'P G'(I - P A) - P'G P'.
  static void backward(Backward& step) {
    const Tensor &a = step.input(0), &p = step.output();
    // The formula is the same for the transpose, whose square products are the smaller ones.
    if (a.dim(-2) >= a.dim(-1)) return step.give(0, tall_gradient(a, p, step.grad()));
    step.give(0, matrix_transpose(tall_gradient(matrix_transpose(a), matrix_transpose(p),
                                                matrix_transpose(step.grad()))));
  }

  static Tensor tall_gradient(const Tensor& a, const Tensor& p, const Tensor& g) {
    const Tensor crossed = matmul(p, g, second_transposed);
    const Tensor outside_range = matrix_transpose(g) - matmul(a, crossed);
    const Tensor in_null_space = crossed - matmul(crossed, matmul(p, a));
    return matmul(outside_range, matmul(p, p, second_transposed)) +
           matmul(p, in_null_space - matrix_transpose(crossed), first_transposed);
  }
};

struct MinNormLstsq : Op {
  static constexpr auto name = "MinNormLstsq";
  static constexpr auto function = "min_norm_lstsq";
  static constexpr auto calculus = Calculus::composite;
  static constexpr auto dtypes = wide_floats;
  static constexpr auto refuses_values = true;
  double rcond = by_rounding;

  void fields(Fields& field) { field("rcond", rcond, Fields::optional); }

  // A product with an inverse leaves a residual that grows with the condition number, and a step
  // of refinement removes it.
  Tensor forward(const Tensor& a, const Tensor& b) const {
    check_system(function, a, b);
    broadcast_shapes(function, batch_shape(a), batch_shape(b));
    const Tensor inverse = run(Pinv{{}, rcond, function}, a);
    const Tensor x = matmul(inverse, b);
    return x + matmul(inverse, b - matmul(a, x));
  }
};

}  // namespace

void list_pseudo_inverse_ops(OpList& ops) { ops.add<MatrixSolveLs, Pinv, MinNormLstsq>(); }

}  // namespace xtape::detail

namespace xtape::linalg {

Tensor lstsq(const Tensor& a, const Tensor& b) {
  return detail::run_solver(detail::MatrixSolveLs{}, a, b);
}

Tensor min_norm_lstsq(const Tensor& a, const Tensor& b, std::optional<double> rcond) {
  using detail::MinNormLstsq;
  return detail::run_solver(MinNormLstsq{{}, detail::checked_rcond(MinNormLstsq::function, rcond)},
                            a, b);
}

Tensor pinv(const Tensor& a) { return detail::run(detail::Pinv{}, a); }

Tensor truncated_pinv(const Tensor& a, double rcond) {
  constexpr auto function = "truncated_pinv";
  return detail::run(detail::Pinv{{}, detail::checked_rcond(function, rcond), function}, a);
}

}  // namespace xtape::linalg
