// Explicit Runge-Kutta methods in recordable ops. Only the choice of steps is hidden from tapes.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/check.hpp"
#include "core/doubles.hpp"
#include "dispatch/recorder.hpp"
#include "transforms/modes.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/integrate.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

using integrate::Method;
using integrate::OdeOptions;
using integrate::RightHandSide;

constexpr auto function = "odeint";
constexpr std::size_t most_slopes = 7;

using Weights = std::array<double, most_slopes>;
using Slopes = std::array<Tensor, most_slopes>;

// Stage i takes a slope at `times[i]` of the step, from the earlier slopes in `weights[i]`. The
// last stage is the result, so its slope is also the first of the next step.
struct Tableau {
  std::size_t stages;
  Weights times;
  std::array<Weights, most_slopes - 1> weights;
};

constexpr Tableau classical = {
    4, {0.5, 0.5, 1, 1}, {{{0.5}, {0, 0.5}, {0, 0, 1}, {1. / 6, 1. / 3, 1. / 3, 1. / 6}}}};

constexpr Tableau dormand_prince = {
    6,
    {0.2, 0.3, 0.8, 8. / 9, 1, 1},
    {{{0.2},
      {3. / 40, 9. / 40},
      {44. / 45, -56. / 15, 32. / 9},
      {19372. / 6561, -25360. / 2187, 64448. / 6561, -212. / 729},
      {9017. / 3168, -355. / 33, 46732. / 5247, 49. / 176, -5103. / 18656},
      {35. / 384, 0, 500. / 1113, 125. / 192, -2187. / 6784, 11. / 84}}}};

// The difference between its results of order 5 and order 4.
constexpr Weights dormand_prince_error = {71. / 57600,      0,         -71. / 16695, 71. / 1920,
                                          -17253. / 339200, 22. / 525, -1. / 40};

Tensor weighted_sum(const Weights& weights, const Slopes& slopes) {
  Tensor sum;
  for (std::size_t i = 0; i < most_slopes; ++i) {
    if (weights[i] == 0) continue;
    sum = sum.defined() ? std::move(sum) + slopes[i] * weights[i] : slopes[i] * weights[i];
  }
  return sum;
}

// NaN if any element is.
double largest_of(const Tensor& x) { return x.size() == 0 ? 0 : doubles_of(reduce_max(abs(x)))[0]; }

// From one requested time to the next. Steps are shares of it, so they follow its ends' gradients.
struct Leg {
  Tensor start, span;
  double from, to;

  double length() const { return std::abs(to - from); }
  double time_at(double share) const { return from + share * (to - from); }
};

class Integrator {
 public:
  Integrator(const RightHandSide& f, const Tensor& start, const Tensor& time, double duration,
             const OdeOptions& options)
      : f_(f),
        options_(options),
        rtol_(options.rtol.value_or(start.dtype() == float32 ? 1e-5 : 1e-8)),
        atol_(options.atol.value_or(start.dtype() == float32 ? 1e-7 : 1e-10)),
        max_step_(options.max_step.value_or(HUGE_VAL)),
        y_(start) {
    if (!(rtol_ >= 0 && atol_ > 0 && max_step_ > 0 && options.max_steps > 0)) {
      fail<ValueError>(function, "expected rtol >= 0, and positive atol, max_step and max_steps, ",
                       "got ", rtol_, ", ", atol_, ", ", max_step_, " and ", options.max_steps);
    }
    rtol_ = std::max(rtol_, epsilon_of(start.dtype()));
    slope_ = slope_at(time, y_);
    if (options.method == Method::dormand_prince) choose_first_step(time, duration);
  }

  const Tensor& cross(const Leg& leg) {
    if (options_.method == Method::rk4) {
      cross_evenly(leg);
    } else {
      cross_adaptively(leg);
    }
    return y_;
  }

 private:
  Tensor slope_at(const Tensor& t, const Tensor& y) const {
    Tensor slope = f_(t, y);
    check_defined(function, slope);
    check_same_dtype(function, y, slope, "y and f(t, y)");
    if (slope.shape() != y.shape()) {
      fail<ShapeError>(function, "expected f to return the shape of y, ", y.shape(), ", got ",
                       slope.shape());
    }
    return slope;
  }

  // The state after a step over [begin, begin + share] of the leg.
  Tensor step(const Tableau& tableau, const Leg& leg, double begin, double share,
              Slopes& slopes) const {
    const Tensor h = leg.span * share;
    slopes[0] = slope_;
    Tensor y;
    for (std::size_t i = 0; i < tableau.stages; ++i) {
      y = weighted_sum(tableau.weights[i], slopes) * h + y_;
      slopes[i + 1] = slope_at(leg.start + leg.span * (begin + share * tableau.times[i]), y);
    }
    return y;
  }

  [[noreturn]] void run_out_of_steps(const Leg& leg, double share) const {
    fail<ValueError>(function, "did not converge: max_steps (", options_.max_steps,
                     ") is too few to go from t = ", leg.time_at(share), " to ", leg.to,
                     "; the equation may be stiff");
  }

  void cross_evenly(const Leg& leg) {
    // The slack keeps a leg that is a whole number of steps, but for rounding, from one more.
    const double count = std::max(1.0, std::ceil(leg.length() / max_step_ - 1e-9));
    if (count > static_cast<double>(options_.max_steps)) run_out_of_steps(leg, 0);
    Slopes slopes;
    for (std::int64_t done = 0; static_cast<double>(done) < count; ++done) {
      y_ = step(classical, leg, static_cast<double>(done) / count, 1 / count, slopes);
      slope_ = slopes[classical.stages];
    }
    const Pause hidden;
    if (!std::isfinite(largest_of(y_))) {
      fail<ValueError>(function,
                       "did not converge: the solution stops being finite between t = ", leg.from,
                       " and ", leg.to);
    }
  }

