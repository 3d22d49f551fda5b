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

}  // namespace

Tensor Retaker::times_masses(const StepTensors& step, int index, const Tensor& x) const {
  if (!settings_.mass_pattern) return times_blocks(step.masses[index], x);
  const Tensor columns = reshape(x, {-1, settings_.mass_pattern->width, 1});
  return reshape(matmul(sparse_matrix_in(step.masses, index, settings_.mass_pattern), columns),
                 x.shape());
}

Tensor Retaker::follow_root(const Function& residual, const Tensor& root) {
  return with_implicit_derivatives(residual, root, orders_,
                                   settings_.is_sparse ? &sparse_jacobians_ : nullptr);
}

Tensor Retaker::retake_radau(SlopeInOps slope, const StepTensors& step) {
  const auto residual = [&](const Tensor& stages) {
    Tensors slopes, sums;
    for (int i = 0; i < 3; ++i) slopes.push_back(slope(step.times[i], step.rate, stages[i]));
    for (const double* weights : radau::weights) sums.push_back(weighted_sum(weights, slopes));
    const Tensor increments = stages - step.y;
    return (step.masses.size() > 0 ? times_masses(step, 0, increments) : increments) -
           stack(sums) * step.length;
  };
  return follow_root(residual, step.unknowns)[2];
}

Tensor Retaker::retake_settling(SlopeInOps slope, const StepTensors& step) {
  const auto residual = [&](const Tensor& y) {
    return times_masses(step, 0, y - step.y) +
           times_masses(step, 1, slope(step.times[0], step.rate, y));
  };
  return follow_root(residual, step.unknowns[0]);
}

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

Tensor Retaker::retake(StepKind kind, SlopeInOps slope, const StepTensors& step) {
  if (step.y.size() == 0) return step.y;
  switch (kind) {
    case StepKind::classical:
      return retake_explicit(classical, slope, step);
    case StepKind::dormand_prince:
      return retake_explicit(dormand_prince, slope, step);
    case StepKind::radau:
      return retake_radau(slope, step);
    default:
      return retake_settling(slope, step);
  }
}

// A Newton step with a constant Jacobian makes one more order right, and one of length zero leaves
// the value alone.
Tensor with_implicit_derivatives(const Function& residual, Tensor root, int orders,
                                 SparseJacobians* sparse_jacobians) {
  const std::int64_t size = root.size();
  const Function divide = [&]() -> Function {
    const Pause hidden;
    if (sparse_jacobians != nullptr) return factorized((*sparse_jacobians)(residual, root));
    return [slopes = reshape(jacobian(residual, root), {size, size})](const Tensor& b) {
      return linalg::solve(slopes, b);
    };
  }();
  for (int order = 0; order < orders; ++order) {
    const Tensor change = divide(reshape(variation_of(residual(root)), {size}));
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
