#include "integrate/legs.hpp"

#include <cmath>
#include <numeric>

#include "core/check.hpp"

namespace xtape::detail::ode {
namespace {

void check_knots(const char* function, const Doubles& times, const Doubles& jumps) {
  const bool ordered =
      std::is_sorted(times.begin(), times.end()) || std::is_sorted(times.rbegin(), times.rend());
  if (!all_finite(times) || !ordered || !std::isfinite(times.back() - times.front())) {
    fail<ValueError>(function, "expected finite times that ascend or descend");
  }
  if (!all_finite(jumps)) fail<ValueError>(function, "expected finite jumps");
}

}  // namespace

Legs plan_legs(const char* function, const Doubles& knots, std::size_t time_count, DType dtype,
               bool with_shifts) {
  const auto first_jump = knots.begin() + static_cast<std::ptrdiff_t>(time_count);
  Doubles jumps(first_jump, knots.end());
  check_knots(function, {knots.begin(), first_jump}, jumps);
  std::sort(jumps.begin(), jumps.end());
  const double start = knots[0], end = knots[time_count - 1];
  const double direction = end < start ? -1 : 1;

  std::vector<std::uint32_t> order(time_count);
  std::iota(order.begin(), order.end(), 0);
  for (auto k = static_cast<std::uint32_t>(time_count); k < knots.size(); ++k) {
    if (knots[k] > std::min(start, end) && knots[k] < std::max(start, end)) order.push_back(k);
  }
  std::stable_sort(order.begin(), order.end(), [&](std::uint32_t a, std::uint32_t b) {
    return direction * knots[a] < direction * knots[b];
  });

  // A few roundings from a jump, `f` is on the right side of it however it compares.
  const auto beside = [&](double time, double side) {
    if (!std::binary_search(jumps.begin(), jumps.end(), time)) return time;
    const double epsilon = epsilon_of(dtype);
    const double size = std::max(std::abs(time), epsilon * std::abs(end - start));
    return time + side * direction * 4 * epsilon * size;
  };

  Legs legs;
  legs.reserve(order.size() * (with_shifts ? 3 : 1));
  double now = beside(start, 1);
  bool has_jumped = false;
  const auto add = [&](Leg leg) {
    leg.follows_jump = std::exchange(has_jumped, false);
    legs.push_back(leg);
  };
  legs.push_back({start, 0, 0, now, now, 0, 1, 0, true, true});
  for (std::size_t i = 1; i < order.size(); ++i) {
    const std::uint32_t knot = order[i];
    const double from = knots[order[i - 1]], to = knots[knot];
    if (with_shifts) add({from, 1, 0, now, now, order[i - 1], 1, -1});
    const double arrival = from == to ? now : beside(to, -1);
    add({from, std::abs(to - from), direction, std::min(now, arrival), std::max(now, arrival)});
    if (with_shifts) add({to, 1, 0, arrival, arrival, knot, 0, 1});
    has_jumped = knot >= time_count;
    legs.back().ends_at_output = !has_jumped;
    now = has_jumped ? beside(to, 1) : arrival;
  }
  return legs;
}

}  // namespace xtape::detail::ode
