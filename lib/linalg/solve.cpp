// Linear systems: general, triangular, factored and overdetermined ones, and the inverse.
#include <cmath>

#include "core/doubles.hpp"
#include "dispatch/op.hpp"
#include "linalg/batches.hpp"
#include "linalg/lu.hpp"
#include "linalg/steps.hpp"
#include "ops/side_by_side.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

using linalg::matrix_transpose;

void check_system(const char* function, const Tensor& a, const Tensor& b) {
  check_same_dtype(function, a, b, "a and b");
  check_matrices(function, a);
  if (b.rank() < 2 || b.dim(-2) != a.dim(-2)) {
    fail<ShapeError>(function, "expected b of shape [..., ", a.dim(-2), ", k] or [", a.dim(-2),
                     "] for a of shape ", a.shape(), ", got ", b.shape());
  }
}

// Runs an op that solves for matrices, on a vector too. A vector of the wrong length goes in as it
// is, so that the error shows the caller's shape.
template <class Solver>
Tensor run_solver(const Solver& op, const Tensor& a, const Tensor& b) {
  const bool is_vector =
      a.defined() && b.defined() && b.rank() == 1 && a.rank() >= 2 && a.dim(-2) == b.size();
  return is_vector ? squeeze(run(op, a, expand_dims(b, -1)), -1) : run(op, a, b);
}

// The rules for X = A^-1 B, or A'^-1 B. `Solver` says which part of A it reads, and solves `again`
// with the same factors, so no derivative of any order factors A a second time.
template <class Solver, class Base>
struct SolverRules : Base {
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = wide_floats;
  static constexpr auto saved = saves::input(0) | saves::input(2) | saves::outputs;
  static constexpr auto refuses_values = true;

  void backward(Backward& step) const {
    const auto& self = static_cast<const Solver&>(*this);
    Solver transposed = self;
    transposed.adjoint = !self.adjoint;
    const Tensor& a = step.input(0);
    Tensor b_grad = transposed.again(step, step.grad());
    if (step.needs(0)) {
      Tensor left = -b_grad;
      Tensor right = step.output();
      if (self.adjoint) std::swap(left, right);
      // One matrix for many systems would otherwise get a gradient from each, only to add them up.
      const bool is_shared = a.rank() == 2 && right.rank() > 2;
      step.give(0, self.part_read(is_shared ? einsum("...ik,...jk->ij", {left, right})
                                            : matmul(left, right, {false, true})));
    }
    if (step.needs(1)) step.give(1, std::move(b_grad));
  }

  Tensor tangent(const Recorded& op, const Tensor* tangents) const {
    const auto& self = static_cast<const Solver&>(*this);
    Tensor side = tangents[1];
    if (tangents[0].defined()) {
      const Tensor moved = matmul(self.part_read(tangents[0]), op.output(), {self.adjoint, false});
      side = side.defined() ? side - moved : -moved;
    }
    return self.again(op, side);
  }

  // With one matrix for all the rows, their right-hand sides are more columns of one system.
  Tensor batch(Batch& rows) const {
    Tensors inputs;
    bool shares_matrix = true;
    for (std::size_t i = 0; i < rows.input_count(); ++i) {
      inputs.push_back(rows.aligned(i, rows.result_shape().size()));
      if (i != 1 && rows.is_mapped(i)) shares_matrix = false;
    }
    const auto solve_for = [&](Tensor b) {
      inputs[1] = std::move(b);
      return run(static_cast<const Solver&>(*this), inputs);
    };
    return shares_matrix ? side_by_side(rows, 1, solve_for) : solve_for(inputs[1]);
  }
};

struct Factor : Unlisted {
  static constexpr auto name = "Lu";
  static constexpr auto calculus = Calculus::cut;
  static constexpr auto batching = Batching::leading;
  static constexpr auto refuses_values = true;
  const char* caller;

  static void fields(Fields& /*field*/) {}
  Tensor forward(const Tensor& a) const { return lu_of(caller, a); }
};

struct LuSolve : SolverRules<LuSolve, Unlisted> {
  static constexpr auto name = "LuSolve";
  static constexpr auto function = "solve";
  bool adjoint;
  const char* caller;

