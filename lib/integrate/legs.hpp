// The way from the first time to the last, cut at every output and jump.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/doubles.hpp"

namespace xtape::detail::ode {

/// A stretch of the way, measured by a distance from 0 to `length`, which no step leaves.
///
/// Times and jumps are the *knots*. Derivatives in a knot come from two *shifts*, legs that take no
/// time: out from the knot's value to the knot as a variable, and back. That is Leibniz's rule to
/// any order, and asks nothing of `f` away from the knot.
struct Leg {
  double from, length;
  double direction;       // time a unit of distance: 1 or -1, or 0 in a shift
  double earliest, last;  // `f` is called only between these, which keeps it on one side of a jump
  std::uint32_t knot = 0;
  std::int8_t shift_from = 0, shift_rate = 0;
  bool follows_jump = false;  // or is the first
  bool ends_at_output = false;

  bool is_shift() const { return shift_rate != 0; }
  double time_at(double distance) const {
    return std::clamp(from + direction * distance, earliest, last);
  }
  /// How much of a change in the knot the time has there.
  double shift_at(double distance) const { return shift_from + shift_rate * distance; }
};

using Legs = std::vector<Leg>;

/// The legs for these knots, of which the first `time_count` are times and the rest jumps. `f`
/// takes times of `dtype`. Knots that are not finite, or times out of order, are a ValueError.
Legs plan_legs(const char* function, const Doubles& knots, std::size_t time_count, DType dtype,
               bool with_shifts);

}  // namespace xtape::detail::ode
