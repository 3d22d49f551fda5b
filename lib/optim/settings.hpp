// Checks on the numbers that set up an optimizer, a schedule or a layer. NaN fails them all.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/check.hpp"

namespace xtape::detail {

/// `value`, if it is finite and not negative.
inline double not_negative(const char* function, const char* setting, double value) {
  if (!std::isfinite(value) || value < 0) {
    fail<ValueError>(function, setting, " must be finite and not negative, got ", value);
  }
  return value;
}

/// `value`, if it is in [0, 1).
inline double below_one(const char* function, const char* setting, double value) {
  if (std::isnan(value) || value < 0 || value >= 1) {
    fail<ValueError>(function, setting, " must be in [0, 1), got ", value);
  }
  return value;
}

/// `value`, if it is at least `least`.
inline std::int64_t at_least(std::int64_t least, const char* function, const char* setting,
                             std::int64_t value) {
  if (value < least) {
    fail<ValueError>(function, setting, " must be at least ", least, ", got ", value);
  }
  return value;
}

}  // namespace xtape::detail
