#include "optim/bounded_step.hpp"

#include "optim/vectors.hpp"

namespace xtape::detail {

BoundedSteps::BoundedSteps(const Jacobian& jacobian, const Doubles& residuals, const Doubles& x,
                           const Bounds& bounds, const Doubles& scales)
    : jacobian_(jacobian),
      residuals_(residuals),
      x_(x),
      scales_(scales),
      bounds_(bounds),
      units_(x.size()),
      gradient_(jacobian.transposed_times(residuals)) {
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (scales[i] > 0 && !bounds.blocks(i, x[i], -gradient_[i])) units_[i] = 1 / scales[i];
    gradient_[i] *= units_[i];
  }
  find_ = jacobian.step_finder(units_);
  full_step_ = find_(residuals, 0);
}

double BoundedSteps::length(const Doubles& move) const {
  return length_of(weighted(move, scales_));
}

Doubles BoundedSteps::unseen_part(Doubles move) const {
  constexpr double damping = 1e-6;
  add_multiple(move, 1, find_(jacobian_.times(move), damping));
  return move;
}

double BoundedSteps::gain(const Doubles& move) const {
  const Doubles change = jacobian_.times(move);
  return -dot(change, residuals_) - dot(change, change) / 2;
}

// The length falls as the damping grows, but never faster, so each try narrows the range by at
// least what it missed by.
BoundedSteps::Step BoundedSteps::damped(const Jacobian::StepFinder& find, const Doubles& residuals,
                                        double radius, double damping) const {
  constexpr int most_tries = 30;
  Step step{find(residuals, 0)};
  if (length(step.move) <= 1.1 * radius) return step;
  double high = length_of(weighted(jacobian_.transposed_times(residuals), units_)) / radius;
  double low = 1e-40 * high;
  for (int tries = 0; tries < most_tries; ++tries) {
    if (tries > 0 || !(low < damping && damping < high)) damping = std::sqrt(low) * std::sqrt(high);
    step = {find(residuals, damping), damping};
    const double excess = length(step.move) / radius;
    if (std::abs(excess - 1) <= 0.1) break;
    (excess > 1 ? low : high) = damping * excess;
  }
  return step;
}

// Unknowns that would cross a bound stop there, and the rest are solved for again.
BoundedSteps::Step BoundedSteps::within(double radius, double damping) const {
  Step step = length(full_step_) <= 1.1 * radius ? Step{full_step_}
                                                 : damped(find_, residuals_, radius, damping);
  Doubles units = units_, to_bounds(x_.size());
  for (;;) {
    bool crosses = false;
    for (std::size_t i = 0; i < x_.size(); ++i) {
      const double target = x_[i] + step.move[i];
      if (units[i] == 0 || !(target < bounds_.lower[i] || target > bounds_.upper[i])) continue;
      to_bounds[i] = bounds_.clipped(i, target) - x_[i];
      units[i] = 0;
      crosses = true;
    }
    if (!crosses) return step;
    Doubles left = residuals_;
    add_multiple(left, 1, jacobian_.times(to_bounds));
    step = damped(jacobian_.step_finder(units), left, radius, step.damping);
    step.is_clipped = true;
    add_multiple(step.move, 1, to_bounds);
  }
}

}  // namespace xtape::detail
