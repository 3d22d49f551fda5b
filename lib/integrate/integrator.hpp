// Choosing steps, and the method for them.
#pragma once

#include <deque>

#include "integrate/explicit_stepper.hpp"
#include "integrate/radau_stepper.hpp"

namespace xtape::detail::ode {

/// `settling` takes no time, and moves the state onto the algebraic equations.
enum class StepKind : std::uint8_t { classical, dormand_prince, radau, settling };

/// The steps of a solve, for retake.hpp to take again.
struct Journal {
  struct Entry {
    Stride stride;
    StepKind kind;
  };

  /// How many states follow a step's first in `states`: the unknowns of an implicit step.
  static std::size_t unknowns_of(StepKind kind) {
    return kind == StepKind::radau ? 3 : kind == StepKind::settling ? 1 : 0;
  }

  std::size_t state_size;  // it keeps only so many of the first elements of each state
  std::deque<Entry> entries = {};
  std::deque<double> states = {};
};

/// A step is proposed, and may be looked into before it is taken.
class Integrator {
 public:
  /// With a `journal`, the tangents are there only to steer the steps.
  Integrator(System& system, const Settings& settings, Doubles start, const Legs& legs,
             Journal* journal = nullptr);

  /// Goes all the way, and calls `output` with the unknowns at each of the times.
  void run(FunctionRef<void(const Doubles&)> output);

  void enter(const Leg& leg);
  bool has_arrived() const { return distance_ == leg_->length; }
  double distance() const { return distance_; }
  const Doubles& y() const { return state_.y; }
  /// The length that the next step would have with nothing in its way.
  double natural_length() const { return std::min(next_length_, max_step_); }

  /// Finds a step that meets the tolerances, and gives its length.
  double propose(double longest = HUGE_VAL);
  /// Tries a part of that step, or all of it again, which alone may then be taken. False if it
  /// fails.
  bool try_part(double length);
  const Doubles& proposal() const { return proposal_.y; }
  void take_proposal();

 private:
  StepKind kind() const;
  Attempt attempt(double length);
  double propose_even_step();
  void settle();
  void choose_first_length();
  void choose_method();
  void note(StepKind kind, const Doubles& start);
  [[noreturn]] void fail_as_singular() const;
  [[noreturn]] void run_out_of_steps() const;

  System& system_;
  const Settings& settings_;
  const Legs& legs_;
  Journal* journal_;
  double span_, max_step_;
  Tolerances tolerances_;
  bool may_switch_;
  ExplicitStepper explicit_;
  RadauStepper radau_;

  State state_, proposal_;
  bool has_slope_ = false;
  const Leg* leg_ = nullptr;
  double distance_ = 0, length_ = 0, next_length_ = 0;
  bool is_last_ = false;
  std::int64_t attempts_ = 0;  // in this leg

  bool is_implicit_;
  double stiffness_limit_, stiffness_ = 0;
  int doubts_ = 0, reassurances_ = 0, patience_ = 10;  // in steps, about the method
};

}  // namespace xtape::detail::ode
