// L-BFGS with bounds, by two-metric projection (Bertsekas, 1982): elements that the gradient
// presses against a bound go to it, the rest take the quasi-Newton step, and the path is clipped.
#include "optim/descent.hpp"

#include "core/check.hpp"
#include "optim/curvature.hpp"
#include "optim/line_search.hpp"

namespace xtape::detail {
namespace {

using optim::Minimum;
using optim::Stop;

constexpr auto function = "lbfgs";

class Minimizer {
 public:
  Minimizer(Objective objective, const Start& start, const DescentSettings& settings)
      : objective_(objective),
        settings_(settings),
        dtype_(start.x.dtype()),
        epsilon_(epsilon_of(dtype_)),
        bounds_(function, start),
        curvature_(settings.history) {}

  Minimum run(const Doubles& x) {
    here_ = evaluate(x);
    if (!std::isfinite(here_.value)) {
      fail<ValueError>(function, "expected a finite point, loss and gradient at the start");
    }
    const Stop reason = descend();
    const bool converged = reason == Stop::small_gradient || reason == Stop::precision_limit;
    return {vector_of(here_.x, dtype_), here_.value, iterations_, converged, reason, evaluations_};
  }

 private:
  struct Point {
    Doubles x, gradient;
    double value = NAN;  // NaN if anything here is not finite
  };

  Point evaluate(const Doubles& x) {
    const Tensor rounded = vector_of(x, dtype_);
    Point point{doubles_of(rounded), {}};
    if (!all_finite(point.x)) return point;
    ++evaluations_;
    const ValueAndGrad result = objective_(rounded);
    point.gradient = doubles_of(result.grad);
    if (all_finite(point.gradient)) point.value = doubles_of(result.value)[0];
    return point;
  }

  // The gradient, but for elements that it presses against their bounds.
  Doubles projected_gradient() const {
    Doubles gradient = here_.gradient;
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      if (bounds_.blocks(i, here_.x[i], -gradient[i])) gradient[i] = 0;
    }
    return gradient;
  }

