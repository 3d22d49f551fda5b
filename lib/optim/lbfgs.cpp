// L-BFGS with bounds, by two-metric projection (Bertsekas, 1982): elements that the gradient
// presses against a bound go to it, the rest take the quasi-Newton step, and the path is clipped.
#include "xtape/optim/lbfgs.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <ostream>

#include "core/check.hpp"
#include "core/doubles.hpp"
#include "dispatch/recorder.hpp"
#include "optim/line_search.hpp"
#include "transforms/modes.hpp"
#include "xtape/array.hpp"
#include "xtape/tape.hpp"

namespace xtape::detail {
namespace {

using optim::LbfgsOptions;
using optim::Minimum;
using optim::Stop;
using Objective = FunctionRef<ValueAndGrad(const Tensor&)>;

constexpr auto function = "lbfgs";

double dot(const Doubles& a, const Doubles& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

void add_multiple(Doubles& to, double weight, const Doubles& from) {
  for (std::size_t i = 0; i < to.size(); ++i) to[i] += weight * from[i];
}

double largest_of(const Doubles& values) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

// The inverse Hessian, as the last few steps and their changes of gradient.
class Curvature {
 public:
  explicit Curvature(std::size_t capacity) : capacity_(capacity) {}

  bool empty() const { return pairs_.empty(); }
  void forget() { pairs_.clear(); }
  /// A step's length for each unit of gradient, where nothing better is known.
  double scale() const { return pairs_.back().product / pairs_.back().change_squared; }

  void learn(Doubles step, Doubles change) {
    Pair pair(std::move(step), std::move(change));
    if (!pair.is_convex()) return;
    if (pairs_.size() == capacity_) pairs_.pop_front();
    pairs_.push_back(std::move(pair));
  }

  /// The same model of the loss as a function of all but the `held` elements.
  Curvature without(const std::vector<std::size_t>& held) const {
    Curvature rest(capacity_);
    for (Pair pair : pairs_) {
      for (const std::size_t i : held) pair.step[i] = pair.change[i] = 0;
      rest.learn(std::move(pair.step), std::move(pair.change));
    }
    return rest;
  }

  /// Multiplies by the inverse Hessian: the two-loop recursion.
  void apply(Doubles& v, double scale_if_empty) const {
    Doubles weights(pairs_.size());
    for (std::size_t k = pairs_.size(); k-- > 0;) {
      weights[k] = dot(pairs_[k].step, v) / pairs_[k].product;
      add_multiple(v, -weights[k], pairs_[k].change);
    }
    const double factor = empty() ? scale_if_empty : scale();
    for (double& element : v) element *= factor;
    for (std::size_t k = 0; k < pairs_.size(); ++k) {
      add_multiple(v, weights[k] - dot(pairs_[k].change, v) / pairs_[k].product, pairs_[k].step);
    }
  }

 private:
  struct Pair {
    Doubles step, change;
    double product, change_squared;

    Pair(Doubles s, Doubles y)
        : step(std::move(s)),
          change(std::move(y)),
          product(dot(step, change)),
          change_squared(dot(change, change)) {}
    bool is_convex() const {
      return product > 1e-12 * std::sqrt(dot(step, step)) * std::sqrt(change_squared) &&
             std::isnormal(product / change_squared);
    }
  };

  std::size_t capacity_;
  std::deque<Pair> pairs_;
};

Doubles bound_of(const char* name, const Tensor& bound, const Tensor& start, double fallback) {
  if (!bound.defined()) return Doubles(start.size(), fallback);
  check_same_dtype(function, start, bound, "the start and its bounds");
  if (!broadcasts_to(bound.shape(), start.shape())) {
    fail<ShapeError>(function, "expected ", name, " to broadcast to ", start.shape(), ", got ",
                     bound.shape());
  }
  return doubles_of(broadcast_to(bound, start.shape()));
}

class Minimizer {
 public:
  Minimizer(Objective objective, const Tensor& start, const LbfgsOptions& options)
      : objective_(objective),
        start_(start),
        options_(options),
        epsilon_(epsilon_of(start.dtype())),
        lower_(bound_of("lower", options.lower, start, -HUGE_VAL)),
        upper_(bound_of("upper", options.upper, start, HUGE_VAL)),
        curvature_(options.history) {}

  Minimum run() {
    Doubles x = doubles_of(start_);
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (!(lower_[i] <= upper_[i])) {
        fail<ValueError>(function, "expected lower <= upper, got ", lower_[i], " and ", upper_[i],
                         " at element ", i);
      }
      x[i] = clipped(i, x[i]);
    }
    here_ = evaluate(x);
    if (!std::isfinite(here_.value)) {
      fail<ValueError>(function, "expected a finite point, loss and gradient at the start");
    }
    const Stop reason = descend();
    const bool converged = reason == Stop::small_gradient || reason == Stop::precision_limit;
    return {tensor_at(here_.x), here_.value, iterations_, converged, reason, evaluations_};
  }

 private:
  struct Point {
    Doubles x, gradient;
    double value = NAN;  // NaN if anything here is not finite
  };

  double clipped(std::size_t i, double x) const { return std::clamp(x, lower_[i], upper_[i]); }

  Tensor tensor_at(const Doubles& x) const {
    return tensor_of(function, x, start_.dtype(), start_.shape());
  }

  Point evaluate(const Doubles& x) {
    const Tensor rounded = tensor_at(x);
    Point point{doubles_of(rounded), {}};
    if (!all_finite(point.x)) return point;
    ++evaluations_;
    const ValueAndGrad result = objective_(rounded);
    check_dtype(function, result.value.dtype(), floats, "the loss");
    if (result.value.size() != 1) {
      fail<ShapeError>(function, "expected a loss of one element, got shape ",
                       result.value.shape());
    }
    point.gradient = doubles_of(result.grad);
    if (all_finite(point.gradient)) point.value = doubles_of(result.value)[0];
    return point;
  }

  // The gradient, but for elements that it presses against their bounds.
  Doubles projected_gradient() const {
    Doubles gradient = here_.gradient;
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      if (here_.x[i] == (gradient[i] > 0 ? lower_[i] : upper_[i])) gradient[i] = 0;
    }
    return gradient;
  }

