#include "xtape/optim/find_root.hpp"

#include <algorithm>
#include <cmath>

#include "core/check.hpp"
#include "core/doubles.hpp"
#include "dispatch/recorder.hpp"
#include "transforms/modes.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"

namespace xtape::detail {
namespace {

constexpr auto function = "find_root";

// The user's equations, on flat vectors: one system, or an equation for each element.
class Equations {
 public:
  Equations(const Function& f, const Tensor& guess, bool elementwise)
      : f_(f), guess_(guess), separate_(elementwise || guess.size() == 1) {}

  std::size_t system_size() const { return separate_ ? 1 : guess_.size(); }

  Tensor tensor_at(const Doubles& x) const {
    return tensor_of(function, x, guess_.dtype(), {guess_.size()});
  }

  Tensor residual(const Tensor& x) const {
    const Tensor y = f_(reshape(x, guess_.shape()));
    check_defined(function, y);
    check_same_dtype(function, x, y, "x and f(x)");
    if (y.size() != x.size()) {
      fail<ShapeError>(function, "expected f to return as many elements as x of shape ",
                       guess_.shape(), ", got shape ", y.shape());
    }
    return reshape(y, x.shape());
  }

  // The residual, and its Jacobian or, for separate equations, that matrix's diagonal.
  ValueAndGrad linearize(const Tensor& x) const {
    Tensor value;
    const Function traced = [&](const Tensor& at) { return value = residual(at); };
    Tensor slopes = separate_ ? grad(traced)(x) : jacobian(traced, x);
    return {value, std::move(slopes)};
  }

  // A singular system is a ValueError; a zero slope gives an infinity.
  Tensor divide(const Tensor& residual, const Tensor& slopes) const {
    return separate_ ? residual / slopes : linalg::solve(slopes, residual);
  }

 private:
  const Function& f_;
  const Tensor& guess_;
  bool separate_;
};

// Damped Newton steps. Each system keeps its own damping, though `f` evaluates them all at once.
class Newton {
 public:
  Newton(const Equations& equations, const Tensor& guess, double tolerance, int max_iterations)
      : equations_(equations),
        width_(equations.system_size()),
        tolerance_(tolerance),
        max_iterations_(max_iterations),
        x_(doubles_of(guess)),
        step_(x_.size()),
        searches_(x_.size() / width_) {}

  Doubles solve() {
    Doubles trial = x_;
    for (bool first = true;; first = false) {
      const Evaluation at_trial = evaluate(trial, first);
      bool done = true;
      for (std::size_t k = 0; k < searches_.size(); ++k) {
        Search& search = searches_[k];
        if (search.done) continue;
        if (first) begin(k, at_trial);
        advance(k, trial, at_trial, first);
        for (std::size_t i = k * width_; i < (k + 1) * width_; ++i) {
          trial[i] = x_[i] - search.share * step_[i];
        }
        done = done && search.done;
      }
      if (done) return trial;
    }
  }

 private:
  struct Evaluation {
    Doubles residual, step;  // NaN where there is none
  };
  struct Search {
    double scale = 1;     // of x, by the guess
    double residual = 0;  // its norm at x
    double share = 1;     // of the Newton step, to try next
    bool capped = false;  // whether the step was cut for its length alone
    int iterations = 0;
    bool done = false;
  };

  double norm(const Doubles& values, std::size_t k) const {
    if (width_ == 1) return std::abs(values[k]);
    double result = 0;
    for (std::size_t i = k * width_; i < (k + 1) * width_; ++i) {
      result = std::hypot(result, values[i]);
    }
    return result;
  }

  // A ValueError from `f`, but for one at the guess, means that a step has left its domain.
  Evaluation evaluate(const Doubles& x, bool at_guess) const {
    Evaluation result{Doubles(x.size(), NAN), Doubles(x.size(), NAN)};
    try {
      const ValueAndGrad linear = equations_.linearize(equations_.tensor_at(x));
      at_guess = false;
      result.residual = doubles_of(linear.value);
      result.step = doubles_of(equations_.divide(linear.value, linear.grad));
    } catch (const ValueError&) {
      if (at_guess) throw;
    }
    for (std::size_t k = 0; k < searches_.size(); ++k) {
      if (norm(result.residual, k) == 0) std::fill_n(&result.step[k * width_], width_, 0.0);
    }
    return result;
  }

  [[noreturn]] void give_up(std::size_t k, const char* reason) const {
    const Search& search = searches_[k];
    fail<ValueError>(function, "did not converge",
                     searches_.size() > 1 ? text(" at element ", k) : std::string(), ": ", reason,
                     "; the residual is ", search.residual, " after ", search.iterations,
                     " iterations");
  }

