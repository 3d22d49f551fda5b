// Levenberg-Marquardt in a trust region, with each unknown scaled by the longest that its column of
// the Jacobian has been (More, 1978). A step that falls short of its promise is bent to follow the
// residuals' curvature, which lets it run along a curved valley.
#include "optim/trust_region.hpp"

#include <random>

#include "core/check.hpp"
#include "optim/bounded_step.hpp"
#include "optim/vectors.hpp"

namespace xtape::detail {
namespace {

using optim::Stop;

constexpr auto function = "least_squares";

class TrustRegion {
 public:
  TrustRegion(Subject& residuals, const Linearizer& linearize, const Start& start,
              const RobustLoss& loss, int max_iterations)
      : residuals_(residuals),
        linearize_(linearize),
        loss_(loss),
        max_iterations_(max_iterations),
        dtype_(start.x.dtype()),
        epsilon_(epsilon_of(dtype_)),
        bounds_(function, start),
        scales_(start.x.size()),
        extents_(start.x.size()) {}

  optim::Minimum run(const Doubles& x) {
    begin(x);
    const Stop reason = descend();
    return {vector_of(here_.x, dtype_),      here_.cost, iterations_,
            reason == Stop::precision_limit, reason,     evaluations_};
  }

 private:
  // `noise_in_cost` is a bound, so a gain of this share of it may still show.
  static constexpr double least_telling_share = 1.0 / 64;

  struct Point {
    Doubles x, residuals;
    double cost = NAN;
    // The model of the cost about x is |jacobian p + weighted|^2 / 2, but for a constant.
    std::unique_ptr<Jacobian> jacobian = nullptr;
    Doubles row_weights = {}, weighted = {}, column_lengths = {};
  };

  Point evaluate(Doubles x) {
    ++evaluations_;
    const auto recipe = [](const Function& f, const Tensor& at) { return Tensors{f(at)}; };
    Doubles residuals =
        doubles_of(residuals_.evaluate("residuals", recipe, vector_of(x, dtype_))[0]);
    if (evaluations_ > 1 && residuals.size() != here_.residuals.size()) {
      fail<ShapeError>(function, "expected ", here_.residuals.size(),
                       " residuals, as at the start, got ", residuals.size());
    }
    double cost = 0;
    for (const double r : residuals) cost += loss_.at(r).cost;
    return {std::move(x), std::move(residuals), cost};
  }

  // A robust loss's own curvature converges fast, but far from the minimum it is nearly all zeros.
  // So it is kept above a share of the weight, which at 1 makes the model an upper bound.
  void linearize(Point& point) const {
    for (const double r : point.residuals) {
      const RobustLoss::Terms terms = loss_.at(r);
      const double root = std::sqrt(std::max(terms.curvature, caution_ * terms.weight));
      point.row_weights.push_back(root);
      point.weighted.push_back(root > 0 ? terms.weight * r / root : 0);
    }
    point.jacobian = linearize_(vector_of(point.x, dtype_), point.row_weights);
    point.column_lengths = point.jacobian->column_lengths();
  }

  void begin(const Doubles& x) {
    const auto check = [](const Doubles& values, const char* what) {
      const auto bad =
          std::find_if(values.begin(), values.end(), [](double v) { return !std::isfinite(v); });
      if (bad != values.end()) {
        fail<ValueError>(function, what, " ", bad - values.begin(), " is ",
                         std::isnan(*bad) ? "NaN" : "infinite", " at the start");
      }
    };
    check(x, "unknown");
    Point point = evaluate(x);
    check(point.residuals, "residual");
    if (!std::isfinite(point.cost)) fail<ValueError>(function, "the cost overflows at the start");
    linearize(point);
    check(point.column_lengths, "the derivative in unknown");
    move_to(std::move(point));
    open_region();
  }

  void open_region() {
    scales_ = here_.column_lengths;
    radius_ = std::max(length_of(weighted(here_.x, scales_)), residual_size() / 100);
  }

  void move_to(Point point) {
    here_ = std::move(point);
    for (std::size_t i = 0; i < scales_.size(); ++i) {
      scales_[i] = std::max(scales_[i], here_.column_lengths[i]);
      extents_[i] = std::max(extents_[i], std::abs(here_.x[i]));
    }
  }

  double residual_size() const { return std::sqrt(2 * here_.cost); }
  // Of the terms that the residuals are differences of.
  double term_size() const {
    return length_of(weighted(here_.x, here_.column_lengths)) + residual_size();
  }
  double noise_in_cost() const { return 4 * epsilon_ * residual_size() * term_size(); }

  // The length of a move whose second-order effect is well clear of rounding.
  double short_way() const {
    return 4 * std::sqrt(std::sqrt(epsilon_)) *
           (length_of(weighted(here_.x, scales_)) + residual_size());
  }

