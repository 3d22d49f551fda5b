/// \file
/// Ordinary differential equations.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "xtape/tensor.hpp"

namespace xtape::integrate {

/// The right-hand side of `dy/dt = f(t, y)`. `t` is a scalar; the result has the shape of `y`.
using RightHandSide = std::function<Tensor(const Tensor& t, const Tensor& y)>;

/// How `odeint` steps.
enum class Method {
  dormand_prince,  ///< Order 5, with steps that adapt to the tolerances.
  rk4              ///< Order 4, with equal steps from each time to the next.
};

/// How `odeint` integrates.
struct OdeOptions {
  Method method = Method::dormand_prince;  ///< How it steps.
  std::optional<double> rtol = none;       ///< Relative error of a step: 1e-8, or 1e-5 in float32.
  std::optional<double> atol = none;       ///< Absolute error of a step: 1e-10, or 1e-7 in float32.
  std::optional<double> max_step = none;   ///< No step is longer, or goes past the next time.
  std::int64_t max_steps = 100000;         ///< The most steps from one time to the next.
};

/// Solves `dy/dt = f(t, y)` from `y(times[0]) = start`, and stacks `y` at each of `times`, which is
/// 1-D and ascends or descends. `start` is float32 or float64, of any shape.
///
/// Tapes record the steps, so the result is differentiable to any order in `start`, `times` and
/// whatever `f` captures. If the step limit is reached, or the solution stops being finite, it
/// throws a ValueError that says at what time.
XTAPE_API Tensor odeint(const RightHandSide& f, const Tensor& start, const Tensor& times,
                        const OdeOptions& options = {});

}  // namespace xtape::integrate
