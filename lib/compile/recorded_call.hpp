// One recording of a compiled function: a pure program, and the state that it reads and changes.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compile/routine.hpp"
#include "dispatch/state.hpp"
#include "xtape/signature.hpp"

namespace xtape::detail {

/// The program's inputs are the arguments, then one for each source. Its outputs are the results,
/// then the inputs of each effect. Effects are performed only once it has run to its end.
struct RecordedCall {
  /// A Variable's value as the call starts or, if there is none, the key of a draw.
  struct Source {
    std::optional<Variable> variable;
    std::uint64_t blocks;
  };
  struct Assumption {
    const char* what;
    std::function<bool()> holds;
  };

  std::shared_ptr<const Program> program;
  std::shared_ptr<const Routine> routine;  // made from `program` by whoever keeps this
  std::vector<Source> sources;
  std::vector<Assumption> assumptions;
  std::vector<Effect> effects;  // their inputs are undefined, and only counted
  std::size_t result_count = 0;
  decltype(FlatResult::rest) rest;
  bool draws = false, rehearses = false;
  /// Why a tape cannot take it as one op, or null.
  const char* not_differentiable = nullptr;

  /// The first assumption that does not hold now, or null.
  const Assumption* broken_assumption() const;

  /// Sets `outputs` to all the program's. If it throws, `Diverged` too, the generator is as it was.
  /// With `op_by_op` it rounds exactly as the function does. The list is made where it will stay,
  /// since moving one that was just written stalls the processor for a tenth of a warm call.
  void compute(Inputs arguments, Tensors& outputs, bool op_by_op = false) const;

  /// Performs the effects on the outputs in `result`, and leaves the results there.
  void commit(FlatResult& result) const {
    if (!effects.empty()) perform_effects(result.tensors);
    if (rest != nullptr) result.rest = rest;
  }

 private:
  void run(Inputs inputs, Tensors& outputs, bool op_by_op) const;
  void run_with_state(Inputs arguments, Tensors& outputs, bool op_by_op) const;
  void perform_effects(Tensors& outputs) const;
};

/// What came of running a function to record it.
struct RecordingOutcome {
  /// Null if there was an obstacle. If not, the run has left no trace: no effect was performed, and
  /// the generator has not moved.
  std::unique_ptr<RecordedCall> call;
  /// What the program gives at these arguments: all its outputs, or else only the results.
  FlatResult outputs;
  std::string obstacle;
};

/// Runs `f` under a tracer. After an obstacle the run goes on as a plain call would, unless it is
/// `only_to_record`, when its effects are dropped.
RecordingOutcome record_call(const FlatFunction& f, Inputs arguments, bool only_to_record);

}  // namespace xtape::detail
