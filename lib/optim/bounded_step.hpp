// The steps of `least_squares` from one point: the best by the linear model, within a radius and
// the bounds.
#pragma once

#include "optim/linearization.hpp"

namespace xtape::detail {

/// It refers to all that it is given. A step `p` has the length `|scales p|`. Unknowns that the
/// gradient presses against a bound, or whose scale is 0, stay where they are.
class BoundedSteps {
 public:
  struct Step {
    Doubles move;
    double damping = 0;
    bool is_clipped = false;  // whether it takes an unknown to a bound
  };

  BoundedSteps(const Jacobian& jacobian, const Doubles& residuals, const Doubles& x,
               const Bounds& bounds, const Doubles& scales);

  /// The Gauss-Newton step, which heeds no radius and may cross bounds.
  const Doubles& full_step() const { return full_step_; }
  /// The gradient of the cost in the unknowns that may move, each over its scale.
  const Doubles& gradient() const { return gradient_; }

  /// `damping` is where the search for that starts, such as the last step's.
  Step within(double radius, double damping) const;

  /// What to add to an unclipped step after which the residuals were off the model by `error`.
  Doubles correction(const Step& step, const Doubles& error) const {
    return find_(error, step.damping);
  }

  /// The part of a move that the residuals all but ignore, to first order.
  Doubles unseen_part(Doubles move) const;

  double length(const Doubles& move) const;
  /// By how much the model says that the cost will fall.
  double gain(const Doubles& move) const;

 private:
  Step damped(const Jacobian::StepFinder& find, const Doubles& residuals, double radius,
              double damping) const;

  const Jacobian& jacobian_;
  const Doubles &residuals_, &x_, &scales_;
  const Bounds& bounds_;
  Doubles units_, gradient_, full_step_;
  Jacobian::StepFinder find_;
};

}  // namespace xtape::detail
