#include "xtape/optim/find_root.hpp"

#include "core/check.hpp"
#include "dispatch/recorder.hpp"
#include "optim/equations.hpp"
#include "optim/implicit.hpp"
#include "transforms/modes.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"

namespace xtape::detail {
namespace {

constexpr auto function = "find_root";

// Solves with the equations' Jacobian. A singular system is a ValueError, and a zero slope gives an
// infinity.
class BySlopes final : public Division {
 public:
  explicit BySlopes(bool is_separate) : is_separate_(is_separate) {}

  Tensor divide(const SharedFunction& f, const Tensors& inputs, const Tensor& free, const Tensor& b,
                bool adjoint) const override {
    const Tensor slopes = slopes_of(of_first_input(*f, inputs), inputs[0], free);
    return solve(adjoint && !is_separate_ ? linalg::matrix_transpose(slopes) : slopes, free, b);
  }

  Function frozen(const Function& f, const Tensor& x, const Tensor& free) const override {
    return
        [slopes = slopes_of(f, x, free), free](const Tensor& b) { return solve(slopes, free, b); };
  }

 private:
  // A system is solved or unsolved as a whole.
  Tensor slopes_of(const Function& f, const Tensor& x, const Tensor& free) const {
    const Tensor slopes = linearize_equations(f, x, is_separate_).grad;
    return is_separate_ ? where(free, slopes, 1) : where(free, slopes, eye(x.size(), x.dtype()));
  }

  static Tensor solve(const Tensor& slopes, const Tensor& free, const Tensor& b) {
    const Tensor side = where(free, b, 0);
    // A zero gradient stays zero, even where the slope is.
    return slopes.rank() == 1 ? side / where(side == 0 && slopes == 0, 1, slopes)
                              : linalg::solve(slopes, side);
  }

  bool is_separate_;
};

void check_has_derivative(const Function& f, const Tensor& root, bool is_separate) {
  const Pause hidden;
  const Tensor slopes = linearize_equations(f, root, is_separate).grad;
  const bool singular = is_separate ? !all_finite(doubles_of(reciprocal(slopes)))
                                    : doubles_of(linalg::slogdet(slopes).sign)[0] == 0;
  if (singular) {
    fail<ValueError>(function, "the Jacobian is singular at the root, which has no derivative");
  }
}

RootSettings settings_of(const optim::RootOptions& options, const Tensor& guess) {
  const double tolerance = options.tolerance.value_or(guess.dtype() == float32 ? 1e-5 : 1e-10);
  if (options.max_iterations < 0 || !(tolerance >= 0)) {
    fail<ValueError>(function, "expected max_iterations >= 0 and tolerance >= 0, got ",
                     options.max_iterations, " and ", tolerance);
  }
  return {options.elementwise || guess.size() <= 1, options.mark_unsolved,
          std::max(tolerance, 4 * epsilon_of(guess.dtype())), options.max_iterations};
}

Tensor find_root(const Function& f, const Tensor& guess, const optim::RootOptions& options) {
  const Start start = flat_start(function, "the guess", guess, options.lower, options.upper);
  const RootSettings settings = settings_of(options, guess);
  const bool has_bracket = options.lower.defined() || options.upper.defined();
  if (has_bracket && !settings.is_separate) {
    fail<ValueError>(function,
                     "a bracket needs one unknown, or elementwise, but the guess has shape ",
                     guess.shape());
  }
  if (guess.size() == 0) return allocate_like(guess);

  const Function residual = [&](const Tensor& x) {
    const Tensor y = f(reshape(x, guess.shape()));
    check_defined(function, y);
    check_same_dtype(function, x, y, "x and f(x)");
    if (y.size() != x.size()) {
      fail<ShapeError>(function, "expected f to return as many elements as x of shape ",
                       guess.shape(), ", got shape ", y.shape());
    }
    return reshape(y, x.shape());
  };
  const auto search = [settings, has_bracket](Subject& subject, const Start& from) {
    Equations equations(subject, from.x, settings);
    const Doubles x = doubles_of(from.x);
    return equations.results(has_bracket ? search_in_bracket(equations, x, Bounds(function, from))
                                         : search_from_guess(equations, x));
  };
  const Tensors found = run_search({search, settings.is_separate}, residual, start);
  const Tensor& solved = found[1];
  if (is_recording() && !is_tracing() && !settings.marks_unsolved) {
    check_has_derivative(residual, found[0], settings.is_separate);
  }
  const Tensor root = with_implicit_derivatives(residual, found[0], solved,
                                                std::make_shared<BySlopes>(settings.is_separate));
  return reshape(settings.marks_unsolved ? where(solved, root, NAN) : root, guess.shape());
}

}  // namespace
}  // namespace xtape::detail

xtape::Tensor xtape::optim::find_root(const Function& f, const Tensor& guess,
                                      const RootOptions& options) {
  return detail::find_root(detail::callable(detail::function, f), guess, options);
}
