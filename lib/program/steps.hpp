// The steps of a program that are no ops of the library's.
#pragma once

#include <memory>
#include <vector>

#include "dispatch/registered.hpp"
#include "dispatch/tracer.hpp"
#include "program/program.hpp"

namespace xtape::detail {

/// The OpDef of a step whose struct has a `name` and a `run(Inputs, Span<Tensor>)`, and that
/// `complete` may add to. It is impure unless that says otherwise.
template <class State>
const OpDef& step_def(void (*complete)(OpDef& def) = nullptr) {
  static const OpDef& def = [&]() -> OpDef& {
    static OpDef made = engine_op<State>(State::name, Calculus::general);
    made.run = [](const void* state, Inputs inputs, Span<Tensor> outputs, Tensor* /*spent*/) {
      static_cast<const State*>(state)->run(inputs, outputs);
      return true;
    };
    if (complete != nullptr) complete(made);
    return made;
  }();
  return def;
}

/// Throws `Diverged` unless its input has the very bits that the function saw. It has no output.
struct Guard {
  static constexpr auto name = "Guard";
  static const OpDef& def() { return step_def<Guard>(); }
  Tensor expected;  // contiguous

  /// "a bool read on the host is true".
  std::string describe() const;
  /// What it throws.
  Diverged failure() const;
  void run(Inputs inputs, Span<Tensor> outputs) const;
};

std::vector<const Guard*> guards_of(const Program& program);

/// Whether the program holds only for the very bits of some float.
bool guards_a_float(const Program& program);

/// Calls a user's op or rule. Its inputs and outputs are those of the code that are defined.
struct UsersCall {
  static constexpr auto name = "UsersCall";
  static const OpDef& def() { return step_def<UsersCall>(); }
  UsersCode code;
  std::vector<bool> has_input, has_output;

  void run(Inputs inputs, Span<Tensor> outputs) const;
};

/// Gives an op's results a user's rule. Its inputs are the op's and then those results, which
/// hidden steps have computed. Its outputs are the results again, as its `expand` says.
struct WithRule {
  static constexpr auto name = "WithRule";
  static const OpDef& def();
  const OpDef* op;
  std::shared_ptr<void> state;
  SharedRule rule;  // null if the op has none
  std::size_t input_count;

  void run(Inputs inputs, Span<Tensor> outputs) const;
};

/// What a message calls a step: the function that a user called for it.
const char* name_of(const Step& step);

}  // namespace xtape::detail