  void begin(std::size_t k, const Evaluation& at_guess) {
    Search& search = searches_[k];
    if (norm(x_, k) > 0) search.scale = norm(x_, k);
    search.residual = norm(at_guess.residual, k);
    if (!std::isfinite(search.residual)) give_up(k, "f is not finite at the guess");
    if (!std::isfinite(norm(at_guess.step, k))) give_up(k, "the Jacobian is singular at the guess");
  }

  // Moves system k to the trial point if that is better, and chooses the share of its next step.
  void advance(std::size_t k, const Doubles& trial, const Evaluation& at_trial, bool first) {
    Search& search = searches_[k];
    const double residual = norm(at_trial.residual, k);
    // Far from the root, f may be flat to the last digit and yet point the right way.
    const bool better = search.capped ? residual <= search.residual : residual < search.residual;
    if (!first && !(better && std::isfinite(norm(at_trial.step, k)))) return shorten(k);

    search.iterations += first ? 0 : 1;
    search.residual = residual;
    search.done = true;
    for (std::size_t i = k * width_; i < (k + 1) * width_; ++i) {
      x_[i] = trial[i];
      step_[i] = at_trial.step[i];
      const double size = std::max(std::abs(x_[i]), tolerance_ * search.scale);
      search.done = search.done && std::abs(step_[i]) <= tolerance_ * size;
    }
    if (!search.done && search.iterations == max_iterations_) give_up(k, "the iterations ran out");
    // A small slope must not throw x out to where f has none.
    const double longest = 4 * std::max(norm(x_, k), search.scale);
    search.capped = norm(step_, k) > longest;
    search.share = search.capped ? longest / norm(step_, k) : 1;
  }

  void shorten(std::size_t k) {
    Search& search = searches_[k];
    const double size = std::max(norm(x_, k), search.scale);
    search.share /= 2;
    search.capped = false;
    if (search.share * norm(step_, k) > tolerance_ * size) return;
    // A short Newton step fails only where the residual is all rounding error.
    if (norm(step_, k) > std::sqrt(tolerance_) * size) give_up(k, "no step lowers the residual");
    search.share = 0;
    search.done = true;
  }

  const Equations& equations_;
  std::size_t width_;
  double tolerance_;
  int max_iterations_;
  Doubles x_, step_;
  std::vector<Search> searches_;
};

// Gives the root the derivatives of the implicit function. A Newton step with a constant Jacobian
// makes one more order right, and one of length zero leaves the value alone. A gradient rule could
// not do this: by the time that it ran, what `f` captures might be gone.
Tensor with_derivatives(const Equations& equations, Tensor root) {
  const int orders = recording_depth();
  if (orders == 0) return root;
  Tensor slopes;
  {
    const Pause hidden;
    slopes = equations.linearize(root).grad;
    const bool singular = slopes.rank() == 2 ? doubles_of(linalg::slogdet(slopes).sign)[0] == 0
                                             : !all_finite(doubles_of(reciprocal(slopes)));
    if (singular) {
      fail<ValueError>(function, "the Jacobian is singular at the root, which has no derivative");
    }
  }
  for (int order = 0; order < orders; ++order) {
    const Tensor residual = equations.residual(root);
    root -= equations.divide(residual - stop_gradient(residual), slopes);
  }
  return root;
}

}  // namespace
}  // namespace xtape::detail

xtape::Tensor xtape::optim::find_root(const Function& f, const Tensor& guess,
                                      const RootOptions& options) {
  using detail::function;
  detail::check_defined(function, guess);
  detail::check_dtype(function, guess.dtype(), detail::wide_floats, "the guess");
  const double tolerance = options.tolerance.value_or(guess.dtype() == float32 ? 1e-5 : 1e-10);
  if (options.max_iterations < 0 || !(tolerance >= 0)) {
    detail::fail<ValueError>(function, "expected max_iterations >= 0 and tolerance >= 0, got ",
                             options.max_iterations, " and ", tolerance);
  }
  const detail::Equations equations(detail::callable(function, f), guess, options.elementwise);
  if (guess.size() == 0) return detail::allocate_like(guess);
  Tensor root;
  {
    const detail::Pause hidden;
    const double reachable = std::max(tolerance, 4 * detail::epsilon_of(guess.dtype()));
    root = equations.tensor_at(
        detail::Newton(equations, guess, reachable, options.max_iterations).solve());
  }
  return reshape(detail::with_derivatives(equations, root), guess.shape());
}
