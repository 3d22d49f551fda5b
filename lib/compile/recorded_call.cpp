#include "compile/recorded_call.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/check.hpp"
#include "core/scope.hpp"
#include "dispatch/algebra.hpp"
#include "dispatch/variable_slot.hpp"
#include "program/recording.hpp"
#include "program/steps.hpp"
#include "random/draw.hpp"

namespace xtape::detail {
namespace {

// Puts this thread's generator back as it was, unless told to keep it.
class GeneratorUndo {
 public:
  explicit GeneratorUndo(bool is_needed = true) {
    if (is_needed) saved_ = default_generator();
  }
  GeneratorUndo(const GeneratorUndo&) = delete;
  GeneratorUndo& operator=(const GeneratorUndo&) = delete;
  ~GeneratorUndo() {
    if (saved_) default_generator() = *saved_;
  }
  void keep() { saved_.reset(); }

 private:
  std::optional<random::Generator> saved_;
};

// The rehearsal of the call that is running on this thread.
class CurrentRehearsal {
 public:
  CurrentRehearsal() : outer_(std::exchange(innermost(), this)) {}
  CurrentRehearsal(const CurrentRehearsal&) = delete;
  CurrentRehearsal& operator=(const CurrentRehearsal&) = delete;
  ~CurrentRehearsal() { innermost() = outer_; }

  static Rehearsal& get() { return innermost()->rehearsal_; }

 private:
  static CurrentRehearsal*& innermost() { return PerThread<Innermost>::get().current; }
  struct Innermost {
    CurrentRehearsal* current = nullptr;
  };

  CurrentRehearsal* outer_;
  Rehearsal rehearsal_;
};

// Reads a Variable that earlier effects will change. They must wait for the end of the call, so it
// tries them on copies. Its inputs are theirs that are defined.
struct ReadAfterWrite {
  static constexpr auto name = "ReadVariableOp";
  struct Write {
    decltype(Effect::perform) perform;
    std::vector<bool> has_input;
  };
  Variable variable;
  std::vector<Write> writes;  // those since the last such step
  bool is_first;

  void run(Inputs inputs, Span<Tensor> outputs) const {
    Rehearsal& rehearsal = CurrentRehearsal::get();
    if (is_first) rehearsal.copies.clear();
    const Rehearsal::Scope scope(rehearsal);
    const Tensor* const* next = inputs.begin();
    for (const Write& write : writes) {
      Tensors given;
      for (const bool has : write.has_input) given.push_back(has ? **next++ : Tensor());
      write.perform(given);
    }
    outputs[0] = variable.value();
  }
};

class CallRecording final : public Recording {
 public:
  CallRecording(RecordedCall& call, bool only_to_record)
      : Recording(Scope::every_op), call_(call), only_to_record_(only_to_record) {}

  void assume(const char* what, const void* owner, const std::function<bool()>& holds) override {
    if (!assumed_.emplace(what, owner).second) return;
    if (!holds()) return give_up(what);
    call_.assumptions.push_back({what, holds});
  }

 private:
  void note_read(const Variable& variable, Tensor& value) override {
    const std::uint64_t id = VariableAccess::slot(variable).id;
    if (written_.count(id) != 0) {
      read_after_write(variable, value);
    } else if (is_stopped()) {
      return;
    } else if (const auto found = reads_.find(id); found != reads_.end()) {
      bind(value, found->second);
    } else {
      add_input(value);
      reads_.emplace(id, slot_of(value));
      call_.sources.push_back({variable, 0});
    }
    if (is_hidden()) value = algebra::same(value);  // a step that passes no gradient
  }

  void read_after_write(const Variable& variable, Tensor& value) {
    ReadAfterWrite step{variable, {}, !call_.rehearses};
    Tensors inputs;
    for (; rehearsed_ < call_.effects.size(); ++rehearsed_) {
      const Effect& effect = call_.effects[rehearsed_];
      if (effect.written.empty()) continue;
      step.writes.push_back({effect.perform, {}});
      for (const Tensor& input : effect.inputs) {
        step.writes.back().has_input.push_back(input.defined());
        if (input.defined()) inputs.push_back(input);
      }
    }
    step.run(Addresses(inputs), {&value, 1});
    call_.rehearses = true;
    call_.not_differentiable = "it reads a Variable after changing it";
    std::vector<Slot> slots;
    for (const Tensor& input : inputs) slots.push_back(slot_of(input));
    keep_code_open();
    add_step(step_def<ReadAfterWrite>(), &step, slots, {&value, 1}, false);
  }

  void note_draw(const Tensor& key, std::uint64_t blocks) override {
    if (is_stopped()) return;
    add_input(key);
    keep_code_open();
    call_.sources.push_back({std::nullopt, blocks});
    call_.draws = true;
  }

  bool defer(const Effect& effect) override {
    if (is_stopped() && !only_to_record_) return false;
    keep_code_open();
    call_.effects.push_back(effect);
    for (const Variable& variable : effect.written)
      written_.insert(VariableAccess::slot(variable).id);
    return true;
  }

