#include "integrate/explicit_stepper.hpp"

#include <cmath>

namespace xtape::detail::ode {
namespace {

// The count is a constant, so that the loop over the elements is the inner one, and vectorised.
template <std::size_t count>
void weighted_sum(const double* weights, const double* const* slopes, double length,
                  const double* base, double* __restrict result, std::size_t size) {
  for (std::size_t i = 0; i < size; ++i) {
    double sum = 0;
    for (std::size_t k = 0; k < count; ++k) sum += weights[k] * slopes[k][i];
    result[i] = (base != nullptr ? base[i] : 0) + length * sum;
  }
}

}  // namespace

void ExplicitStepper::combine(const Weights& weights, std::size_t count, double length,
                              const double* base, Doubles& result) const {
  constexpr std::array by_count = {weighted_sum<1>, weighted_sum<2>, weighted_sum<3>,
                                   weighted_sum<4>, weighted_sum<5>, weighted_sum<6>,
                                   weighted_sum<7>};
  by_count[count - 1](weights.data(), slopes_.data(), length, base, result.data(), result.size());
}

void ExplicitStepper::run_stages(const ExplicitTableau& tableau, const Stride& stride,
                                 const State& from, State& to) {
  stage_.resize(from.y.size());
  slopes_[0] = from.slope.data();
  for (std::size_t i = 1; i <= tableau.stages; ++i) {
    const bool is_result = i == tableau.stages;
    Doubles& y = is_result ? to.y : stage_;
    Doubles& slope = is_result ? to.slope : stage_slopes_[i];
    slope.resize(y.size());
    combine(tableau.weights[i - 1], i, stride.length, from.y.data(), y);
    system_.slope(*stride.leg, stride.distance_at(is_result ? 1 : tableau.shares[i]), y, slope);
    slopes_[i] = slope.data();
  }
}

Attempt ExplicitStepper::try_classical(const Stride& stride, const State& from, State& to) {
  run_stages(classical, stride, from, to);
  return {all_finite(to.y) ? 0 : NAN, 1};
}

Attempt ExplicitStepper::try_dormand_prince(const Stride& stride, const State& from, State& to) {
  run_stages(dormand_prince, stride, from, to);
  difference_.resize(from.y.size());
  combine(dormand_prince_error, most_stages + 1, stride.length, nullptr, difference_);
  const double error = tolerances_.measure(difference_, from.y, to.y);
  if (std::isnan(error)) return {error, 0.2};
  const double growth = std::clamp(0.9 * std::pow(error, -0.2), 0.2, 10.0);
  if (!reports_stiffness_ || error > 1) return {error, growth};

  // The last two stages are at one time, so they show how the slope changes with the state.
  const Doubles& last_slope = stage_slopes_[most_stages - 1];
  for (std::size_t i = 0; i < stage_.size(); ++i) {
    stage_[i] -= to.y[i];
    difference_[i] = last_slope[i] - to.slope[i];
  }
  const double apart = tolerances_.measure(stage_, from.y, to.y);
  const double rate = apart > 0 ? tolerances_.measure(difference_, from.y, to.y) / apart : 0;
  return {error, growth, stride.length * rate};
}

}  // namespace xtape::detail::ode
