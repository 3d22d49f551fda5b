#include "integrate/mass.hpp"

#include "core/check.hpp"
#include "dispatch/recorder.hpp"
#include "integrate/retake.hpp"
#include "ops/casts.hpp"
#include "transforms/solver_op.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"

namespace xtape::detail::ode {
namespace {

// It passes a sparse mass's values on. The change of unknowns that would carry their derivatives
// has a dense Jacobian.
class WithoutDerivatives final : public Solver {
 public:
  explicit WithoutDerivatives(const char* function) : function_(function) {}

  Tensors solve(const Tensors& inputs) const override { return {copy_of(inputs[0])}; }
  Tensors gradients(const Solved& /*at*/, const Tensors& /*grads*/,
                    const std::vector<bool>& /*needed*/) const override {
    fail<GradientError>(function_, "there is no derivative in the values of sparse_mass; give a ",
                        "dense mass, move the factor into f, or use stop_gradient");
  }

 private:
  const char* function_;
};

}  // namespace

Mass::Mass(const char* function, const integrate::OdeOptions& options, const Tensor& start)
    : masses_(allocate(function, start.dtype(), {0})) {
  const std::optional<sparse::Matrix>& stored = options.sparse_mass;
  if (!stored && !options.mass.defined()) return;
  const std::int64_t n = start.size();
  check_dtype(function, stored ? stored->dtype() : options.mass.dtype(), reals, "the mass");
  const Shape shape = stored ? stored->shape() : options.mass.shape();
  if (shape != Shape{n, n}) {
    fail<ShapeError>(function, "expected a mass of shape ", Shape{n, n}, " for a start of shape ",
                     start.shape(), ", got ", shape);
  }
  if (n == 0) return;
  stored ? take_sparse(function, *stored, start) : take_dense(function, options.mass, start);
}

void Mass::take_sparse(const char* function, const sparse::Matrix& matrix, const Tensor& start) {
  const Tensor values = in_dtype(matrix.values(), start.dtype());
  const Tensor is_empty =
      unsorted_segment_sum(abs(stop_gradient(values)), matrix.rows(), start.size()) == 0;
  is_algebraic_ = reshape(is_empty, start.shape());
  masses_ = run_solver(std::make_shared<WithoutDerivatives>(function),
                       {concat(Tensors{values, cast(is_empty, start.dtype())}, 0)})[0];
}

void Mass::take_dense(const char* function, const Tensor& matrix, const Tensor& start) {
  const Tensor m = in_dtype(matrix, float64), value = stop_gradient(m);
  const linalg::SVD svd = [&] {
    try {
      return linalg::svd(value);
    } catch (const ValueError&) {
      fail<ValueError>(function, "expected a finite mass, got a NaN or an infinity");
    }
  }();
  const Tensor is_null = cast(svd.s <= svd.s[0] * (16 * epsilon_of(float64)), float64);
  const auto on_null_space = [&](const Tensor& left, const Tensor& right) {
    return matmul(left * is_null, right, {false, true});
  };
  constraints_ = in_dtype(on_null_space(svd.u, svd.u), start.dtype());
  masses_ = stack(Tensors{in_dtype(value, start.dtype()), constraints_});
  if (!is_tracked_by_any(m) && !is_tracing()) return;

  // M + N is regular, where N maps the null space of M0 onto that of its transpose. The null space
  // of M is then the range of (M + N)^-1 N, and y = S z turns that back into M0's. With
  // w = (M S + N)^-1 f, the equations say that N w is 0 and that M0 z' is M0 w.
  const Tensor filler = on_null_space(svd.u, svd.v) * where(svd.s[0] > 0, svd.s[0], 1);
  const Tensor turn = variation_of(linalg::solve(m + filler, filler));
  const Tensor inverse = linalg::inv(m + matmul(m, turn) + filler);
  state_variation_ = in_dtype(turn, start.dtype());
  slope_variation_ = in_dtype(variation_of(matmul(value + filler, inverse)), start.dtype());
}

// The variation's square is zero, so subtracting it undoes adding it.
Tensor Mass::to_unknowns(const Tensor& y) const {
  return state_variation_.defined() ? y - times_blocks(state_variation_, y) : y;
}

Tensor Mass::to_state(const Tensor& z) const {
  return state_variation_.defined() ? z + times_blocks(state_variation_, z) : z;
}

Tensor Mass::slope(const Tensor& f, const Tensor& rate) const {
  if (is_algebraic_.defined()) return where(is_algebraic_, f, mul_no_nan(f, rate));
  if (!constraints_.defined()) return mul_no_nan(f, rate);
  const Tensor g = slope_variation_.defined() ? f + times_blocks(slope_variation_, f) : f;
  return g * rate + times_blocks(constraints_, g) * (1 - rate);
}

}  // namespace xtape::detail::ode
