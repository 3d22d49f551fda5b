// A user's function, cut loose from its closure, for a solver to keep. See solver_op.hpp.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "program/program.hpp"

namespace xtape::detail {

class Routine;
class PureFunction;

using ListFunction = FunctionRef<Tensors(const Tensors&)>;
using SharedFunction = std::shared_ptr<const PureFunction>;

/// A program of built-in ops, with no guard, effect or code of a user's. Threads may share one.
/// Running it throws `Diverged` if an op's shape comes from values, and is not as recorded.
class PureFunction {
 public:
  /// `is_kept` says that it will serve many solves, as one that a tracer holds does.
  PureFunction(std::shared_ptr<const Program> program, bool is_kept);

  /// Its results, from ops that tapes and tracers see. This is the one to use in rules.
  Tensors operator()(Tensors inputs) const;

  /// `f` as a pure function, such as this one's Jacobian. `f` is written in ops, and uses no tensor
  /// but its inputs. It runs, on `samples` and unseen, only the first time that `key` is asked for.
  SharedFunction derived(const std::string& key, ListFunction f, const Tensors& samples) const;

  const Program& program() const { return *program_; }

 private:
  friend class Evaluator;

  const Routine& routine() const;

  std::shared_ptr<const Program> program_;
  bool is_kept_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Routine> routine_;
  mutable std::map<std::string, SharedFunction> derived_;
};

/// What came of `lift`.
struct Lifted {
  /// Its inputs are the arguments, and then the captures. Null if no program can stand for the
  /// function: it branches on its arguments, draws, assigns, or uses a user's op or rule.
  SharedFunction function;
  /// What the function uses that a tape, a tangent or a tracer follows. Whatever does not depend on
  /// the arguments has been computed already, so these may be Variables' values or results of ops.
  Tensors captures;
  /// What it gave at the samples, whose shapes and dtypes are the caller's to check.
  Tensors results;
};

/// Calls `f` once, on aliases of the samples, which must be a point at which the solver would call
/// it anyway. Whatever `f` throws passes through.
Lifted lift(ListFunction f, const Tensors& samples);

/// Runs a pure function again and again in one solve, while nothing records. It goes op by op until
/// that has cost what compiling does. It counts for itself, so no result depends on earlier solves.
class Evaluator {
 public:
  explicit Evaluator(SharedFunction function);

  /// The results are contiguous, or undefined where the function's are.
  void run(Inputs inputs, Span<Tensor> outputs);
  Tensors operator()(const Tensors& inputs);

 private:
  SharedFunction function_;
  const Routine* routine_ = nullptr;
  std::int64_t ops_left_;
};

}  // namespace xtape::detail
