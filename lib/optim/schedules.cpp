#include "xtape/optim/schedules.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "optim/settings.hpp"

namespace xtape::optim {

using detail::at_least;
using detail::not_negative;

Schedule step_decay(double rate, std::int64_t period, double factor) {
  not_negative("step_decay", "rate", rate);
  at_least(1, "step_decay", "period", period);
  not_negative("step_decay", "factor", factor);
  return [=](std::int64_t step) {
    const std::int64_t decays = step / period;
    return rate * std::pow(factor, static_cast<double>(decays));
  };
}

Schedule cosine_decay(double rate, std::int64_t steps, double final_rate) {
  not_negative("cosine_decay", "rate", rate);
  at_least(1, "cosine_decay", "steps", steps);
  not_negative("cosine_decay", "final_rate", final_rate);
  return [=](std::int64_t step) {
    const double done = static_cast<double>(std::min(step, steps)) / static_cast<double>(steps);
    const double left = (1 + std::cos(M_PI * done)) / 2;
    return rate * left + final_rate * (1 - left);
  };
}

Schedule warm_up(std::int64_t steps, Schedule then) {
  at_least(0, "warm_up", "steps", steps);
  if (!then) detail::fail<ValueError>("warm_up", "expected a schedule, got an empty function");
  return [steps, then = std::move(then)](std::int64_t step) {
    if (step >= steps) return then(step - steps);
    return then(0) * (static_cast<double>(step + 1) / static_cast<double>(steps));
  };
}

Schedule warm_up(std::int64_t steps, double rate) {
  not_negative("warm_up", "rate", rate);
  return warm_up(steps, [rate](std::int64_t /*step*/) { return rate; });
}

}  // namespace xtape::optim
