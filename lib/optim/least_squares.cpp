#include "xtape/optim/least_squares.hpp"

#include <climits>

#include "core/check.hpp"
#include "optim/hessian_division.hpp"
#include "optim/trust_region.hpp"
#include "transforms/modes.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/reduction.hpp"

namespace xtape::optim {

using namespace detail;

Fit least_squares(const Function& residuals, const Tensor& start,
                  const LeastSquaresOptions& options) {
  constexpr auto function = "least_squares";
  constexpr std::int64_t most_written_out = 1 << 22;
  callable(function, residuals);
  const Start flat = flat_start(function, "the start", start, options.lower, options.upper);
  const int max_iterations = options.max_iterations.value_or(
      static_cast<int>(std::min<std::int64_t>(1000 + 100 * start.size(), INT_MAX)));
  if (max_iterations < 0 || !(options.loss_scale > 0 && std::isfinite(options.loss_scale))) {
    fail<ValueError>(function, "expected max_iterations >= 0 and a finite loss_scale > 0, got ",
                     max_iterations, " and ", options.loss_scale);
  }
  const RobustLoss loss{options.loss, options.loss_scale};
  const Function flat_residuals = [&](const Tensor& x) {
    const Tensor r = residuals(reshape(x, start.shape()));
    check_defined(function, r);
    check_same_dtype(function, x, r, "x and the residuals");
    if (r.size() == 0)
      fail<ShapeError>(function, "expected at least one residual, got shape ", r.shape());
    return reshape(r, {r.size()});
  };
  const auto search = [loss, max_iterations, is_sparse = options.sparse](Subject& subject,
                                                                         const Start& from) {
    const Linearizer linearize = is_sparse ? sparse_jacobians(subject) : dense_jacobians(subject);
    return fit_in_trust_region(subject, linearize, from, loss, max_iterations);
  };
  const Minimum found =
      run_minimum_search(function, search, flat_residuals, flat, options.tensors_only);

  const Function gradient = grad([&](const Tensor& x) { return loss.cost(flat_residuals(x)); });
  const Tensor x = with_derivatives_of_minimum(
      gradient, found.x, flat, options.sparse ? by_hessian_products() : by_dense_hessian());
  Tensor r = options.sparse ? flat_residuals(x) : Tensor();
  if (options.sparse && r.size() * x.size() > most_written_out) {
    return {reshape(x, start.shape()), found.value, found.iterations, found.converged,
            loss.cost(r)};
  }
  const Tensor slopes = jacobian([&](const Tensor& at) { return r = flat_residuals(at); }, x);
  return {reshape(x, start.shape()), found.value,  found.iterations,
          found.converged,           loss.cost(r), loss.weighted(slopes, r)};
}

// It inverts J'J in a basis where that is the identity, so nothing is lost by squaring J. Any basis
// would give the same, so it is a constant, and no derivative passes through singular vectors.
Tensor Fit::covariance() const {
  constexpr auto function = "covariance";
  if (!jacobian.defined() && x.defined()) {
    fail<ValueError>(function,
                     "this sparse fit is too large to have a dense Jacobian; solve with J'J for "
                     "the columns that are wanted");
  }
  check_defined(function, jacobian);
  const DType dtype = jacobian.dtype();
  const std::int64_t m = jacobian.dim(-2), n = jacobian.dim(-1);
  if (n == 0) return matmul(jacobian, jacobian, {true});
  // Rows of zeros make a wide Jacobian give all its singular vectors.
  std::vector<PadWidth> widths(jacobian.rank());
  widths[widths.size() - 2].after = std::max<std::int64_t>(n - m, 0);
  const Tensor slopes = cast(jacobian, float64);
  const Tensor fixed = pad(stop_gradient(slopes), widths);
  const Tensor units = div_no_nan(1, norm(fixed, -2, true));
  const linalg::SVD parts = linalg::svd(fixed * units);
  const Tensor values = expand_dims(parts.s, -2);
  const Tensor is_lost = values <= rank_threshold(dtype, m) * reduce_max(values, -1, true);
  const Tensor lost = cast(is_lost, float64);

  const Tensor basis = linalg::matrix_transpose(units) * parts.v * div_no_nan(1 - lost, values);
  const Tensor even = matmul(slopes, basis);
  const Tensor gram = matmul(even, even, {true}) + linalg::diag(squeeze(lost, -2));
  const Tensor inverse = matmul(basis, linalg::solve(gram, linalg::matrix_transpose(basis)));
  const Tensor freedom = reduce_sum(lost, -1, true) + (m - n);
  const Tensor variance =
      2 * expand_dims(expand_dims(cast(cost, float64), -1), -1) / maximum(freedom, 1);
  const Tensor result = variance * (inverse + linalg::matrix_transpose(inverse)) / 2;

  // Unknowns that take part in a direction of no effect vary without limit along it.
  const Tensor drift = matmul(parts.v * lost, parts.v, {false, true});
  const Tensor is_unlimited = abs(drift) > 64 * epsilon_of(dtype);
  const Tensor varies = expand_dims(linalg::diag_part(is_unlimited), -1);
  const Tensor both_vary = is_unlimited && varies && linalg::matrix_transpose(varies);
  const Tensor marked =
      where(both_vary && drift < 0, -HUGE_VAL, where(both_vary, HUGE_VAL, result));
  return cast(where(freedom > 0, marked, HUGE_VAL), dtype);
}

}  // namespace xtape::optim
