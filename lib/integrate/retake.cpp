#include "integrate/retake.hpp"

#include "dispatch/recorder.hpp"
#include "xtape/array.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"

namespace xtape::detail::ode {
namespace {

Tensor weighted_sum(const double* weights, const Tensors& slopes) {
  Tensor sum;
  for (std::size_t i = 0; i < slopes.size(); ++i) {
    if (weights[i] == 0) continue;
    sum = sum.defined() ? std::move(sum) + slopes[i] * weights[i] : slopes[i] * weights[i];
  }
  return sum;
}

Tensor retake_explicit(const ExplicitTableau& tableau, SlopeInOps slope, const StepTensors& step) {
  Tensors slopes;
  Tensor y = step.y;
  for (std::size_t i = 0; i < tableau.stages; ++i) {
    slopes.push_back(slope(step.times[i], step.rate, y));
    y = weighted_sum(tableau.weights[i].data(), slopes) * step.length + step.y;
  }
  return y;
}

Tensor retake_radau(SlopeInOps slope, const StepTensors& step, int orders) {
  const auto residual = [&](const Tensor& stages) {
    Tensors slopes, sums;
    for (int i = 0; i < 3; ++i) slopes.push_back(slope(step.times[i], step.rate, stages[i]));
    for (const double* weights : radau::weights) sums.push_back(weighted_sum(weights, slopes));
    const Tensor increments = stages - step.y;
    return (step.masses.defined() ? times_blocks(step.masses[0], increments) : increments) -
           stack(sums) * step.length;
  };
  return with_implicit_derivatives(residual, step.unknowns, orders)[2];
}

Tensor retake_settling(SlopeInOps slope, const StepTensors& step, int orders) {
  const auto residual = [&](const Tensor& y) {
    return times_blocks(step.masses[0], y - step.y) +
           times_blocks(step.masses[1], slope(step.times[0], step.rate, y));
  };
  return with_implicit_derivatives(residual, step.unknowns[0], orders);
}

}  // namespace

Span<const double> shares_of(StepKind kind) {
  switch (kind) {
    case StepKind::classical:
      return {classical.shares.data(), classical.stages};
    case StepKind::dormand_prince:
      return {dormand_prince.shares.data(), dormand_prince.stages};
    case StepKind::radau:
      return {radau::shares.data(), radau::shares.size()};
    default:
      return {classical.shares.data(), 1};
  }
}

Tensor retake(StepKind kind, SlopeInOps slope, const StepTensors& step, int orders) {
  if (step.y.size() == 0) return step.y;
  switch (kind) {
    case StepKind::classical:
      return retake_explicit(classical, slope, step);
    case StepKind::dormand_prince:
      return retake_explicit(dormand_prince, slope, step);
    case StepKind::radau:
      return retake_radau(slope, step, orders);
    default:
      return retake_settling(slope, step, orders);
  }
}

// A Newton step with a constant Jacobian makes one more order right, and one of length zero leaves
// the value alone.
Tensor with_implicit_derivatives(FunctionRef<Tensor(const Tensor&)> residual, Tensor root,
                                 int orders) {
  const std::int64_t size = root.size();
  const Tensor slopes = [&] {
    const Pause hidden;
    return reshape(jacobian(residual, root), {size, size});
  }();
  for (int order = 0; order < orders; ++order) {
    const Tensor change = linalg::solve(slopes, reshape(variation_of(residual(root)), {size}));
    root = root - reshape(change, root.shape());
  }
  return root;
}

Tensor times_blocks(const Tensor& matrix, const Tensor& x) {
  const std::int64_t width = matrix.dim(0);
  return reshape(matmul(reshape(x, {x.size() / width, width}), matrix, {false, true}), x.shape());
}

Tensor variation_of(const Tensor& x) { return x - stop_gradient(x); }

}  // namespace xtape::detail::ode