  // Its cost is NaN out of the residuals' domain.
  Point trial_after(const Doubles& move) {
    Doubles x = here_.x;
    for (std::size_t i = 0; i < x.size(); ++i) {
      // A move to a bound must not be left short of it by rounding.
      const double bound = move[i] < 0 ? bounds_.lower[i] : bounds_.upper[i];
      x[i] =
          move[i] == bound - x[i] ? bound : bounds_.clipped(i, rounded_to(dtype_, x[i] + move[i]));
    }
    try {
      if (all_finite(x)) return evaluate(std::move(x));
    } catch (const ValueError&) {  // NOLINT(bugprone-empty-catch)
    }
    return {};
  }

  // A long step may lower the cost and yet land where an unknown has lost its effect, from which
  // there is no way back. But the minimum may lie there, so only so many are refused.
  bool refuses_plateau(const Point& trial) {
    if (refusals_left_ == 0 || trial.cost <= epsilon_ * here_.cost) return false;
    if (count_on_bounds(trial.x) > count_on_bounds(here_.x)) return false;
    for (std::size_t i = 0; i < scales_.size(); ++i) {
      if (trial.column_lengths[i] < epsilon_ * here_.column_lengths[i]) {
        --refusals_left_;
        return true;
      }
    }
    return false;
  }

  bool accept(Point trial) {
    try {
      linearize(trial);
    } catch (const ValueError&) {
      return false;
    }
    if (!all_finite(trial.column_lengths) || refuses_plateau(trial)) return false;
    move_to(std::move(trial));
    ++iterations_;
    return true;
  }

  // The better of a trial and one that is corrected for how far its residuals were off the model.
  Point bent(const BoundedSteps& steps, const BoundedSteps::Step& step, Point trial) {
    if (step.is_clipped || !std::isfinite(trial.cost)) return trial;
    Doubles error = trial.residuals;
    add_multiple(error, -1, here_.residuals);
    error = weighted(std::move(error), here_.row_weights);
    add_multiple(error, -1, here_.jacobian->times(step.move));
    Doubles move = steps.correction(step, error);
    if (!(steps.length(move) < steps.length(step.move) / 4)) return trial;
    add_multiple(move, 1, step.move);
    Point corrected = trial_after(move);
    return std::move(corrected.cost < trial.cost ? corrected : trial);
  }

  // Shrinks the region until a step lowers the cost. False if none does.
  bool take_step(const BoundedSteps& steps) {
    const double noise = noise_in_cost(), least_radius = epsilon_ * radius_;
    while (radius_ > least_radius) {
      const BoundedSteps::Step step = steps.within(radius_, damping_);
      const double promise = steps.gain(step.move), length = steps.length(step.move);
      damping_ = step.damping;
      if (promise > 0) {
        Point trial = trial_after(step.move);
        if (here_.cost - trial.cost < 0.75 * promise) trial = bent(steps, step, std::move(trial));
        const double kept = (here_.cost - trial.cost) / promise;
        // A step too small for the cost to judge is taken on trust, if it reaches a bound.
        const bool lands = step.is_clipped && promise <= noise && trial.cost <= here_.cost &&
                           count_on_bounds(trial.x) > count_on_bounds(here_.x);
        caution_ = std::clamp(caution_ * (kept > 1.1 ? 0.25 : kept > 0.25 ? 1 : 4), 1e-4, 1.0);
        if ((kept > 1e-4 || lands) && accept(std::move(trial))) {
          if (kept > 0.75) radius_ = std::max(radius_, 2 * length);
          if (kept < 0.25 && !lands) radius_ = length / 2;
          return true;
        }
      }
      if (!step.is_clipped && !(promise > least_telling_share * noise)) return false;
      radius_ = (step.is_clipped ? radius_ : length) / 4;
    }
    return false;
  }

  bool is_on_bound(const Doubles& x, std::size_t i) const {
    return x[i] == bounds_.lower[i] || x[i] == bounds_.upper[i];
  }

  std::size_t count_on_bounds(const Doubles& x) const {
    std::size_t count = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (is_on_bound(x, i)) ++count;
    }
    return count;
  }

  // An unknown on its way to 0 is measured against what it has been.
  bool is_lost_in_rounding(const Doubles& move) const {
    for (std::size_t i = 0; i < move.size(); ++i) {
      const double size = std::max(std::abs(here_.x[i]), std::sqrt(epsilon_) * extents_[i]);
      if (!(std::abs(move[i]) <= epsilon_ * size)) return false;
    }
    return true;
  }

