/// \file
/// Differential equations and integrals. Each result is differentiable to any order, in both modes,
/// in its arguments and in whatever its functions capture.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "xtape/sparse.hpp"
#include "xtape/tensor.hpp"
#include "xtape/variable.hpp"

namespace xtape::integrate {

/// The right-hand side of `dy/dt = f(t, y)`. `t` is a scalar; the result has the shape of `y`.
using RightHandSide = std::function<Tensor(const Tensor& t, const Tensor& y)>;

/// How `odeint` steps.
enum class Method {
  dormand_prince,  ///< Explicit, of order 5, with steps that adapt to the tolerances.
  rk4,             ///< Explicit, of order 4, with equal steps from each time to the next.
  stiff,           ///< Radau IIA: implicit, L-stable, of order 5, with steps that adapt.
  automatic        ///< `dormand_prince`, and `stiff` wherever that is the cheaper.
};

/// How `odeint` integrates.
struct OdeOptions {
  Method method = Method::automatic;  ///< How it steps.
  std::optional<double> rtol = none;  ///< Relative error of a step: 1e-8, or 1e-5 in float32.
  std::optional<double> atol = none;  ///< Absolute error of a step: 1e-10, or 1e-7 in float32.
  /// No step is longer, or goes past the next time. It is a tenth of the span, but for `rk4`.
  std::optional<double> max_step = none;
  std::int64_t max_steps = 100000;  ///< The most steps from one time to the next.
  /// The times at which `f` is discontinuous, in any order. No step crosses one.
  Tensor jumps = {};
  /// A constant `M` in `M dy/dt = f(t, y)`, which is `[n, n]` for the `n` elements of `y`. If it is
  /// singular, the equations must be of index 1, and `start` must meet the algebraic ones.
  Tensor mass = {};
  /// Whether stiff steps use `sparse::jacobian` and sparse factors, as suits a large state whose
  /// elements each depend on few others.
  bool sparse = false;
  /// In place of `mass`, and it implies `sparse`. Its rows of zeros are the algebraic equations,
  /// and its other rows must be independent. A derivative in its values is a GradientError.
  std::optional<xtape::sparse::Matrix> sparse_mass = none;
};

/// Solves `dy/dt = f(t, y)` from `y(times[0]) = start`, and stacks `y` at each of `times`, which is
/// 1-D and ascends or descends. `start` is float32 or float64, of any shape.
///
/// If the step limit is reached, or the solution stops being finite, it throws a ValueError that
/// says at what time.
XTAPE_API Tensor odeint(const RightHandSide& f, const Tensor& start, const Tensor& times,
                        const OdeOptions& options = {});

/// Where `odeint_until` stopped.
struct Event {
  Tensor t;    ///< The time, a scalar of the state's dtype.
  Tensor y;    ///< The state then.
  bool found;  ///< Whether the event came before the last time.
};

/// Integrates from `times[0]` until the scalar `event(t, y)` changes sign, or else to `times[1]`.
/// A zero at the start does not count, so a solve can go on from where another stopped.
XTAPE_API Event odeint_until(const RightHandSide& f, const Tensor& start, const Tensor& times,
                             const RightHandSide& event, const OdeOptions& options = {});

/// How `quad` integrates.
struct QuadOptions {
  /// The error, relative to about the integral of `|f|`: 1e-10, or 1e-5 in float32.
  std::optional<double> rtol = none;
  double atol = 0;                    ///< An error that is small enough whatever the integral.
  std::int64_t max_intervals = 2000;  ///< The most parts to cut the range into.
};

/// The integral of `f` from `low` to `high`, by adaptive Gauss-Kronrod quadrature. `f` maps a
/// vector of points to a value, or a row of values, for each. The bounds are scalars and may be
/// infinite; `f` is called at one only for the derivative in it. Whole numbers count as float64.
/// If the tolerance cannot be met, as where the integral diverges, it throws a ValueError.
XTAPE_API Tensor quad(const std::function<Tensor(const Tensor&)>& f, const Operand& low,
                      const Operand& high, const QuadOptions& options = {});

}  // namespace xtape::integrate