  Doubles direction(double largest_gradient) const {
    const double scale = curvature_.empty() ? 1 / largest_gradient : curvature_.scale();
    Doubles downhill(here_.x.size());
    std::vector<std::size_t> held;
    for (std::size_t i = 0; i < downhill.size(); ++i) {
      const double target = here_.x[i] - scale * here_.gradient[i];
      if (target <= bounds_.lower[i] || target >= bounds_.upper[i]) {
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
      const double reach =
          2 * (bounds_.clipped(i, here_.x[i] - scale * here_.gradient[i]) - here_.x[i]);
      downhill[i] =
          std::copysign(std::min(std::abs(reach), std::abs(scale * here_.gradient[i])), reach);
    }
    for (std::size_t i = 0; i < downhill.size(); ++i) {
      if (bounds_.blocks(i, here_.x[i], downhill[i])) downhill[i] = 0;
    }
    return downhill;
  }

  Probe probe(const Doubles& heading, double step, Point& point) {
    Probe result{step, NAN, 0};
    Doubles x = here_.x;
    Doubles moving = heading;
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double free = x[i] + step * heading[i];
      x[i] = bounds_.clipped(i, free);
      if (heading[i] != 0 && bounds_.blocks(i, x[i], heading[i])) {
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

  // The Hessian times `v`, by a central difference over `step` times `v`. Empty if there is none.
  Doubles bend_along(const Doubles& v, double step) {
    Point ahead, behind;
    if (!probe(v, step, ahead).is_finite() || !probe(v, -step, behind).is_finite()) return {};
    Doubles change(v.size());
    add_multiple(change, 0.5 / step, ahead.gradient);
    add_multiple(change, -0.5 / step, behind.gradient);
    return change;
  }

  // Newton's step for the elements that are clear of their bounds, by conjugate directions in units
  // of each element's own size.
  Doubles newton_step() {
    constexpr std::size_t most_directions = 20;
    const double reach = std::cbrt(epsilon_);
    const std::size_t n = here_.x.size();
    Doubles units(n), step(n), slope = here_.gradient;
    std::size_t count = 0;
    for (std::size_t i = 0; i < n; ++i) {
      const double x = here_.x[i], margin = 2 * reach * std::abs(x);
      if (x - margin > bounds_.lower[i] && x + margin < bounds_.upper[i]) units[i] = std::abs(x);
      if (units[i] > 0 && count < most_directions) ++count;
    }
    std::vector<std::pair<Doubles, Doubles>> explored;  // directions, and the bend along each
    while (explored.size() < count) {
      Doubles v = weighted(weighted(slope, units), units);
      for (const auto& [u, bend] : explored) add_multiple(v, -dot(v, bend) / dot(u, bend), u);
      double longest = 0;
      for (std::size_t i = 0; i < n; ++i) {
        if (units[i] > 0) longest = std::max(longest, std::abs(v[i]) / units[i]);
      }
      if (!std::isnormal(longest)) break;
      for (double& element : v) element /= longest;
      Doubles bend = bend_along(v, reach);
      if (bend.empty() || !std::isnormal(dot(v, bend))) break;
      add_multiple(step, -dot(v, slope) / std::abs(dot(v, bend)), v);
      add_multiple(slope, -dot(v, slope) / dot(v, bend), bend);
      explored.emplace_back(std::move(v), std::move(bend));
    }
    return step;
  }

  // On the floor of a narrow valley the gradient is tiny, and steps along it gain nothing, however
  // far off the minimum is. Newton's step tells the two apart, and is taken if there is a gain.
  bool leaves_valley_floor() {
    const double before = here_.value, worth_having = std::sqrt(epsilon_) * std::abs(before);
    const Doubles heading = newton_step();
    if (!(-dot(here_.gradient, heading) > worth_having)) return false;
    return !step_along(heading) && before - here_.value > 4 * epsilon_ * std::abs(before);
  }

  // Whether a gradient is small only because the loss is, though that is not on its way to 0. A
  // caller who has loosened the tolerance is taken at their word.
  bool is_small_by_units(double first_value) const {
    const double size = std::abs(here_.value);
    return settings_.tolerance <= optim::LbfgsOptions().tolerance &&
           size > epsilon_ * std::abs(first_value) &&
           largest_of(weighted(projected_gradient(), here_.x)) > 1e-6 * size;
  }

  Stop descend() {
    for (const double first_value = here_.value;;) {
      const Stop reason = follow_gradients();
      const bool is_in_doubt = reason == Stop::precision_limit ||
                               (reason == Stop::small_gradient && is_small_by_units(first_value));
      if (!is_in_doubt) return reason;
      if (iterations_ == settings_.max_iterations) return Stop::max_iterations;
      if (!leaves_valley_floor()) return reason;
    }
  }

  Stop follow_gradients() {
    // Steps that lower neither the loss nor the gradient are wandering in rounding errors.
    constexpr int most_idle_steps = 10;
    int idle_steps = 0;
    double least_value = HUGE_VAL;
    double least_gradient = HUGE_VAL;
    for (;;) {
      const double gradient = largest_of(projected_gradient());
      if (gradient <= settings_.tolerance) return Stop::small_gradient;
      idle_steps = here_.value < least_value || gradient < least_gradient ? 0 : idle_steps + 1;
      if (idle_steps == most_idle_steps) return Stop::precision_limit;
      if (iterations_ == settings_.max_iterations) return Stop::max_iterations;
      least_value = std::min(least_value, here_.value);
      least_gradient = std::min(least_gradient, gradient);

      if (const std::optional<Stop> failure = step_along(direction(gradient))) {
        if (curvature_.empty()) return *failure;
        curvature_.forget();
      }
    }
  }

  Objective objective_;
  DescentSettings settings_;
  DType dtype_;
  double epsilon_;
  Bounds bounds_;
  Curvature curvature_;
  Point here_;
  int iterations_ = 0, evaluations_ = 0;
};

}  // namespace

Minimum descend(Objective objective, const Start& start, const DescentSettings& settings) {
  return Minimizer(objective, start, settings).run(doubles_of(start.x));
}

}  // namespace xtape::detail
