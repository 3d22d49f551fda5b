// Solving with the user's own closure, where no program can stand for it.
//
// The steps are chosen unseen. If anything is recording they are then taken again in ops, so a tape
// holds every stage.
#pragma once

#include "integrate/retake.hpp"

namespace xtape::detail::ode {

/// The first three are as a Flow's inputs are.
struct ClosureProblem {
  Tensor start, knots, masses;
  std::size_t time_count;
  SlopeInOps slope;
  const Settings& settings;
};

/// The states at the times.
Tensor solve_unrolled(const ClosureProblem& problem);

/// The time is in float64.
integrate::Event solve_unrolled_until(const ClosureProblem& problem,
                                      const integrate::RightHandSide& event);

}  // namespace xtape::detail::ode
