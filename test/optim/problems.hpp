// What the tests of the searches share.
#pragma once

#include <cmath>

#include "support/testing.hpp"
#include "xtape/xtape.hpp"

namespace xtape::testing {

inline Tensor wide(const Literal& values) { return constant(values, float64); }

/// The same function, which no program can stand for, since it branches on its argument.
inline Function with_a_branch(Function f) {
  return [f = std::move(f)](const Tensor& x) { return reduce_any(is_nan(x)) ? x : f(x); };
}

/// Checks the first derivatives of a function of a scalar, in each mode.
inline void check_orders(const Function& f, double at, const std::vector<double>& expected) {
  Function reverse = f, forward = f;
  for (const double derivative : expected) {
    reverse = grad(reverse);
    forward = [forward](const Tensor& x) { return jvp(forward, x, ones_like(x)).tangent; };
    CHECK_VALUES(reverse(wide(at)), {derivative}, 1e-7);
    CHECK_VALUES(forward(wide(at)), {derivative}, 1e-7);
  }
}

}  // namespace xtape::testing
