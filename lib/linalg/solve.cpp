// Square linear systems: general, triangular and factored ones, and the inverse.
#include "dispatch/op.hpp"
#include "linalg/batches.hpp"
#include "linalg/lu.hpp"
#include "linalg/steps.hpp"
#include "linalg/systems.hpp"
#include "ops/casts.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"

namespace xtape::detail {
namespace {

// The rules for X = A^-1 B, or A'^-1 B. `Solver` says which part of A it reads, and solves `again`
// with the same factors, so no derivative of any order factors A a second time.
template <class Solver, class Base>
struct SolverRules : Base {
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = wide_floats | complexes;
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
      right = conjugated(right);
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
      const Tensor change = self.part_read(tangents[0]);
      const Tensor moved = matmul(self.adjoint ? adjoint_of(change) : change, op.output());
      side = side.defined() ? side - moved : -moved;
    }
    return self.again(op, side);
  }

  Tensor batch(Batch& rows) const { return solve_rows(static_cast<const Solver&>(*this), rows); }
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
  static constexpr auto dtypes = wide_floats | complexes;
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
  static constexpr auto dtypes = wide_floats | complexes;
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

struct MatrixInverse : Op {
  static constexpr auto name = "MatrixInverse";
  static constexpr auto function = "inv";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = wide_floats | complexes;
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
    const Tensor y = conjugated(step.output());
    const Tensor grad = -matmul(y, matmul(step.grad(), y, {false, true}), {true, false});
    step.give(0, adjoint ? adjoint_of(grad) : grad);
  }
  Tensor tangent(const Recorded& op, const Tensor* tangents) const {
    return -matmul(op.output(),
                   matmul(adjoint ? adjoint_of(tangents[0]) : tangents[0], op.output()));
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
  ops.add<MatrixSolve, MatrixTriangularSolve, CholeskySolve, MatrixInverse>();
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

Tensor inv(const Tensor& a) { return detail::run(detail::MatrixInverse{}, a); }

}  // namespace xtape::linalg
