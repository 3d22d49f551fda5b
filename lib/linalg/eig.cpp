// The eigendecomposition of a matrix without symmetry.
#include "core/parallel.hpp"
#include "dispatch/op.hpp"
#include "linalg/batches.hpp"
#include "linalg/complex_matrices.hpp"
#include "linalg/eigen_spectrum.hpp"
#include "linalg/spectra.hpp"
#include "linalg/steps.hpp"
#include "ops/casts.hpp"
#include "ops/terms.hpp"
#include "xtape/creation.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

constexpr auto gradient_of_eig = "the gradient of eig, which needs independent vectors";

// Passes on the vectors, unless a repeated value has the same one twice. Rounding parts such
// vectors just enough to pass for independent.
struct DistinctVectors : Unlisted {
  static constexpr auto name = "DistinctVectors";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto batching = Batching::leading;
  static constexpr auto refuses_values = true;

  static Tensor forward(const Tensor& v, const Tensor& w) {
    const int64_t n = v.dim(-1);
    const double noise = 16 * epsilon_of(real_dtype(v.dtype()));
    const Tensor repeats =
        abs(as_row(w) - as_column(w)) <= as_row(reduce_max(abs(w), -1, true)) * noise;
    const Tensor parallel = abs(matmul(adjoint_of(v), v)) > 1 - noise;
    const Doubles alike = doubles_of(reduce_sum(cast(repeats && parallel, float64), -1));
    for (int64_t i = 0; i < w.size(); ++i) {
      if (alike[i] <= 1) continue;
      fail<ValueError>(gradient_of_eig, matrix_name(v, i / n), " is defective: vector ", i % n,
                       " repeats");
    }
    return v;
  }
  static void backward(Backward& step) {
    if (step.needs(0)) step.give(0, step.grad());
  }
};

struct Eig : Op {
  static constexpr auto name = "Eig";
  static constexpr auto function = "eig";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = wide_floats | complexes;
  static constexpr auto saved = saves::outputs;
  static constexpr auto batching = Batching::leading;
  static constexpr auto refuses_values = true;

  static Tensors forward(const Tensor& a) {
    const int64_t n = square_side(function, a);
    check_finite(function, a);
    Tensor values = allocate(function, complex128, joined(batch_shape(a), {n}));
    Tensor vectors = allocate_like(a, complex128);
    const Tensor wide = packed(converted(a, is_complex(a.dtype()) ? complex128 : float64));
    const int64_t count = a.size() == 0 ? 0 : batch_size(a);
    visit<set_of({float64, complex128})>(wide.dtype(), [&](auto zero) {
      parallel_for(count, 100 * factoring_nanoseconds(n, n), [&](int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          if (!decompose_general(data_of<decltype(zero)>(wide) + index * n * n, n,
                                 mutable_data<Complex>(values) + index * n,
                                 mutable_data<Complex>(vectors) + index * n * n)) {
            throw_not_converged(function, a, index);
          }
        }
      });
    });
    const DType dtype = real_dtype(a.dtype()) == float32 ? complex64 : complex128;
    return {converted(values, dtype), converted(vectors, dtype)};
  }

  // V'^-1 (diag(dw) + V'dV / conj(w_j - w_i)) V', where a prime conjugates too.
  static void backward(Backward& step) {
    const Tensor& v = step.output(1);
    if (v.size() == 0) return step.give(0, zeros(v.shape(), step.input_dtype(0)));
    const Tensor adjoint = adjoint_of(run(DistinctVectors{}, v, step.output(0)));
    Tensor right;
    if (step.grad(0).defined()) right = as_column(step.grad(0)) * adjoint;
    if (step.grad(1).defined()) {
      const Tensor w = conj(step.output(0));
      const Tensor turn = matmul(adjoint, before_scaling(v, step.grad(1)));
      add_term_to(right, matmul(GapDivider(w, float64)(turn, as_row(w) - as_column(w)), adjoint));
    }
    const Tensor gradient =
        lu_solve_for(gradient_of_eig, v, lu_for(gradient_of_eig, v), right, true);
    step.give(0, is_complex(step.input_dtype(0)) ? gradient : real(gradient));
  }

  // The gradient of each vector before it was scaled to length 1 and turned until its largest
  // element, which now has the largest real part, was positive.
  static Tensor before_scaling(const Tensor& v, const Tensor& v_grad) {
    const Tensor along = reduce_sum(conj(v) * v_grad, -2, true);
    const Tensor parts = real(v);
    const Tensor head = as_row(argmax(parts, -2));
    const Tensor is_head = as_column(cast(range(v.dim(-2)), head.dtype())) == head;
    const Tensor turning = where(is_head, imag(along) / take_along_axis(parts, head, -2), 0);
    return v_grad - v * cast(real(along), v.dtype()) - complex(zeros_like(turning), turning);
  }
};

}  // namespace

void list_eig_ops(OpList& ops) { ops.add<Eig>(); }

}  // namespace xtape::detail

xtape::linalg::Eig xtape::linalg::eig(const Tensor& a) {
  const Tensors parts = detail::run(detail::Eig{}, a);
  return {parts[0], parts[1]};
}
