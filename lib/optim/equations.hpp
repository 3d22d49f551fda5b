// What the two searches of `find_root` share.
#pragma once

#include "optim/search.hpp"

namespace xtape::detail {

struct RootSettings {
  bool is_separate;  // each element is an equation in one unknown; otherwise all are one system
  bool marks_unsolved;
  double tolerance;
  int max_iterations;
};

/// The Jacobian of `f` or, for separate equations, its diagonal.
ValueAndGrad linearize_equations(const Function& f, const Tensor& x, bool is_separate);

/// The user's equations as some systems of one size, and which of those have been given up.
class Equations {
 public:
  /// NaN where there is none.
  struct Evaluation {
    Doubles residual;
    Doubles slopes;  // each system's Jacobian, row by row
    Doubles step;    // Newton's, to subtract
  };

  Equations(Subject& f, const Tensor& guess, const RootSettings& settings);

  const RootSettings& settings() const { return settings_; }
  DType dtype() const { return dtype_; }
  std::size_t width() const { return width_; }
  std::size_t count() const { return solved_.size() / width_; }

  /// If `may_stray`, a ValueError from `f` means that `x` is out of its domain.
  Evaluation at(const Doubles& x, bool may_stray) const;

  /// Marks system `k` as unsolved, or throws a ValueError.
  void give_up(std::size_t k, const char* what, const std::string& why);

  /// `x`, and whether each element of it is solved.
  Tensors results(const Doubles& x) const;

 private:
  Subject& f_;
  RootSettings settings_;
  DType dtype_;
  std::size_t width_;
  Doubles solved_;  // 1 or 0 for each element
};

/// Damped Newton steps.
Doubles search_from_guess(Equations& equations, const Doubles& guess);

/// Newton steps and bisection, for separate equations.
Doubles search_in_bracket(Equations& equations, const Doubles& guess, const Bounds& bracket);

}  // namespace xtape::detail
