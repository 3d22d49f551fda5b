// A root within a bracket: Newton steps while they stay inside and shrink fast, and else bisection.
#include "core/check.hpp"
#include "optim/equations.hpp"
#include "optim/vectors.hpp"

namespace xtape::detail {
namespace {

struct Sample {
  double x, residual, step;
};

// One equation's search.
class Bracket {
 public:
  Bracket(Equations& equations, std::size_t index, const Sample& low, const Sample& high,
          double guess)
      : equations_(equations),
        index_(index),
        low_(low),
        high_(high),
        scale_(std::abs(guess) > 0 ? std::min(std::abs(guess), 1.0) : 1),
        x_(best().x) {
    for (const double end : {low.residual, high.residual}) {
      if (std::isfinite(end)) range_ = std::max(range_, std::abs(end));
    }
    if (low.residual == 0 || high.residual == 0) {
      finish_at(low.residual == 0 ? low.x : high.x);
    } else if (std::isnan(low.residual) || std::isnan(high.residual)) {
      give_up("f is NaN at an end of the bracket");
    } else if ((low.residual < 0) == (high.residual < 0)) {
      give_up("no sign change in the bracket");
    } else if (is_inside(guess)) {
      x_ = guess;
    } else {
      choose_trial();
    }
  }

  bool is_done() const { return is_done_; }
  /// The next point to try or, once it is done, the root.
  double x() const { return x_; }

  void narrow_to(const Sample& trial) {
    if (trial.residual == 0) return finish_at(trial.x);
    if (std::isnan(trial.residual)) return give_up("f is NaN inside the bracket");
    ((trial.residual < 0) == (low_.residual < 0) ? low_ : high_) = trial;
    choose_trial();
  }

 private:
  const Sample& best() const {
    return std::abs(low_.residual) < std::abs(high_.residual) ? low_ : high_;
  }
  bool is_inside(double x) const { return low_.x < x && x < high_.x; }
  double rounded(double x) const { return rounded_to(equations_.dtype(), x); }

  // A bracket of many orders of magnitude is halved in those.
  double middle() const {
    const double inner = std::max(std::min(std::abs(low_.x), std::abs(high_.x)), scale_);
    const double mean = low_.x / 2 + high_.x / 2;
    if (std::abs(mean) < 8 * inner) return mean;
    return std::copysign(std::sqrt(std::abs(mean)) * std::sqrt(inner), mean);
  }

  void choose_trial() {
    const RootSettings& settings = equations_.settings();
    const Sample& from = best();
    const double precision =
        settings.tolerance * std::max(std::abs(from.x), settings.tolerance * scale_);
    const double halfway = rounded(middle());
    if (high_.x - low_.x <= precision || !is_inside(halfway)) return conclude();
    // The last step goes past the root, to close the bracket from the other side.
    const double move = std::max(std::abs(from.step), precision / 2);
    x_ = rounded(from.x - std::copysign(move, from.step));
    if (is_inside(x_) && move < last_move_ / 2 && newton_steps_ < settings.max_iterations) {
      last_move_ = move;
      ++newton_steps_;
    } else {
      x_ = halfway;
      last_move_ = high_.x - low_.x;
    }
  }

  // The sign changes at a pole or a jump too, but there Newton's step leads away or far beyond.
  void conclude() {
    const Sample& from = best();
    const double inward = &from == &low_ ? -from.step : from.step;
    const double negligible = range_ * std::max(10 * equations_.settings().tolerance,
                                                1000 * epsilon_of(equations_.dtype()));
    if (inward >= 0 && inward <= 4 * (high_.x - low_.x)) {
      finish_at(std::clamp(rounded(from.x - from.step), low_.x, high_.x));
    } else if (std::abs(from.residual) <= negligible) {
      finish_at(from.x);
    } else {
      give_up("f changes sign without passing through 0");
    }
  }

  void finish_at(double x) {
    x_ = x;
    is_done_ = true;
  }

  void give_up(const char* what) {
    equations_.give_up(
        index_, what,
        text("f(", low_.x, ") = ", low_.residual, " and f(", high_.x, ") = ", high_.residual));
    finish_at(best().x);
  }

  Equations& equations_;
  std::size_t index_;
  Sample low_, high_;
  double scale_;      // of x, by the guess
  double range_ = 0;  // of f, by the first ends
  double x_;
  double last_move_ = HUGE_VAL;
  int newton_steps_ = 0;
  bool is_done_ = false;
};

}  // namespace

Doubles search_in_bracket(Equations& equations, const Doubles& guess, const Bounds& bracket) {
  if (!all_finite(bracket.lower) || !all_finite(bracket.upper)) {
    fail<ValueError>("find_root", "expected both lower and upper, and finite, for a bracket");
  }
  const auto sample = [](const Doubles& x, const Equations::Evaluation& at, std::size_t i) {
    return Sample{x[i], at.residual[i], at.step[i]};
  };
  const Equations::Evaluation at_lower = equations.at(bracket.lower, false);
  const Equations::Evaluation at_upper = equations.at(bracket.upper, false);
  std::vector<Bracket> searches;
  searches.reserve(guess.size());
  for (std::size_t i = 0; i < guess.size(); ++i) {
    searches.emplace_back(equations, i, sample(bracket.lower, at_lower, i),
                          sample(bracket.upper, at_upper, i), guess[i]);
  }
  Doubles x(guess.size());
  for (;;) {
    std::transform(searches.begin(), searches.end(), x.begin(), std::mem_fn(&Bracket::x));
    if (std::all_of(searches.begin(), searches.end(), std::mem_fn(&Bracket::is_done))) return x;
    const Equations::Evaluation at_x = equations.at(x, false);
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (!searches[i].is_done()) searches[i].narrow_to(sample(x, at_x, i));
    }
  }
}

}  // namespace xtape::detail
