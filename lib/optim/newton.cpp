// Damped Newton steps. Each system keeps its own damping, though `f` evaluates them all at once.
//
// A short step is no proof of a root: |x - 1000| + 1 has them too. So a search ends only at a
// residual of 0, at a step that rounding swallows, or where the slopes beyond a step bear it out.
#include "core/check.hpp"
#include "optim/equations.hpp"
#include "optim/vectors.hpp"

namespace xtape::detail {
namespace {

class Newton {
 public:
  Newton(Equations& equations, const Doubles& guess)
      : equations_(equations),
        width_(equations.width()),
        tolerance_(equations.settings().tolerance),
        x_(guess),
        trial_(guess),
        systems_(equations.count()) {}

  Doubles solve() {
    here_ = at_trial_ = equations_.at(x_, false);
    for (std::size_t k = 0; k < systems_.size(); ++k) begin(k);
    while (choose_trials()) {
      at_trial_ = equations_.at(trial_, true);
      for (std::size_t k = 0; k < systems_.size(); ++k) {
        if (!systems_[k].done) judge_trial(k);
      }
    }
    return x_;
  }

 private:
  // The least share of a step whose gain would show, were the residual more than rounding error.
  static constexpr double least_telling_share = 0.125;

  enum class Trial : std::uint8_t {
    share,   // of the Newton step
    capped,  // a share that was cut for its length alone
    leap,    // several steps at once, towards a multiple root
    origin   // with the elements that have all but vanished set to 0
  };
  struct System {
    double scale = 1;  // of x, by the guess
    double share = 1;  // of the step, to try next
    double multiplicity = 0;
    int iterations = 0;
    Trial trial = Trial::share;
    bool has_tried_origin = false;
    bool is_in_noise = false;  // a trial from here failed, though the slopes said that it could not
    bool done = false;
  };

  std::size_t first(std::size_t k) const { return k * width_; }
  std::size_t last(std::size_t k) const { return (k + 1) * width_; }

  double norm(const Doubles& values, std::size_t k) const {
    if (width_ == 1) return std::abs(values[k]);
    double result = 0;
    for (std::size_t i = first(k); i < last(k); ++i) result = std::hypot(result, values[i]);
    return result;
  }

  // The multiple of `v` that is nearest to `element(i)`.
  template <class Element>
  double along(const Doubles& v, std::size_t k, const Element& element) const {
    const double length = norm(v, k);
    double sum = 0;
    for (std::size_t i = first(k); i < last(k); ++i) sum += v[i] / length * element(i);
    return sum / length;
  }

  // The slope along the step at the trial point, as a share of that at x.
  double slope_ratio(std::size_t k) const {
    return along(here_.residual, k, [&](std::size_t i) {
      const double* step = &here_.step[first(k)];
      return std::inner_product(step, step + width_, &at_trial_.slopes[i * width_], 0.0);
    });
  }

  double least_size(std::size_t k) const { return tolerance_ * systems_[k].scale; }

  bool step_is_within(std::size_t k, double share_of_x) const {
    for (std::size_t i = first(k); i < last(k); ++i) {
      const double most = std::max(share_of_x * std::abs(x_[i]), tolerance_ * least_size(k));
      if (!(std::abs(here_.step[i]) <= most)) return false;
    }
    return true;
  }

  void give_up(std::size_t k, const char* reason) {
    equations_.give_up(k, "did not converge",
                       text(reason, "; the residual is ", norm(here_.residual, k), " after ",
                            systems_[k].iterations, " iterations"));
    systems_[k].done = true;
  }

  void begin(std::size_t k) {
    if (norm(x_, k) > 0) systems_[k].scale = norm(x_, k);
    const double residual = norm(here_.residual, k);
    if (!std::isfinite(residual)) return give_up(k, "f is not finite at the guess");
    if (residual > 0 && !std::isfinite(norm(here_.step, k))) {
      return give_up(k, "the Jacobian is singular at the guess");
    }
    plan(k, 1);
  }

  bool choose_trials() {
    bool any = false;
    for (std::size_t k = 0; k < systems_.size(); ++k) {
      const System& system = systems_[k];
      any = any || !system.done;
      for (std::size_t i = first(k); i < last(k); ++i) {
        const bool vanishes = system.trial == Trial::origin && std::abs(x_[i]) < least_size(k);
        trial_[i] = system.done ? x_[i] : vanishes ? 0 : stepped(i, system.share);
      }
    }
    return any;
  }

  double stepped(std::size_t i, double share) const {
    return rounded_to(equations_.dtype(), x_[i] - share * here_.step[i]);
  }

