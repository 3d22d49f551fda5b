// What each elementwise op is in the scalar language.
#pragma once

#include <functional>
#include <unordered_map>

#include "compile/loops/number.hpp"
#include "compile/passes/formulas.hpp"

namespace xtape::detail::loops {

struct ElementRule {
  /// One element of the result, from one of each input.
  std::function<Number(const Number* x)> apply;
  int call_count = 0;        // of eager kernels
  bool is_guarded = false;   // as `mul_no_nan` is
  bool is_sum = false;       // or a difference
  bool is_quotient = false;  // a guarded one, as derivatives have
};

class ElementRules {
 public:
  /// Null if the step is not elementwise, or needs the eager op, as one that may throw does.
  const ElementRule* find(const Program& program, const Step& step);

 private:
  ElementRule from_formula(const Program& formula);

  Formulas formulas_;
  std::unordered_map<std::string, ElementRule> known_;
};

/// The natural logarithm of a float.
Number log(Number x);

}  // namespace xtape::detail::loops
