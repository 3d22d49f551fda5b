#include "compile/routine.hpp"

#include <algorithm>

#include "autodiff/sweep.hpp"
#include "autodiff/tangent.hpp"
#include "compile/recorded_call.hpp"
#include "dispatch/algebra.hpp"
#include "dispatch/op.hpp"
#include "program/interpret.hpp"
#include "program/steps.hpp"

namespace xtape::detail {
namespace {

Tensors without_undefined(Tensors list) {
  const auto is_absent = [](const Tensor& x) { return !x.defined(); };
  list.erase(std::remove_if(list.begin(), list.end(), is_absent), list.end());
  return list;
}

// Users' rules may read Variables and draw, as a compiled function may. It is null if they do more.
std::shared_ptr<const RecordedCall> record_derivative(
    FunctionRef<Tensors(const Tensors&)> derivative, const Tensors& arguments) {
  const Isolated isolated;
  const auto flat = [&](const Tensors& inputs) { return FlatResult{derivative(inputs)}; };
  std::unique_ptr<RecordedCall> call = record_call(flat, Addresses(arguments), true).call;
  if (call == nullptr || !call->effects.empty() || call->not_differentiable != nullptr ||
      !guards_of(*call->program).empty()) {
    return nullptr;
  }
  call->routine = std::make_shared<const Routine>(call->program);
  return call;
}

}  // namespace

// Its inputs are the program's and then the tracked captures, and its outputs the defined ones.
// It saves nothing else, so each derivative runs the program's ops again, fused with its own.
struct Routine::AsOp : Unlisted {
  static constexpr auto name = "Compiled", function = "compile";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs;
  std::shared_ptr<const Routine> routine;
  std::vector<Slot> tracked;

  void fields(Fields& field) { field.identity(routine.get()); }

  Tensors forward(Inputs inputs) const {
    Tensors outputs(routine->program_->outputs.size());
    const Isolated isolated;
    routine->run_unobserved({inputs.begin(), inputs.size() - tracked.size()},
                            {outputs.data(), outputs.size()});
    return without_undefined(std::move(outputs));
  }

  // The outputs, from ops that recorders see. The guards have held already.
  Tensors replay(const Tensors& inputs) const {
    const std::size_t count = inputs.size() - tracked.size();
    Replaying how{{}, false};
    for (std::size_t i = 0; i < tracked.size(); ++i)
      how.substitutes.emplace_back(tracked[i], inputs[count + i]);
    return without_undefined(
        interpret(*routine->program_,
                  {inputs.begin(), inputs.begin() + static_cast<std::ptrdiff_t>(count)}, how));
  }

  static Tensors fresh_inputs(const Recorded& op, const Tensors& arguments) {
    Tensors inputs;
    for (int i = 0; i < op.input_count(); ++i) inputs.push_back(algebra::same(arguments[i]));
    return inputs;
  }

  void backward(Backward& step) const {
    std::vector<Slot> key = tracked;
    Tensors arguments;
    for (int i = 0; i < step.input_count(); ++i) {
      key.push_back(step.needs(i) ? no_slot : no_slot - 1);
      arguments.push_back(step.input(i));
    }
    for (int i = 0; i < step.output_count(); ++i) {
      key.push_back(step.grad(i).defined() ? no_slot : no_slot - 1);
      if (step.grad(i).defined()) arguments.push_back(step.grad(i));
    }
    const auto pull_back = [&](const Tensors& given) {
      const Tensors inputs = fresh_inputs(step, given);
      const MayRecord may_record;
      Tape tape;
      std::vector<Value*> sources(inputs.size());
      for (int i = 0; i < step.input_count(); ++i) {
        if (step.needs(i)) sources[i] = tape.watch(inputs[i]);
      }
      const Tensors outputs = replay(inputs);
      Tensors targets, gradients(inputs.size());
      for (int i = 0; i < step.output_count(); ++i) {
        if (step.grad(i).defined()) targets.push_back(outputs[i]);
      }
      const Tape::Use use(tape, function);
      Sweep(tape, sources).backward(targets, given.data() + inputs.size(), gradients.data(), true);
      return gradients;
    };
    Tensors gradients = routine->run_derivative(key, pull_back, arguments);
    for (int i = 0; i < step.input_count(); ++i) {
      if (gradients[i].defined()) step.give(i, std::move(gradients[i]));
    }
  }

  Tensors tangent(const Recorded& op, const Tensor* tangents) const {
    std::vector<Slot> key = tracked;
    Tensors arguments;
    for (int i = 0; i < op.input_count(); ++i) arguments.push_back(op.input(i));
    for (int i = 0; i < op.input_count(); ++i) {
      key.push_back(tangents[i].defined() ? no_slot - 2 : no_slot - 3);
      if (tangents[i].defined()) arguments.push_back(tangents[i]);
    }
    const auto push_forward = [&](const Tensors& given) {
      const Tensors inputs = fresh_inputs(op, given);
      const MayRecord may_record;
      ForwardLevel level;
      const Tensor* next = given.data() + inputs.size();
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (tangents[i].defined()) level.seed(inputs[i], *next++);
      }
      Tensors results = replay(inputs);
      for (Tensor& result : results) result = level.tangent_of(result);
      return results;
    };
    return routine->run_derivative(key, push_forward, arguments);
  }
};

Routine::Routine(std::shared_ptr<const Program> program) : program_(std::move(program)) {
  for (Slot slot = 0; slot < program_->slots.size(); ++slot) {
    const Tensor& constant = program_->slots[slot].constant;
    if (constant.defined() && is_differentiable(constant.dtype()) && !is_unique(constant)) {
      captures_.push_back(slot);
    }
  }
  if (!guards_a_float(*program_)) {
    const Isolated isolated;
    optimized_.emplace(program_);
  }
}

void Routine::run_observed(Inputs inputs, Span<Tensor> outputs) const {
  if (is_tracing()) return run_op_by_op(*program_, inputs, outputs);
  AsOp op{{}, shared_from_this(), {}};
  std::vector<const Tensor*> operands(inputs.begin(), inputs.end());
  for (const Slot slot : captures_) {
    const Tensor& constant = program_->slots[slot].constant;
    if (!is_tracked_by_any(constant)) continue;
    op.tracked.push_back(slot);
    operands.push_back(&constant);
  }
  if (operands.empty()) {
    const Isolated isolated;
    return run_unobserved(inputs, outputs);
  }
  Tensors results = detail::run(op, Inputs(operands));
  auto next = results.begin();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (program_->outputs[i] != no_slot) outputs[i] = std::move(*next++);
  }
}

Tensors Routine::run_derivative(const std::vector<Slot>& key,
                                FunctionRef<Tensors(const Tensors&)> derivative,
                                const Tensors& arguments) const {
  std::unique_lock lock(mutex_);
  const auto found = derivatives_.find(key);
  const bool is_known = found != derivatives_.end();
  std::shared_ptr<const RecordedCall> call = is_known ? found->second : nullptr;
  lock.unlock();
  if (!is_known) {
    call = record_derivative(derivative, arguments);
    lock.lock();
    derivatives_.emplace(key, call);
    lock.unlock();
  }
  if (call == nullptr || call->broken_assumption() != nullptr) return derivative(arguments);
  try {
    Tensors outputs;
    call->compute(Addresses(arguments), outputs);
    return outputs;
  } catch (const Diverged&) {  // a user's rule gave gradients to other inputs this time
    return derivative(arguments);
  }
}

}  // namespace xtape::detail