  void cross_adaptively(const Leg& leg) {
    Slopes slopes;
    double done = 0;
    for (std::int64_t steps = 0; done < 1; ++steps) {
      if (steps == options_.max_steps) run_out_of_steps(leg, done);
      const double wanted = std::min({step_, max_step_, resting_step_}) / leg.length();
      const bool is_last = wanted >= 1 - done;
      const double share = is_last ? 1 - done : wanted;
      if (!is_last && leg.time_at(done + share) == leg.time_at(done)) {
        fail<ValueError>(function,
                         "did not converge: the solution is singular or not finite at t = ",
                         leg.time_at(done), ", where no step is short enough");
      }
      const Tensor y = step(dormand_prince, leg, done, share, slopes);
      const double length = share * leg.length();
      const double error = length * error_rate(y, slopes);
      const double next =
          length * (std::isnan(error) ? 0.2 : std::clamp(0.9 * std::pow(error, -0.2), 0.2, 10.0));
      // A step that was cut short to land on the leg's end says nothing against longer ones.
      step_ = is_last && error <= 1 ? std::max(step_, next) : next;
      if (!(error <= 1)) continue;
      y_ = y;
      slope_ = slopes[dormand_prince.stages];
      done = is_last ? 1 : done + share;
      if (rest_.defined() && has_left_rest()) {
        rest_ = {};
        resting_step_ = HUGE_VAL;
      }
    }
  }

  // The largest element of `x` in tolerances. Batches share steps, so a mean would hide errors.
  double in_tolerances(const Tensor& x, const Tensor& size) const {
    return largest_of(x / (size * rtol_ + atol_));
  }

  // The error for each unit of time, in tolerances. NaN if the step has overflowed.
  double error_rate(const Tensor& y, const Slopes& slopes) const {
    const Pause hidden;
    return in_tolerances(weighted_sum(dormand_prince_error, slopes) + y * 0,
                         maximum(abs(y_), abs(y)));
  }

  static constexpr double tolerances_of_rest = 1000;

  bool has_left_rest() const {
    const Pause hidden;
    return in_tolerances(y_ - rest_, abs(rest_)) > tolerances_of_rest;
  }

  void choose_first_step(const Tensor& time, double duration) {
    const bool is_differentiated = is_recording();
    const Pause hidden;
    const double size = in_tolerances(y_, abs(y_));
    const double speed = in_tolerances(slope_, abs(y_));
    step_ = size > 1 && speed > 0 ? 0.01 * size / speed : 1e-6 * duration;
    step_ = std::max(std::min(step_, 0.01 * duration), 1e-6 * duration);
    if (step_ == 0) {  // there is no time to cross
      step_ = HUGE_VAL;
      return;
    }
    if (is_differentiated && speed * duration < tolerances_of_rest) {
      limit_steps_at_rest(time, duration);
    }
  }

  // A solution at an equilibrium has no error to shorten the steps, but its derivatives have. So
  // until it moves, steps suit the rate at which a small disturbance would change, and are
  // short enough to sample a force whose weight is 0 for now.
  void limit_steps_at_rest(const Tensor& time, double duration) {
    const double nudge = std::sqrt(epsilon_of(y_.dtype())) * std::max(1.0, largest_of(y_));
    Doubles disturbed = doubles_of(y_);
    double phase = 0;
    for (double& element : disturbed) element += nudge * (0.6 + 0.4 * std::cos(phase += 2.4));
    const Tensor near = tensor_of(function, disturbed, y_.dtype(), y_.shape());
    const double rate = largest_of(slope_at(time, near) - slope_) / nudge;
    rest_ = y_;
    resting_step_ = duration / 100;
    if (std::isnormal(rate)) {
      resting_step_ = std::min(resting_step_, std::pow(100 * rtol_, 0.2) / rate);
    }
  }

  const RightHandSide& f_;
  const OdeOptions& options_;
  double rtol_, atol_, max_step_;
  Tensor y_, slope_;
  double step_ = 0;
  Tensor rest_;  // the equilibrium that the solution has not yet left, if any
  double resting_step_ = HUGE_VAL;
};

Doubles checked_times(const Tensor& times) {
  check_defined(function, times);
  check_dtype(function, times.dtype(), reals, "the times");
  if (times.rank() != 1 || times.size() == 0) {
    fail<ShapeError>(function, "expected a list of at least one time, got shape ", times.shape());
  }
  Doubles values = doubles_of(times);
  const bool ordered = std::is_sorted(values.begin(), values.end()) ||
                       std::is_sorted(values.rbegin(), values.rend());
  if (!all_finite(values) || !ordered) {
    fail<ValueError>(function, "expected finite times that ascend or descend");
  }
  return values;
}

}  // namespace
}  // namespace xtape::detail

xtape::Tensor xtape::integrate::odeint(const RightHandSide& f, const Tensor& start,
                                       const Tensor& times, const OdeOptions& options) {
  using detail::function;
  detail::check_defined(function, start);
  const DType dtype = start.dtype();
  detail::check_dtype(function, dtype, detail::wide_floats, "the start");
  const detail::Doubles values = detail::checked_times(times);
  const Tensor wide = cast(times, float64);
  const Tensors starts = unstack(cast(times, dtype));
  const Tensors spans = unstack(cast(wide(Slice{1, none}) - wide(Slice{none, -1}), dtype));

  detail::Integrator integrator(detail::callable(function, f), start, starts[0],
                                std::abs(values.back() - values.front()), options);
  Tensors states = {start};
  for (std::size_t i = 0; i < spans.size(); ++i) {
    states.push_back(integrator.cross({starts[i], spans[i], values[i], values[i + 1]}));
  }
  return stack(states);
}
