// The line search of `lbfgs`, which sees the loss only along one path.
#pragma once

#include <cmath>
#include <optional>

#include "core/span.hpp"

namespace xtape::detail {

/// The loss, and its slope along the path, after a step of some length.
struct Probe {
  double step = 0, value = 0, slope = 0;
  bool bent = false;  // whether a bound has turned the path by here

  bool is_finite() const { return std::isfinite(value) && std::isfinite(slope); }
};

struct LineSearch {
  /// The step to take, if any is good enough. It is the one for which `keep` was last called.
  std::optional<Probe> chosen;
  /// By the slopes, how far off the least loss on the path is. Infinite if they never turned up.
  double distance_left = HUGE_VAL;
};

/// Looks for a step that meets the strong Wolfe conditions, and settles for one that lowers the
/// loss enough. `origin` has a negative slope, and values within `noise` of it count as equal.
/// `keep()` asks the caller to hold on to the point that it has just probed.
LineSearch search_line(const Probe& origin, double first_step, double noise,
                       FunctionRef<Probe(double step)> probe, FunctionRef<void()> keep);

}  // namespace xtape::detail
