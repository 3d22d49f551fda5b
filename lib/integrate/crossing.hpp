// Integrating until a function of the time and the state changes sign.
#pragma once

#include "integrate/flow.hpp"

namespace xtape::detail::ode {

struct Crossing {
  double time;
  Doubles y;
  bool is_found;
};

/// The first crossing on the legs, or else their end. The state is the result of a step to the
/// very place, so the event is zero there to rounding, whatever the tolerances.
Crossing find_crossing(System& system, const Settings& settings, const Doubles& start,
                       const Legs& legs, FunctionRef<double(double t, const Doubles& y)> event);

/// The same as one op, for a pure `event(t, y, captures...)`. Its inputs are a Flow's, with two
/// times, and then those captures. It gives the time in float64, the state, and whether it is
/// found.
SharedSolver crossing_solver(Equation equation, SharedFunction event);

}  // namespace xtape::detail::ode
