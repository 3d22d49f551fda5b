// QR, and the singular value and symmetric eigenvalue decompositions.
#include <algorithm>

#include "core/parallel.hpp"
#include "dispatch/op.hpp"
#include "linalg/batches.hpp"
#include "linalg/decompositions.hpp"
#include "linalg/spectra.hpp"
#include "linalg/steps.hpp"
#include "ops/terms.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

using linalg::matrix_transpose;
using std::int64_t;

constexpr MatMulOptions first_transposed{true, false};
constexpr MatMulOptions second_transposed{false, true};

// Runs `decompose(matrix, parts)` on each matrix. `shapes` are those of one's parts.
template <class Decompose>
Tensors decompose_each(const char* function, const Tensor& a, std::initializer_list<Shape> shapes,
                       const Decompose& decompose) {
  check_finite(function, a);
  const int64_t m = a.dim(-2), n = a.dim(-1);
  const Tensor working = converted(a, decomposing_dtype(a.dtype(), m, n));
  const Shape batch = batch_shape(a);
  Tensors parts;
  parts.reserve(shapes.size());
  for (const Shape& shape : shapes) {
    parts.push_back(allocate(function, working.dtype(), joined(batch, shape)));
  }
  const MatrixBatch matrices(working, batch);
  const int64_t count = a.size() == 0 ? 0 : batch_size(a);
  const double nanoseconds = 12 * factoring_nanoseconds(std::min(m, n), std::max(m, n));
  visit<wide_floats>(working.dtype(), [&](auto zero) {
    using T = decltype(zero);
    parallel_for(count, nanoseconds, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        T* outputs[3] = {};
        for (std::size_t i = 0; i < parts.size(); ++i) {
          outputs[i] = mutable_data<T>(parts[i]) + index * (parts[i].size() / count);
        }
        if (!decompose(matrices.at<T>(index), outputs)) throw_not_converged(function, a, index);
      }
    });
  });
  for (Tensor& part : parts) part = converted(part, a.dtype());
  return parts;
}

void refuse_full_matrices(const Call& call) {
  call.expect_inputs(1, 1);
  if (call.flag("full_matrices")) fail<ValueError>(call.op(), "full_matrices must be false");
}

Tensor less_its_transpose(const Tensor& a) { return a - matrix_transpose(a); }

struct Decomposition : Op {
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = wide_floats;
  static constexpr auto saved = saves::outputs;
  static constexpr auto batching = Batching::leading;
  static constexpr auto refuses_values = true;
};

struct Qr : Decomposition {
  static constexpr auto name = "Qr";
  static constexpr auto function = "qr";

  static Tensors forward(const Tensor& a) {
    check_matrices(function, a);
    const int64_t m = a.dim(-2);
    const int64_t n = a.dim(-1);
    const int64_t k = std::min(m, n);
    return decompose_each(function, a, {{m, k}, {k, n}}, [&](auto x, auto* out) {
      decompose_qr(x, m, n, out[0], out[1]);
      return true;
    });
  }

  static void backward(Backward& step) {
    const Tensor& q = step.output(0);
    const Tensor& r = step.output(1);
    const Tensor q_grad = step.grad(0).defined() ? step.grad(0) : zeros_like(q);
    const Tensor r_grad = step.grad(1).defined() ? step.grad(1) : zeros_like(r);
    const int64_t k = r.dim(-2);
    if (r.dim(-1) == k) return step.give(0, tall_gradient(q, r, q_grad, r_grad));

    // A wide matrix is a square one, which fixes Q, beside further columns Y. R ends in Q'Y.
    const Slice square{0, k};
    const Slice rest{k, none};
    const Tensor rest_grad = r_grad(ellipsis, rest);
    const Tensor through_rest = matmul(q, matmul(r(ellipsis, rest), rest_grad, second_transposed));
    const Tensor square_grad =
        tall_gradient(q, r(ellipsis, square), q_grad + through_rest, r_grad(ellipsis, square));
    step.give(0, concat({square_grad, matmul(q, rest_grad)}, -1));
  }

  // (dQ + Q M) R'^-1, where M is symmetric and has the lower triangle of R dR' - dQ'Q.
  static Tensor tall_gradient(const Tensor& q, const Tensor& r, const Tensor& q_grad,
                              const Tensor& r_grad) {
    const Tensor m =
        mirrored_lower(matmul(r, r_grad, second_transposed) - matmul(q_grad, q, first_transposed));
    return matrix_transpose(triangular_solve_for(
        "the gradient of qr", r, matrix_transpose(q_grad + matmul(q, m)), {false, false}));
  }