  Doubles direction(double largest_gradient) const {
    const double scale = curvature_.empty() ? 1 / largest_gradient : curvature_.scale();
    Doubles downhill(here_.x.size());
    std::vector<std::size_t> held;
    for (std::size_t i = 0; i < downhill.size(); ++i) {
      const double target = here_.x[i] - scale * here_.gradient[i];
      if (target <= lower_[i] || target >= upper_[i]) {
        held.push_back(i);
      } else {
        downhill[i] = -here_.gradient[i];
      }
    }
    if (held.empty()) {
      curvature_.apply(downhill, scale);
    } else {
      curvature_.without(held).apply(downhill, scale);
    }
    // Twice the way to the bound, so that rounding cannot leave it short.
    for (const std::size_t i : held) {
      const double reach = 2 * (clipped(i, here_.x[i] - scale * here_.gradient[i]) - here_.x[i]);
      downhill[i] =
          std::copysign(std::min(std::abs(reach), std::abs(scale * here_.gradient[i])), reach);
    }
    for (std::size_t i = 0; i < downhill.size(); ++i) {
      if (here_.x[i] == (downhill[i] < 0 ? lower_[i] : upper_[i])) downhill[i] = 0;
    }
    return downhill;
  }

  Probe probe(const Doubles& heading, double step, Point& point) {
    Probe result{step, NAN, 0};
    Doubles x = here_.x;
    Doubles moving = heading;
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double free = x[i] + step * heading[i];
      x[i] = clipped(i, free);
      if (heading[i] != 0 && x[i] == (heading[i] < 0 ? lower_[i] : upper_[i])) {
        moving[i] = 0;
        result.bent = true;
      }
    }
    try {
      point = evaluate(x);
    } catch (const ValueError&) {
      return result;  // out of the loss's domain, like a matrix that has stopped being definite
    }
    result.value = point.value;
    if (std::isfinite(point.value)) result.slope = dot(point.gradient, moving);
    return result;
  }

  // Takes one step. If there is none to take, says why.
  std::optional<Stop> step_along(const Doubles& heading) {
    const Probe origin{0, here_.value, dot(here_.gradient, heading)};
    if (!(origin.slope < 0)) return Stop::no_descent;
    Point trial;
    Point next;
    const LineSearch search = search_line(
        origin, 1, 4 * epsilon_ * std::abs(here_.value),
        [&](double step) { return probe(heading, step, trial); }, [&] { std::swap(next, trial); });
    if (!search.chosen) {
      const double blur = std::sqrt(epsilon_);
      const bool nothing_left =
          -origin.slope * search.distance_left <= blur * std::abs(here_.value) ||
          largest_of(heading) * search.distance_left <= blur * largest_of(here_.x);
      return nothing_left ? Stop::precision_limit : Stop::no_descent;
    }
    Doubles step = next.x;
    Doubles change = next.gradient;
    add_multiple(step, -1, here_.x);
    add_multiple(change, -1, here_.gradient);
    curvature_.learn(std::move(step), std::move(change));
    here_ = std::move(next);
    ++iterations_;
    return none;
  }