  void fields(Fields& field) { field("adjoint", adjoint); }
  Tensor forward(const Tensor& /*a*/, const Tensor& b, const Tensor& lu) const {
    return lu_solve(caller, lu, b, adjoint);
  }
  Tensor again(const Recorded& op, const Tensor& b) const {
    return run(*this, op.input(0), b, op.input(2));
  }
  static Tensor part_read(Tensor a) { return a; }
};

struct MatrixSolve : Op {
  static constexpr auto name = "MatrixSolve";
  static constexpr auto function = "solve";
  static constexpr auto calculus = Calculus::composite;
  static constexpr auto dtypes = wide_floats;
  static constexpr auto refuses_values = true;
  bool adjoint = false;

  void fields(Fields& field) { field("adjoint", adjoint); }
  Tensor forward(const Tensor& a, const Tensor& b) const {
    square_side(function, a);
    check_system(function, a, b);
    return lu_solve_for(function, a, lu_for(function, a), b, adjoint);
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(2, 2);
    return {run_solver(MatrixSolve{{}, call.flag("adjoint")}, call.input(0), call.input(1))};
  }
};

struct MatrixTriangularSolve : SolverRules<MatrixTriangularSolve, Op> {
  static constexpr auto name = "MatrixTriangularSolve";
  static constexpr auto function = "triangular_solve";
  bool lower, adjoint;
  const char* caller = function;

  void fields(Fields& field) { field("lower", lower), field("adjoint", adjoint); }
  Tensor forward(const Tensor& a, const Tensor& b) const {
    square_side(caller, a);
    check_system(caller, a, b);
    return triangle_solve(caller, a, b, lower, adjoint);
  }
  Tensor again(const Recorded& op, const Tensor& b) const { return run(*this, op.input(0), b); }
  Tensor part_read(const Tensor& a) const {
    return linalg::band_part(a, lower ? -1 : 0, lower ? 0 : -1);
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(2, 2);
    return {linalg::triangular_solve(call.input(0), call.input(1),
                                     {call.flag("lower", true), call.flag("adjoint")})};
  }
};

struct CholeskySolve : Op {
  static constexpr auto name = "CholeskySolve";
  static constexpr auto function = "cholesky_solve";
  static constexpr auto calculus = Calculus::composite;
  static constexpr auto dtypes = wide_floats;
  static constexpr auto refuses_values = true;

  static Tensor forward(const Tensor& factor, const Tensor& b) {
    const Tensor half = run(MatrixTriangularSolve{{}, true, false, function}, factor, b);
    return run(MatrixTriangularSolve{{}, true, true, function}, factor, half);
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(2, 2);
    return {linalg::cholesky_solve(call.input(0), call.input(1))};
  }
};

// Passes on the R of a QR decomposition, if the matrix has full rank.
struct FullRank : Unlisted {
  static constexpr auto name = "FullRank";
  static constexpr auto function = "lstsq";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto batching = Batching::leading;
  static constexpr auto refuses_values = true;
  const char* line;     // what the user calls a column of the matrix
  std::int64_t length;  // of a column

  void fields(Fields& field) { field("length", length); }