  // Steps until there is nothing left to gain in the present scales. False if the iterations run
  // out.
  bool settle() {
    double last_gain = HUGE_VAL;
    for (;;) {
      const BoundedSteps steps(*here_.jacobian, here_.weighted, here_.x, bounds_, scales_);
      const double gain = steps.gain(steps.full_step()), noise = noise_in_cost();
      if (gain <= epsilon_ * std::sqrt(epsilon_) * here_.cost ||
          is_lost_in_rounding(steps.full_step())) {
        return true;
      }
      if (iterations_ == max_iterations_) return gain <= noise;
      if (gain > least_telling_share * noise && take_step(steps)) continue;
      if (gain > noise || !here_.jacobian->polishes()) return true;
      // The cost drowns in rounding long before the gradient does, so steps go on while they
      // shrink.
      if (gain > 0.8 * std::exchange(last_gain, gain)) return true;
      Point trial = trial_after(steps.within(HUGE_VAL, 0).move);
      if (!(trial.cost <= here_.cost + noise) || !accept(std::move(trial))) return true;
    }
  }

  // Whether the residuals have gone flat in an unknown, as a decay does whose rate has run off. One
  // on a bound may rightly leave another without effect.
  bool is_on_plateau() const {
    if (here_.cost == 0 || count_on_bounds(here_.x) > 0) return false;
    for (std::size_t i = 0; i < scales_.size(); ++i) {
      if (here_.column_lengths[i] == 0 && scales_[i] > 0) return true;
    }
    return !scales_.empty() && largest_of(scales_) == 0;
  }

  // That no step helps is not enough. The model must agree, in scales that hide no unknown.
  bool is_minimum() {
    if (is_on_plateau()) return false;
    const BoundedSteps steps(*here_.jacobian, here_.weighted, here_.x, bounds_,
                             here_.column_lengths);
    const Doubles& step = steps.full_step();
    const double distance = steps.length(step), blur = std::sqrt(epsilon_);
    if (distance <= std::cbrt(epsilon_) * term_size() || is_lost_in_rounding(step)) return true;
    if (steps.gain(step) <= blur * here_.cost && distance <= std::sqrt(blur) * term_size())
      return true;

    // Where the Jacobian loses rank at the minimum, as that of x^2 + 1 does, the model is no guide.
    // The gradient must have vanished, and the cost must rise a short way along the step.
    const BoundedSteps scaled(*here_.jacobian, here_.weighted, here_.x, bounds_, scales_);
    if (largest_of(scaled.gradient()) > std::cbrt(epsilon_) * residual_size()) return false;
    Doubles probe(step.size());
    add_multiple(probe, short_way() / scaled.length(step), step);
    return trial_after(probe).cost > here_.cost;
  }

  // The model cannot tell a saddle, as a * b has at 0, from a minimum. So a few short moves are
  // tried in the directions that it does not see.
  bool leaves_saddle() {
    constexpr int most_probes = 8;
    const BoundedSteps steps(*here_.jacobian, here_.weighted, here_.x, bounds_, scales_);
    const double way = short_way();
    Doubles reach(scales_.size());
    for (std::size_t i = 0; i < reach.size(); ++i) {
      if (is_on_bound(here_.x, i)) continue;
      reach[i] = scales_[i] > 0 ? way / scales_[i]
                                : std::sqrt(std::sqrt(epsilon_)) * std::max(extents_[i], 1.0);
    }
    std::minstd_rand signs;
    for (int probe = 0; probe < most_probes; ++probe) {
      Doubles move = reach;
      for (double& element : move) element *= signs() > std::minstd_rand::max() / 2 ? 1 : -1;
      move = steps.unseen_part(std::move(move));
      const auto is_slight = [](double left, double whole) {
        return std::abs(left) <= whole / 16 || whole == 0;
      };
      if (std::equal(move.begin(), move.end(), reach.begin(), is_slight)) continue;
      Point trial = trial_after(move);
      if (trial.cost < here_.cost - noise_in_cost() && accept(std::move(trial))) return true;
    }
    return false;
  }

  Stop descend() {
    // Scales from long ago can hide a way down, so it tries afresh for as long as that helps.
    for (double before = HUGE_VAL;; before = here_.cost) {
      if (!settle()) return Stop::max_iterations;
      if (iterations_ == max_iterations_ || !leaves_saddle()) {
        if (is_minimum()) return Stop::precision_limit;
        if (is_on_plateau() || !(here_.cost < before - noise_in_cost())) return Stop::no_descent;
      }
      open_region();
    }
  }

  Subject& residuals_;
  const Linearizer& linearize_;
  RobustLoss loss_;
  int max_iterations_;
  DType dtype_;
  double epsilon_;
  Bounds bounds_;
  Doubles scales_;
  Doubles extents_;  // the largest that each unknown has been
  Point here_;
  double radius_ = 0, damping_ = 0, caution_ = 1;
  int iterations_ = 0, evaluations_ = 0, refusals_left_ = 10;
};

}  // namespace

optim::Minimum fit_in_trust_region(Subject& residuals, const Linearizer& linearize,
                                   const Start& start, const RobustLoss& loss, int max_iterations) {
  return TrustRegion(residuals, linearize, start, loss, max_iterations).run(doubles_of(start.x));
}

}  // namespace xtape::detail
