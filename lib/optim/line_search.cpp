// Bracketing and zooming, as in Nocedal and Wright, Numerical Optimization, section 3.5.
#include "optim/line_search.hpp"

#include <algorithm>

namespace xtape::detail {
namespace {

constexpr double least_decrease = 1e-4;  // as a share of what the first slope promises
constexpr double most_slope = 0.9;       // as a share of the first slope
constexpr int most_probes = 40;

// Where the cubic through two probes is least. NaN if it has no minimum.
double cubic_minimum(const Probe& a, const Probe& b) {
  const double mixed = a.slope + b.slope - 3 * (a.value - b.value) / (a.step - b.step);
  const double root = std::copysign(std::sqrt(mixed * mixed - a.slope * b.slope), b.step - a.step);
  return b.step - (b.step - a.step) * (b.slope + root - mixed) / (b.slope - a.slope + 2 * root);
}

double interpolate(const Probe& best, const Probe& limit) {
  const double width = limit.step - best.step;
  const double share = limit.is_finite() ? (cubic_minimum(best, limit) - best.step) / width : 0.2;
  return best.step + width * (std::isfinite(share) ? std::clamp(share, 0.1, 0.9) : 0.5);
}

double extrapolate(const Probe& before, const Probe& best) {
  const double guess = cubic_minimum(before, best);
  return guess > best.step ? std::clamp(guess, 2 * best.step, 10 * best.step) : 10 * best.step;
}

}  // namespace

LineSearch search_line(const Probe& origin, double first_step, double noise,
                       FunctionRef<Probe(double)> probe, FunctionRef<void()> keep) {
  LineSearch result;
  Probe best = origin;
  std::optional<Probe> limit;  // once there is one, a minimum lies between it and `best`
  double step = first_step;
  for (int count = 0; count < most_probes; ++count) {
    const Probe trial = probe(step);
    const bool finite = trial.is_finite();
    if (finite && trial.slope >= 0) {
      const double to_zero_slope = step * origin.slope / (origin.slope - trial.slope);
      result.distance_left = std::min(result.distance_left, to_zero_slope);
    }
    const bool flat = std::abs(trial.slope) <= -most_slope * origin.slope;
    const bool lower = finite && trial.value < best.value &&
                       trial.value <= origin.value + least_decrease * step * origin.slope;
    // Near a minimum the values drown in rounding long before the slopes do.
    const bool level = finite && std::abs(trial.value - origin.value) <= noise &&
                       trial.value <= best.value + noise;
    if (lower || (level && flat)) {
      keep();
      result.chosen = trial;
      // The slope jumps where the path bends, and may be flat nowhere.
      if (flat || (trial.bent && (limit || trial.slope > 0))) break;
    }

    const Probe before = best;
    if (lower || (level && trial.slope < 0 && !limit)) {
      if (trial.slope * (trial.step - best.step) > 0) limit = best;
      best = trial;
    } else {
      limit = trial;
    }
    if (limit && std::abs(limit->step - best.step) <= 1e-3 * best.step) break;
    step = limit ? interpolate(best, *limit) : extrapolate(before, best);
  }
  return result;
}

}  // namespace xtape::detail