  // With columns of length 1, column k of R^-1 is as long as the inverse of the least change to the
  // first k + 1 columns that makes the last depend on the others.
  Tensor forward(const Tensor& r) const {
    if (r.size() == 0) return r;
    const DType dtype = r.dtype();
    const std::int64_t k = r.dim(-1);
    // Float32 is decomposed in float64, so its error does not grow with the length.
    const double noise = decomposition_noise(dtype) *
                         (dtype == float32 ? 1 : std::sqrt(static_cast<double>(length)));
    const Tensor identity = eye(k, dtype);
    const Tensor even = div_no_nan(r, norm(r, -2, true));
    // The rows of the transpose's inverse are found in order, so an overflow spoils only later
    // ones.
    const Tensor regular = where(identity > 0 && abs(even) < noise / 2, noise / 2, even);
    const Tensor inverse = triangle_solve(function, regular, identity, false, true);
    const Doubles squares = doubles_of(reduce_sum(square(inverse), -1));
    for (std::int64_t i = 0; i < r.size() / k; ++i) {
      if (squares[i] * noise * noise < 1) continue;
      fail<ValueError>(function, matrix_name(r, i / k), " does not have full rank: ", line, " ",
                       i % k, " depends on those before it");
    }
    return r;
  }
  static void backward(Backward& step) { step.give(0, step.grad()); }
  static Tensor tangent(const Recorded& /*op*/, const Tensor* tangents) { return tangents[0]; }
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
    const linalg::QR factors = qr_for(function, wide ? matrix_transpose(a) : a);
    const Tensor r = run(FullRank{{}, wide ? "row" : "column", factors.q.dim(-2)}, factors.r);
    const MatrixTriangularSolve divide{{}, false, wide, function};
    return wide ? matmul(factors.q, run(divide, r, b))
                : run(divide, r, matmul(factors.q, b, {true, false}));
  }

  static Tensors call(const Call& call) {
    call.expect_inputs(2, 3);
    if (call.inputs().size() == 3 && call.input(2).item<double>() != 0) {
      fail<ValueError>(name, "expected l2_regularizer to be 0, got ", call.input(2).item<double>());
    }
    return {linalg::lstsq(call.input(0), call.input(1))};
  }
};

struct MatrixInverse : Op {
  static constexpr auto name = "MatrixInverse";
  static constexpr auto function = "inv";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = wide_floats;
  static constexpr auto saved = saves::outputs;
  static constexpr auto batching = Batching::leading;
  static constexpr auto refuses_values = true;
  bool adjoint = false;

  void fields(Fields& field) { field("adjoint", adjoint, Fields::optional); }
  Tensor forward(const Tensor& a) const {
    const std::int64_t n = square_side(function, a);
    if (a.size() == 0) return allocate_like(a);
    return lu_solve(function, lu_of(function, a), eye(n, a.dtype()), adjoint);
  }
  void backward(Backward& step) const {
    const Tensor& y = step.output();
    const Tensor grad = -matmul(y, matmul(step.grad(), y, {false, true}), {true, false});
    step.give(0, adjoint ? matrix_transpose(grad) : grad);
  }
  Tensor tangent(const Recorded& op, const Tensor* tangents) const {
    return -matmul(op.output(), matmul(tangents[0], op.output(), {adjoint, false}));
  }
};

}  // namespace

Tensor lu_for(const char* caller, const Tensor& a) { return run(Factor{{}, caller}, a); }

Tensor lu_solve_for(const char* caller, const Tensor& a, const Tensor& lu, const Tensor& b,
                    bool adjoint) {
  return run(LuSolve{{}, adjoint, caller}, a, b, lu);
}

Tensor triangular_solve_for(const char* caller, const Tensor& a, const Tensor& b,
                            linalg::TriangularOptions options) {
  return run(MatrixTriangularSolve{{}, options.lower, options.adjoint, caller}, a, b);
}

void list_solve_ops(OpList& ops) {
  ops.add<MatrixSolve, MatrixTriangularSolve, CholeskySolve, MatrixSolveLs, MatrixInverse>();
}

}  // namespace xtape::detail

namespace xtape::linalg {

Tensor solve(const Tensor& a, const Tensor& b) {
  return detail::run_solver(detail::MatrixSolve{}, a, b);
}

Tensor triangular_solve(const Tensor& a, const Tensor& b, TriangularOptions options) {
  return detail::run_solver(detail::MatrixTriangularSolve{{}, options.lower, options.adjoint}, a,
                            b);
}

Tensor cholesky_solve(const Tensor& factor, const Tensor& b) {
  return detail::run_solver(detail::CholeskySolve{}, factor, b);
}

Tensor lstsq(const Tensor& a, const Tensor& b) {
  return detail::run_solver(detail::MatrixSolveLs{}, a, b);
}

Tensor inv(const Tensor& a) { return detail::run(detail::MatrixInverse{}, a); }

}  // namespace xtape::linalg
