#include "integrate/integrator.hpp"

#include <cmath>

#include "core/check.hpp"

namespace xtape::detail::ode {
namespace {

// Beyond this, a dense Jacobian and its factors take more than a hundred megabytes.
constexpr std::size_t widest_turned_implicit = 2000;
// Keeps a leg that is a whole number of steps, but for rounding, from one more.
constexpr double rounding_slack = 1e-9;

double end_of(const Leg& leg) { return leg.from + leg.direction * leg.length; }

double largest_of(const double* first, std::size_t count) {
  double largest = 0;
  for (std::size_t i = 0; i < count; ++i) largest = std::max(largest, std::abs(first[i]));
  return largest;
}

bool is_finite_state(const Doubles& unknowns, std::size_t width) {
  return std::all_of(unknowns.data(), unknowns.data() + width,
                     [](double x) { return std::isfinite(x); });
}

}  // namespace

Integrator::Integrator(System& system, const Settings& settings, Doubles start, const Legs& legs,
                       Journal* journal)
    : system_(system),
      settings_(settings),
      legs_(legs),
      journal_(journal),
      span_(std::abs(end_of(legs.back()) - legs.front().from)),
      max_step_(settings.max_step.value_or(settings.method == Method::rk4 ? HUGE_VAL : span_ / 10)),
      tolerances_(settings, system.width, journal != nullptr),
      may_switch_(settings.method == Method::automatic && !system.has_mass &&
                  (settings.is_sparse || system.width <= widest_turned_implicit)),
      explicit_(system, tolerances_, may_switch_),
      radau_(system, tolerances_, settings),
      state_{std::move(start), {}},
      is_implicit_(settings.method == Method::stiff || system.has_mass),
      // A few times the step, in a part's own time, at which an explicit method resolves that part.
      stiffness_limit_(std::min(1.0, 25 * std::pow(settings.rtol, 0.2))) {
  if (!all_finite(state_.y)) {
    fail<ValueError>(settings.function, "expected a finite ",
                     is_finite_state(state_.y, system.width) ? "tangent of the start" : "start",
                     ", got a NaN or an infinity");
  }
  state_.slope = state_.y;
  proposal_ = state_;
  tolerances_.note_peaks(state_.y);
}

void Integrator::run(FunctionRef<void(const Doubles&)> output) {
  for (const Leg& leg : legs_) {
    for (enter(leg); !has_arrived(); take_proposal()) propose();
    if (leg.ends_at_output) output(state_.y);
  }
}

StepKind Integrator::kind() const {
  if (settings_.method == Method::rk4) return StepKind::classical;
  const bool is_implicit = leg_->is_instant() ? system_.has_mass : is_implicit_;
  return is_implicit ? StepKind::radau : StepKind::dormand_prince;
}

void Integrator::enter(const Leg& leg) {
  if (leg.follows_jump || leg.moves() || leg_->moves()) has_slope_ = false;
  if (leg.follows_jump || (system_.has_mass && leg.is_instant() != leg_->is_instant()))
    radau_.forget();
  leg_ = &leg;
  distance_ = 0;
  attempts_ = 0;
  // Only settling finds out that a sparse mass is singular other than by rows of zeros.
  if (leg.follows_jump && (system_.constraints.has_elements() || settings_.mass_pattern)) settle();
  if (has_slope_ || leg.length == 0) return;
  system_.slope(leg, 0, state_.y, state_.slope);
  has_slope_ = true;
  if (!all_finite(state_.slope)) {
    fail<ValueError>(settings_.function,
                     is_finite_state(state_.slope, system_.width) ? "the derivative of f" : "f",
                     " gives a NaN or an infinity at t = ", leg.from);
  }
  if (next_length_ == 0 && !leg.is_instant()) choose_first_length();
}

void Integrator::settle() {
  const Doubles given = state_.y;
  const RadauStepper::Settling outcome = radau_.settle(*leg_, state_.y);
  radau_.forget();
  if (outcome == RadauStepper::Settling::singular) {
    fail<ValueError>(
        settings_.function,
        "the algebraic equations do not determine their unknowns at t = ", leg_->from,
        ": the mass matrix makes a problem of an index above 1",
        settings_.mass_pattern ? ", or has dependent rows that are not all zeros" : "");
  }
  if (outcome == RadauStepper::Settling::diverged) {
    fail<ValueError>(settings_.function, "the state is inconsistent at t = ", leg_->from,
                     ": the algebraic equations have no finite solution near it");
  }
  // A start that was typed to six digits, or comes from another solve, is near enough.
  const double typing = 1e-6 * largest_of(given.data(), system_.width);
  for (std::size_t i = 0; leg_ == legs_.data() && i < system_.width; ++i) {
    const double tolerance = settings_.atol + settings_.rtol * std::abs(given[i]);
    if (std::abs(state_.y[i] - given[i]) <= std::max(100 * tolerance, typing)) continue;
    fail<ValueError>(settings_.function, "the start is inconsistent: its element ", i, " is ",
                     given[i], ", but the algebraic equations need ", state_.y[i]);
  }
  tolerances_.note_peaks(state_.y);
  length_ = 0;
  note(StepKind::settling, given);
}

void Integrator::choose_first_length() {
  const double size = tolerances_.measure(state_.y, state_.y, state_.y);
  const double speed = tolerances_.measure(state_.slope, state_.y, state_.y);
  const double length = std::min(0.01 * size / speed, 0.01 * span_);
  next_length_ = size > 1 && speed > 0 && length > 0 ? length : 1e-6 * span_;
}

Attempt Integrator::attempt(double length) {
  length_ = length;
  const Stride stride{leg_, distance_, length};
  switch (kind()) {
    case StepKind::classical:
      return explicit_.try_classical(stride, state_, proposal_);
    case StepKind::radau:
      return radau_.try_step(stride, state_, proposal_);
    default:
      return explicit_.try_dormand_prince(stride, state_, proposal_);
  }
}

double Integrator::propose_even_step() {
  const double steps = leg_->is_instant() ? 1 : leg_->length / max_step_;
  const double count = std::max(1.0, std::ceil(steps - rounding_slack));
  if (count > static_cast<double>(settings_.max_steps)) run_out_of_steps();
  is_last_ = static_cast<double>(++attempts_) == count;
  if (std::isnan(attempt(leg_->length / count).error)) {
    fail<ValueError>(settings_.function,
                     "did not converge: the solution stops being finite between t = ", leg_->from,
                     " and ", end_of(*leg_));
  }
  return length_;
}

double Integrator::propose(double longest) {
  if (kind() == StepKind::classical) return propose_even_step();
  // An instant has a length of its own, and tells nothing about steps in time.
  double instant_length = 1;
  double& next = leg_->is_instant() ? instant_length : next_length_;
  if (!leg_->is_instant()) longest = std::min(longest, max_step_);
  for (bool has_failed = false;; has_failed = true) {
    if (attempts_++ == settings_.max_steps) run_out_of_steps();
    const double wanted = std::min(next, longest), left = leg_->length - distance_;
    is_last_ = wanted * (1 + rounding_slack) >= left;
    if (!is_last_ && !(distance_ + wanted > distance_ && std::isnormal(wanted))) fail_as_singular();
    const Attempt tried = attempt(is_last_ ? left : wanted);
    const double length = length_ * tried.growth;
    if (!(tried.error <= 1)) {
      next = length;
      continue;
    }
    // A step that was cut short says nothing against longer ones.
    next = has_failed                            ? std::min(length, length_)
           : length_ < next && tried.growth >= 1 ? std::max(next, length)
                                                 : length;
    stiffness_ = tried.stiffness;
    return length_;
  }
}

bool Integrator::try_part(double length) { return !std::isnan(attempt(length).error); }

void Integrator::take_proposal() {
  const StepKind taken = kind();
  note(taken, state_.y);
  std::swap(state_, proposal_);
  distance_ = is_last_ ? leg_->length : std::min(distance_ + length_, leg_->length);
  tolerances_.note_peaks(state_.y);
  if (taken == StepKind::radau) radau_.accept();
  if (may_switch_ && !leg_->is_instant()) choose_method();
}

// A part of the solution that a step resolves changes little in it. So where the fastest part would
// change much, it has died away, and only stability is keeping explicit steps short.
void Integrator::choose_method() {
  if (is_implicit_ ? stiffness_ < stiffness_limit_ : stiffness_ > stiffness_limit_) {
    ++doubts_;
    reassurances_ = 0;
  } else if (++reassurances_ == 5) {
    doubts_ = 0;
  }
  if (doubts_ < patience_) return;
  if (!is_implicit_) {
    const auto width = static_cast<double>(system_.width);
    // Of a step, in explicit ones. Sparse factors are reckoned as those of a grid in two
    // dimensions.
    const double implicit_cost =
        settings_.is_sparse ? 20 + 4 * std::sqrt(width) : 2 + width * width / 250;
    const double steps_left = std::abs(end_of(legs_.back()) - leg_->time_at(distance_)) / length_;
    const double affordable =
        std::min(25 * implicit_cost, static_cast<double>(settings_.max_steps) / 2);
    if (steps_left < affordable) return;
  } else {
    patience_ = std::min(2 * patience_, 100);
  }
  is_implicit_ = !is_implicit_;
  doubts_ = 0;
  radau_.forget();
}

void Integrator::note(StepKind kind, const Doubles& start) {
  if (journal_ == nullptr) return;
  const std::size_t size = journal_->state_size;
  std::deque<double>& states = journal_->states;
  journal_->entries.push_back({{leg_, distance_, length_}, kind});
  states.insert(states.end(), start.data(), start.data() + size);
  if (kind == StepKind::settling) states.insert(states.end(), y().data(), y().data() + size);
  if (kind != StepKind::radau) return;
  for (const Doubles& increment : radau_.increments()) {
    for (std::size_t i = 0; i < size; ++i) states.push_back(start[i] + increment[i]);
  }
}

void Integrator::fail_as_singular() const {
  fail<ValueError>(settings_.function, "did not converge: the solution",
                   state_.y.size() > system_.width ? " or its derivative" : "",
                   " blows up, is singular or not finite at t = ", leg_->time_at(distance_),
                   ", where no step is short enough");
}

void Integrator::run_out_of_steps() const {
  const bool is_forced =
      settings_.method == Method::dormand_prince || settings_.method == Method::rk4;
  const bool is_too_wide =
      !is_implicit_ && !settings_.is_sparse && system_.width > widest_turned_implicit;
  fail<ValueError>(
      settings_.function, "did not converge: max_steps (", settings_.max_steps,
      ") is too few to go from t = ", leg_->time_at(distance_), " to ", end_of(*leg_),
      is_forced || is_too_wide ? "; the equation may be stiff, and need Method::stiff" : "",
      is_too_wide ? " and the option `sparse`" : "");
}

}  // namespace xtape::detail::ode