  Stop descend() {
    // Steps that lower neither the loss nor the gradient are wandering in rounding errors.
    constexpr int most_idle_steps = 10;
    int idle_steps = 0;
    double least_value = HUGE_VAL;
    double least_gradient = HUGE_VAL;
    for (;;) {
      const double gradient = largest_of(projected_gradient());
      if (gradient <= options_.tolerance) return Stop::small_gradient;
      idle_steps = here_.value < least_value || gradient < least_gradient ? 0 : idle_steps + 1;
      if (idle_steps == most_idle_steps) return Stop::precision_limit;
      if (iterations_ == options_.max_iterations) return Stop::max_iterations;
      least_value = std::min(least_value, here_.value);
      least_gradient = std::min(least_gradient, gradient);

      if (const std::optional<Stop> failure = step_along(direction(gradient))) {
        if (curvature_.empty()) return *failure;
        curvature_.forget();
      }
    }
  }

  Objective objective_;
  const Tensor& start_;
  const LbfgsOptions& options_;
  double epsilon_;
  Doubles lower_, upper_;
  Curvature curvature_;
  Point here_;
  int iterations_ = 0, evaluations_ = 0;
};

Minimum minimize(Objective objective, const Tensor& start, const LbfgsOptions& options) {
  check_defined(function, start);
  check_dtype(function, start.dtype(), wide_floats, "the start");
  if (options.max_iterations < 0 || options.history < 1 || !(options.tolerance >= 0)) {
    fail<ValueError>(function,
                     "expected max_iterations >= 0, history >= 1 and tolerance >= 0, got ",
                     options.max_iterations, ", ", options.history, " and ", options.tolerance);
  }
  return Minimizer(objective, start, options).run();
}

Tensor end_to_end(Tensors parts) {
  for (Tensor& part : parts) part = reshape(part, {part.size()});
  return concat(parts, 0);
}

void assign_all(Variables& variables, const Tensor& elements) {
  std::int64_t offset = 0;
  for (Variable& variable : variables) {
    variable.assign(reshape(elements(Slice{offset, offset + variable.size()}), variable.shape()));
    offset += variable.size();
  }
}

}  // namespace
}  // namespace xtape::detail

namespace xtape::optim {

std::ostream& operator<<(std::ostream& stream, Stop reason) {
  switch (reason) {
    case Stop::small_gradient:
      return stream << "the gradient is within the tolerance";
    case Stop::precision_limit:
      return stream << "the loss is as low as rounding can tell";
    case Stop::max_iterations:
      return stream << "the iterations ran out";
    case Stop::no_descent:
      return stream << "no step lowers the loss";
  }
  return stream;
}

Minimum lbfgs(const Function& loss, const Tensor& start, const LbfgsOptions& options) {
  const detail::Pause hidden_from_outer_tapes;
  return detail::minimize(value_and_grad(detail::callable(detail::function, loss)), start, options);
}

Minimum lbfgs(const std::function<Tensor()>& loss, const Variables& variables,
              const LbfgsOptions& options) {
  using detail::function;
  detail::callable(function, loss);
  if (variables.empty()) detail::fail<ValueError>(function, "expected at least one Variable");
  const detail::Pause hidden_from_outer_tapes;
  const detail::MayRecord may_record;
  Variables slots = variables;
  const Tensors values(variables.begin(), variables.end());
  for (const Tensor& value : values) {
    detail::check_same_dtype(function, values[0], value, "the Variables");
  }
  const auto objective = [&](const Tensor& x) -> ValueAndGrad {
    detail::assign_all(slots, x);
    GradientTape tape({false, false});
    for (const Variable& variable : variables) tape.watch(variable);
    const Tensor value = loss();
    return {value, detail::end_to_end(tape.gradients(value, variables))};
  };
  const Tensor start = detail::end_to_end(values);
  try {
    Minimum minimum = detail::minimize(objective, start, options);
    detail::assign_all(slots, minimum.x);
    return minimum;
  } catch (...) {
    detail::assign_all(slots, start);
    throw;
  }
}

}  // namespace xtape::optim