  // From here on it is a plain call, so the effects so far are due.
  void give_up(const std::string& why) override {
    Recording::give_up(why);
    stop();
    if (only_to_record_) return;
    written_.clear();
    const Unobserved unobserved;
    for (const Effect& effect : std::exchange(call_.effects, {})) effect.perform(effect.inputs);
  }

  RecordedCall& call_;
  bool only_to_record_;
  std::set<std::pair<const char*, const void*>> assumed_;
  std::map<std::uint64_t, Slot> reads_;  // by the Variable's id
  std::set<std::uint64_t> written_;
  std::size_t rehearsed_ = 0;  // how many of the effects
};

}  // namespace

const RecordedCall::Assumption* RecordedCall::broken_assumption() const {
  for (const Assumption& assumption : assumptions) {
    if (!assumption.holds()) return &assumption;
  }
  return nullptr;
}

void RecordedCall::compute(Inputs arguments, Tensors& outputs, bool op_by_op) const {
  outputs = Tensors(program->outputs.size());
  if (!sources.empty() || rehearses) return run_with_state(arguments, outputs, op_by_op);
  run(arguments, outputs, op_by_op);
}

inline void RecordedCall::run(Inputs inputs, Tensors& outputs, bool op_by_op) const {
  const Span<Tensor> places(outputs.data(), outputs.size());
  op_by_op ? run_op_by_op(*program, inputs, places) : routine->run(inputs, places);
}

void RecordedCall::run_with_state(Inputs arguments, Tensors& outputs, bool op_by_op) const {
  GeneratorUndo undo(draws);
  std::optional<CurrentRehearsal> rehearsal;
  if (rehearses) rehearsal.emplace();
  constexpr std::size_t usual = 32;
  SmallArray<Tensor, usual> read(sources.size());
  SmallArray<const Tensor*, usual> inputs(arguments.size() + sources.size());
  const Tensor** next = std::copy(arguments.begin(), arguments.end(), inputs.data());
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const Source& source = sources[i];
    read[i] =
        source.variable ? source.variable->value() : draw_key(default_generator(), source.blocks);
    *next++ = &read[i];
  }
  run({inputs.data(), arguments.size() + sources.size()}, outputs, op_by_op);
  undo.keep();
}

void RecordedCall::perform_effects(Tensors& outputs) const {
  const Unobserved unobserved;
  auto next = std::make_move_iterator(outputs.begin() + static_cast<std::ptrdiff_t>(result_count));
  for (const Effect& effect : effects) {
    const auto first =
        std::exchange(next, next + static_cast<std::ptrdiff_t>(effect.inputs.size()));
    effect.perform(Tensors(first, next));
  }
  outputs.resize(result_count);
}

RecordingOutcome record_call(const FlatFunction& f, Inputs arguments, bool only_to_record) {
  // New identities, since one tensor may be two arguments, or be captured as well. Outer tapes go
  // on recording, in case this turns out to be a plain call.
  Tensors inputs;
  for (const Tensor* argument : arguments) inputs.push_back(algebra::same(*argument));
  auto call = std::make_unique<RecordedCall>();
  GeneratorUndo undo;
  const CurrentRehearsal rehearsal;
  const MayRecord may_record;  // a later call may be under a tape, though this one is under NoGrad
  CallRecording recording(*call, only_to_record);
  for (const Tensor& input : inputs) recording.add_input(input);
  recording.assume("an op or a gradient was registered", nullptr,
                   [version = registry_version()] { return registry_version() == version; });
  FlatResult outputs;
  try {
    outputs = f(inputs);
  } catch (...) {
    if (!recording.obstacle().empty() && !only_to_record) undo.keep();
    throw;
  }
  call->result_count = outputs.tensors.size();
  call->rest = outputs.rest;
  for (const Effect& effect : call->effects) {
    outputs.tensors.insert(outputs.tensors.end(), effect.inputs.begin(), effect.inputs.end());
  }
  const auto is_summary = [](const Effect& effect) { return effect.written.empty(); };
  if (std::any_of(call->effects.begin(), call->effects.end(), is_summary)) {
    recording.assume("the NameScope of its summaries changed", nullptr,
                     [prefix = scope_prefix()] { return scope_prefix() == prefix; });
  }
  call->program = recording.finish(outputs.tensors);
  if (!recording.obstacle().empty()) {
    if (!only_to_record) undo.keep();
    outputs.tensors.resize(call->result_count);
    return {nullptr, std::move(outputs), recording.obstacle()};
  }
  for (Effect& effect : call->effects)
    std::fill(effect.inputs.begin(), effect.inputs.end(), Tensor());
  if (recording.has_fleeting_rule()) {
    call->not_differentiable =
        "it makes a gradient function, which may refer to that call's tensors";
  }
  return {std::move(call), std::move(outputs), {}};
}

}  // namespace xtape::detail
