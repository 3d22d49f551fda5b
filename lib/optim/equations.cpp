#include "optim/equations.hpp"

#include "core/check.hpp"
#include "optim/vectors.hpp"
#include "xtape/linalg.hpp"

namespace xtape::detail {

ValueAndGrad linearize_equations(const Function& f, const Tensor& x, bool is_separate) {
  Tensor value;
  const Function traced = [&](const Tensor& at) { return value = f(at); };
  Tensor slopes = is_separate ? grad(traced)(x) : jacobian(traced, x);
  return {value, std::move(slopes)};
}

Equations::Equations(Subject& f, const Tensor& guess, const RootSettings& settings)
    : f_(f),
      settings_(settings),
      dtype_(guess.dtype()),
      width_(settings.is_separate ? 1 : guess.size()),
      solved_(guess.size(), 1) {}

Equations::Evaluation Equations::at(const Doubles& x, bool may_stray) const {
  const auto recipe = [&](const Function& f, const Tensor& point) {
    const ValueAndGrad linear = linearize_equations(f, point, settings_.is_separate);
    return Tensors{linear.value, linear.grad};
  };
  Evaluation result{Doubles(x.size(), NAN), Doubles(x.size() * width_, NAN),
                    Doubles(x.size(), NAN)};
  try {
    const Tensors linear = f_.evaluate("residual and slopes", recipe, vector_of(x, dtype_));
    may_stray = true;  // a singular system has no step
    result.residual = doubles_of(linear[0]);
    result.slopes = doubles_of(linear[1]);
    if (settings_.is_separate) {
      // An infinite slope would give a step of 0, as if this were the root.
      for (std::size_t i = 0; i < x.size(); ++i) {
        if (std::isfinite(result.slopes[i])) result.step[i] = result.residual[i] / result.slopes[i];
      }
    } else {
      result.step = doubles_of(linalg::solve(linear[1], linear[0]));
    }
  } catch (const ValueError&) {
    if (!may_stray) throw;
  }
  return result;
}

void Equations::give_up(std::size_t k, const char* what, const std::string& why) {
  if (!settings_.marks_unsolved) {
    fail<ValueError>("find_root", what, count() > 1 ? text(" at element ", k) : std::string(), ": ",
                     why);
  }
  std::fill_n(&solved_[k * width_], width_, 0.0);
}

Tensors Equations::results(const Doubles& x) const {
  return {vector_of(x, dtype_), vector_of(solved_, boolean)};
}

}  // namespace xtape::detail
