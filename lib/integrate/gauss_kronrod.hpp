// Adaptive quadrature on arrays of doubles.
#pragma once

#include <cstdint>

#include "core/doubles.hpp"
#include "core/span.hpp"

namespace xtape::detail::quadrature {

inline constexpr std::int64_t points_a_panel = 21;

struct Settings {
  DType dtype;  // of the points
  double rtol, atol;
  std::int64_t max_intervals;
  /// An error that will do if no better can be had, as where the integrand is all rounding errors.
  double last_resort = 0;
};

struct Rule {
  Doubles points, weights;
};

/// The integrands at a panel's points, summed with these weights.
using WeightedSums = FunctionRef<Doubles(const Doubles& points, const Doubles& weights)>;

struct Integrals {
  Doubles values;  // none if the range is empty
  Rule rule;       // that gave them
};

/// Each meets the tolerances, or it is a ValueError.
Integrals integrate_adaptively(WeightedSums sums, double low, double high,
                               const Settings& settings);

/// The rule of one panel over (0, 1).
Rule unit_rule();

}  // namespace xtape::detail::quadrature