  static Tensors call(const Call& call) {
    refuse_full_matrices(call);
    return run(Qr{}, call.input(0));
  }
};

// With compute_v false, TensorFlow's second output is not to be read, so the vectors may stay.
struct SelfAdjointEig : Decomposition {
  static constexpr auto name = "SelfAdjointEigV2";
  static constexpr auto function = "eigh";
  const char* caller = function;

  static void fields(Fields& /*field*/) {}

  Tensors forward(const Tensor& a) const {
    const int64_t n = square_side(caller, a);
    return decompose_each(caller, a, {{n}, {n, n}}, [&](auto x, auto* out) {
      return decompose_symmetric(x, n, out[0], out[1]);
    });
  }

  // The symmetric part of V (diag(dw) + V'dV / (w_j - w_i)) V'.
  static void backward(Backward& step) {
    const Tensor& w = step.output(0);
    const Tensor& v = step.output(1);
    Tensor left;
    if (step.grad(0).defined()) left = v * as_row(step.grad(0));
    if (step.grad(1).defined()) {
      const Tensor turn = matmul(v, step.grad(1), first_transposed);
      add_term_to(left, matmul(v, GapDivider(w)(turn, as_row(w) - as_column(w))));
    }
    step.give(0, symmetric_part(matmul(left, v, second_transposed)));
  }
};

struct Svd : Decomposition {
  static constexpr auto name = "Svd";
  static constexpr auto function = "svd";
  const char* caller = function;

  static void fields(Fields& /*field*/) {}

  Tensors forward(const Tensor& a) const {
    check_matrices(caller, a);
    const int64_t m = a.dim(-2);
    const int64_t n = a.dim(-1);
    const int64_t k = std::min(m, n);
    const auto decompose = [&](auto x, auto* out) {
      return decompose_singular(x, m, n, out[0], out[1], out[2]);
    };
    return decompose_each(caller, a, {{k}, {m, k}, {n, k}}, decompose);
  }

  static void backward(Backward& step) {
    Tensor sum;
    if (step.grad(0).defined()) {
      sum = matmul(step.output(1) * as_row(step.grad(0)), step.output(2), second_transposed);
    }
    if (step.grad(1).defined()) {
      add_term_to(sum, left_gradient(step.output(0), step.output(1), step.output(2), step.grad(1)));
    }
    if (step.grad(2).defined()) {  // V holds the left vectors of the transpose
      add_term_to(sum, matrix_transpose(left_gradient(step.output(0), step.output(2),
                                                      step.output(1), step.grad(2))));
    }
    step.give(0, std::move(sum));
  }

  // The gradient through U. The usual s_j / (s_j^2 - s_i^2) is split into partial fractions, as
  // only one of them is lost where values repeat. That keeps the gradient of U V' right there.
  static Tensor left_gradient(const Tensor& s, const Tensor& u, const Tensor& v,
                              const Tensor& u_grad) {
    const GapDivider divide(s);
    const Tensor inside = matmul(u, u_grad, first_transposed);
    const Tensor turn = less_its_transpose(inside) * 0.5;
    Tensor left =
        matmul(u, divide(turn, as_row(s) - as_column(s)) + divide(turn, as_row(s) + as_column(s)));
    if (u.dim(-2) > u.dim(-1)) left += divide(u_grad - matmul(u, inside), as_row(s));
    return matmul(left, v, second_transposed);
  }

  // With compute_uv false, TensorFlow's other outputs are not to be read, so the vectors may stay.
  static Tensors call(const Call& call) {
    if (call.flag("compute_uv", true)) refuse_full_matrices(call);
    call.expect_inputs(1, 1);
    return run(Svd{}, call.input(0));
  }
};

}  // namespace

linalg::Eigh eigh_for(const char* caller, const Tensor& a) {
  const Tensors parts = run(SelfAdjointEig{{}, caller}, a);
  return {parts[0], parts[1]};
}

linalg::SVD svd_for(const char* caller, const Tensor& a) {
  const Tensors parts = run(Svd{{}, caller}, a);
  return {parts[0], parts[1], parts[2]};
}

void list_orthogonal_ops(OpList& ops) { ops.add<Qr, SelfAdjointEig, Svd>(); }

}  // namespace xtape::detail

namespace xtape::linalg {

QR qr(const Tensor& a) {
  const Tensors parts = detail::run(detail::Qr{}, a);
  return {parts[0], parts[1]};
}

Eigh eigh(const Tensor& a) { return detail::eigh_for("eigh", a); }

SVD svd(const Tensor& a) { return detail::svd_for("svd", a); }

}  // namespace xtape::linalg
