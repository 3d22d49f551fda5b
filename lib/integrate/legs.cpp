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

// Adds the way between two knots, as one leg or several.
void add_way(Legs& legs, const Leg& way, std::array<std::uint32_t, 2> knots, Stretch stretch) {
  const auto add_part = [&](double offset, double length, std::uint32_t first,
                            std::uint32_t second) {
    legs.push_back({way.from + way.direction * offset,
                    length,
                    way.direction,
                    way.earliest,
                    way.last,
                    {first, second}});
  };
  const auto add_instant = [&](std::uint32_t first, std::uint32_t second) {
    legs.push_back({way.from, 1, 0, way.time_at(0), way.time_at(0), {first, second}});
  };
  if (stretch == Stretch::none) return legs.push_back(way);
  if (way.length <= 1e-9 * std::abs(way.from)) {
    add_instant(knots[0], knots[1]);
    return legs.push_back(way);
  }
  if (stretch == Stretch::whole) return add_part(0, way.length, knots[0], knots[1]);
  // The start has no error to magnify, and `f` may have no derivative in time there.
  const double tail = way.length / 64, head = knots[0] == 0 ? 0 : tail;
  if (head == 0) {
    add_instant(knots[0], Leg::fixed);
  } else {
    add_part(0, head, knots[0], Leg::fixed);
  }
  add_part(head, way.length - head - tail, Leg::fixed, Leg::fixed);
  add_part(way.length - tail, tail, Leg::fixed, knots[1]);
}

}  // namespace

Legs plan_legs(const char* function, const Doubles& knots, std::size_t time_count, DType dtype,
               Stretch stretch) {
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

  double now = beside(start, 1);
  Legs legs = {{start, 0, 0, now, now, {0, Leg::fixed}, true, true}};
  legs.reserve(order.size() * (stretch == Stretch::beside_knots ? 3 : 1));
  for (std::size_t i = 1; i < order.size(); ++i) {
    const double from = knots[order[i - 1]], to = knots[order[i]];
    const double arrival = from == to ? now : beside(to, -1);
    const Leg way{from, std::abs(to - from), direction, std::min(now, arrival),
                  std::max(now, arrival)};
    const std::size_t first = legs.size();
    add_way(legs, way, {order[i - 1], order[i]}, stretch);
    legs[first].follows_jump = order[i - 1] >= time_count;
    legs.back().ends_at_output = order[i] < time_count;
    now = order[i] < time_count ? arrival : beside(to, 1);
  }
  return legs;
}

}  // namespace xtape::detail::ode
