// How a solver that loops until it converges becomes one op, which `compile` records once whatever
// the values, `vmap` maps, and both modes differentiate to any order in what its function captures.
//
//   Tensor find_zero(const Function& f, const Tensor& guess) {
//     const Lifted lifted = lift([&](const Tensors& x) { return Tensors{f(x[0])}; }, {guess});
//     if (auto outputs = try_solver(std::make_shared<Zero>(lifted.function), lifted, {guess})) {
//       return (*outputs)[0];
//     }
//     return with_the_closure(f, guess);
//   }
//
// `Zero` is a Solver that holds the pure function and its options, and no tensor that may vary.
// Its `solve` loops on the host, through an `Evaluator` of the function and of those `derived` from
// it. Its `gradients` call the function in ops, at the solution.
//
// Where no program can stand for the function, the caller solves with the closure itself, which it
// must not keep, and gives derivatives by ops that it runs there and then.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "dispatch/batch.hpp"
#include "transforms/pure_function.hpp"

namespace xtape::detail {

/// It is held by a shared_ptr and never changes, since programs and threads share it.
class Solver : public std::enable_shared_from_this<Solver> {
 public:
  /// One call of `solve`.
  struct Solved {
    Tensors inputs, outputs;
  };

  Solver() = default;
  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;
  virtual ~Solver() = default;

  /// The outputs, all defined, whose shapes and dtypes follow from those of the inputs. It runs
  /// `Isolated`, so it may read values and start tapes. Checks of values belong here.
  virtual Tensors solve(const Tensors& inputs) const = 0;

  /// A gradient for each input, undefined if it is zero or not `needed`, from those of the outputs,
  /// where undefined is zero too. Like any rule it is written in ops, which may be solvers, and
  /// reads no value.
  virtual Tensors gradients(const Solved& at, const Tensors& grads,
                            const std::vector<bool>& needed) const = 0;

  /// Likewise a tangent for each output. By default it differentiates `gradients`.
  virtual Tensors tangents(const Solved& at, const Tensors& of_inputs) const;

  /// The outputs for many rows. By default they come from one op that solves row after row.
  virtual Tensors batch(Batch& rows) const;

  /// False if a program that does not use the outputs need not run it for the errors' sake.
  virtual bool refuses_values() const { return true; }
};

using SharedSolver = std::shared_ptr<const Solver>;

/// Runs the solver as one op.
Tensors run_solver(const SharedSolver& solver, const Tensors& inputs);

/// The same on `arguments` and then the captures. It gives nothing if the function is not pure, or
/// its shapes turn out to depend on values, and has then told any tracers to give up.
std::optional<Tensors> try_solver(const SharedSolver& solver, const Lifted& lifted,
                                  Tensors arguments);

}  // namespace xtape::detail
