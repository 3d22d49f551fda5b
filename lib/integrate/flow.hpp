// The solve of a differential equation with a pure right-hand side, as one op.
//
// Its tangent is the solve of a wider equation, which is such an op again. Its gradient comes from
// the tangents along each input where those are few, and otherwise from adjoint.hpp.
#pragma once

#include "integrate/integrator.hpp"
#include "transforms/modes.hpp"
#include "transforms/solver_op.hpp"

namespace xtape::detail::ode {

/// The inputs of a Flow are the start, the knots in float64, the masses as a System takes them (or
/// an empty tensor), and the captures. Those of its slope are the time, the rate, the state and the
/// captures. Each widening gives all but the masses and the captures one more leading axis.
namespace input {
inline constexpr std::size_t start = 0, knots = 1, masses = 2, captures = 3;
}

struct Equation {
  Settings settings;
  std::size_t time_count, width;
  SharedFunction first_slope;  // that of the first block
  SharedFunction slope;
  bool knots_move = false;  // they have tangents
};

/// An equation with its inputs.
struct Problem {
  Equation equation;
  Tensors inputs;
};

/// The problem with `count` tangents, one for each row of the seeds, which may be undefined.
Problem widened(const Problem& problem, const Tensors& seeds, std::int64_t count);

class PureSystem final : public System {
 public:
  PureSystem(const Equation& equation, const Tensors& inputs);

  const Legs& legs() const { return legs_; }

  void slope(const Leg& leg, double distance, const Doubles& y, Doubles& result) override;
  void jacobian(const Leg& leg, double distance, const Doubles& y, Doubles& result) override;
  sparse::Matrix sparse_jacobian(const Leg& leg, double distance, const Doubles& y) override;

  /// The time there and its rate, for each block.
  void read_clock(const Leg& leg, double distance, double* times, double* rates) const;

 private:
  /// A function whose first three inputs are written in place for each call.
  struct Call {
    Evaluator evaluator;
    Tensors inputs;
    Addresses addresses{inputs};
  };

  /// The inputs of the first block's slope there.
  Tensors first_inputs(const Leg& leg, double distance, const Doubles& y) const;
  void evaluate(Call& call, const Leg& leg, double distance, const Doubles& y, Doubles& result);

  const Equation& equation_;
  Doubles knots_;  // a row for each block
  std::size_t knot_count_;
  Legs legs_;
  Doubles times_, rates_;
  Call slope_;
  std::unique_ptr<Call> jacobian_;
  SparseJacobians sparse_jacobians_;
};

class Flow final : public Solver {
 public:
  /// With `is_derivative`, another op has solved for the state already.
  Flow(Equation equation, bool is_derivative)
      : equation_(std::move(equation)), is_derivative_(is_derivative) {}

  Tensors solve(const Tensors& inputs) const override;
  Tensors gradients(const Solved& at, const Tensors& grads,
                    const std::vector<bool>& needed) const override;
  Tensors tangents(const Solved& at, const Tensors& of_inputs) const override;
  bool refuses_values() const override { return !is_derivative_; }

 private:
  Equation equation_;
  bool is_derivative_;
};

/// The states of a problem that has been solved before, for a rule.
Tensor states_of(const Problem& problem);

/// The tangent of those. At least one of the inputs' is defined.
Tensor tangent_of(const Problem& problem, const Tensors& of_inputs);

}  // namespace xtape::detail::ode