  // Ends the search at a new x, or chooses its first trial from there.
  void plan(std::size_t k, double share) {
    System& system = systems_[k];
    system.done = norm(here_.residual, k) == 0;
    if (system.done) return;
    if (step_is_within(k, 2 * epsilon_of(equations_.dtype()))) {
      for (std::size_t i = first(k); i < last(k); ++i) x_[i] = stepped(i, 1);
      system.done = true;
      return;
    }
    if (system.iterations >= equations_.settings().max_iterations &&
        !step_is_within(k, tolerance_)) {
      return give_up(k, "the iterations ran out");
    }
    system.is_in_noise = false;
    system.trial = share > 1 ? Trial::leap : Trial::share;
    system.share = share;
    // A small slope must not throw x out to where f has none.
    const double longest = 4 * std::max(norm(x_, k), system.scale);
    if (share * norm(here_.step, k) > longest) {
      system.trial = Trial::capped;
      system.share = longest / norm(here_.step, k);
    } else if (!system.has_tried_origin && norm(here_.step, k) < least_size(k) && is_vanishing(k)) {
      system.trial = Trial::origin;
      system.has_tried_origin = true;
    }
  }

  // A root at 0 has no relative error to meet, and a multiple one is never reached.
  bool is_vanishing(std::size_t k) const {
    for (std::size_t i = first(k); i < last(k); ++i) {
      if (x_[i] != 0 && std::abs(x_[i]) < least_size(k)) return true;
    }
    return false;
  }

  void judge_trial(std::size_t k) {
    System& system = systems_[k];
    const double before = norm(here_.residual, k), residual = norm(at_trial_.residual, k);
    if (residual == 0) return move_to_trial(k);
    const double slope = slope_ratio(k);
    // Far from the root, f may be flat to the last digit and yet point the right way.
    const bool better = (system.trial == Trial::capped ? residual <= before : residual < before) &&
                        std::isfinite(norm(at_trial_.step, k));
    if (system.trial == Trial::origin) return retry(k, 1);
    if (system.trial == Trial::leap) {
      const double side =
          along(here_.residual, k, [&](std::size_t i) { return at_trial_.residual[i]; });
      return better && slope > 0 && side > 0 ? move_to_trial(k) : retry(k, 1);
    }
    if (!better) return shorten(k, slope);
    const bool is_borne_out =
        step_is_within(k, tolerance_) && std::abs(slope - 1) < 0.1 && residual < before / 4;
    if (!is_borne_out) return move_to_trial(k);
    std::copy_n(&trial_[first(k)], width_, &x_[first(k)]);
    system.done = true;
  }

  // Near a root of multiplicity m, each step is an m-th of the way. Where two steps agree on m, the
  // next goes most of the way, and so stays short of roots that only look like one from afar.
  void move_to_trial(std::size_t k) {
    System& system = systems_[k];
    const double multiplicity =
        along(here_.step, k, [&](std::size_t i) { return x_[i] - trial_[i]; }) /
        along(here_.step, k, [&](std::size_t i) { return here_.step[i] - at_trial_.step[i]; });
    const bool is_multiple =
        multiplicity > 1.5 && std::abs(system.multiplicity / multiplicity - 1) < 1e-3;
    system.multiplicity = multiplicity;
    ++system.iterations;
    for (std::size_t i = first(k); i < last(k); ++i) {
      x_[i] = trial_[i];
      here_.residual[i] = at_trial_.residual[i];
      here_.step[i] = at_trial_.step[i];
    }
    plan(k, is_multiple ? 0.9 * multiplicity : 1);
  }

  void retry(std::size_t k, double share) {
    systems_[k].trial = Trial::share;
    systems_[k].share = share;
  }

  void shorten(std::size_t k, double slope) {
    System& system = systems_[k];
    if (system.share >= least_telling_share && slope > 0.25 && slope < 4) {
      system.is_in_noise = true;
    }
    const double size = std::max(norm(x_, k), system.scale), step = norm(here_.step, k);
    // Where f is as good as linear over a whole step, only rounding can have spoilt it.
    system.done = system.share == 1 && step <= tolerance_ * size && std::abs(slope - 1) < 1e-3;
    if (system.done) return;
    retry(k, system.share / 2);
    const bool can_move = system.share * step > epsilon_of(equations_.dtype()) * size;
    if (system.share >= least_telling_share || can_move) return;
    if (!system.is_in_noise || step > std::sqrt(tolerance_) * size) {
      return give_up(k, "no step lowers the residual");
    }
    system.done = true;
  }

  Equations& equations_;
  std::size_t width_;
  double tolerance_;
  Doubles x_, trial_;
  Equations::Evaluation here_, at_trial_;
  std::vector<System> systems_;
};

}  // namespace

Doubles search_from_guess(Equations& equations, const Doubles& guess) {
  return Newton(equations, guess).solve();
}

}  // namespace xtape::detail
