// The way from the first time to the last, cut at every output and jump.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "core/doubles.hpp"

namespace xtape::detail::ode {

/// A part of the way, measured by a distance from 0 to `length`, which no step leaves.
///
/// Times and jumps are the *knots*. An end of a leg may move with one, which stretches the time
/// along the leg evenly, and so gives the derivatives in that knot to any order.
struct Leg {
  static constexpr std::uint32_t fixed = ~0U;

  double from, length;
  double direction;       // time a unit of distance: 1 or -1, or 0 in a leg that takes no time
  double earliest, last;  // `f` is called only between these, which keeps it on one side of a jump
  std::array<std::uint32_t, 2> knots = {fixed, fixed};  // that its ends move with
  bool follows_jump = false;                            // or is the first
  bool ends_at_output = false;

  bool is_instant() const { return direction == 0; }
  bool moves() const { return knots[0] != fixed || knots[1] != fixed; }
  double time_at(double distance) const {
    return std::clamp(from + direction * distance, earliest, last);
  }

  /// Calls `visit(knot, share, rate)` for each end that moves, with how much of a change in that
  /// knot the time has at `distance`, and how fast that grows.
  template <class Visit>
  void for_each_knot(double distance, const Visit& visit) const {
    const double rate = length > 0 ? 1 / length : 0;
    if (knots[0] != fixed) visit(knots[0], 1 - distance * rate, -rate);
    if (knots[1] != fixed) visit(knots[1], distance * rate, rate);
  }
};

using Legs = std::vector<Leg>;

/// How much of the way between two knots moves with them.
enum class Stretch : std::uint8_t {
  none,
  /// A part beside each. Further away, a discontinuity that is not among the jumps does no harm.
  /// With no part at all, the derivative would be `f` there, which for a stiff equation is mostly
  /// the state's error, magnified.
  beside_knots,
  whole  // which leaves equal steps as they are
};

/// The legs for these knots, of which the first `time_count` are times and the rest jumps. `f`
/// takes times of `dtype`. Knots that are not finite, or times out of order, are a ValueError.
Legs plan_legs(const char* function, const Doubles& knots, std::size_t time_count, DType dtype,
               Stretch stretch);

}  // namespace xtape::detail::ode
