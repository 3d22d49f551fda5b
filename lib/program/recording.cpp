#include "program/recording.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "dispatch/fields.hpp"
#include "dispatch/stand_ins.hpp"
#include "program/steps.hpp"

namespace xtape::detail {

Recording::Recording(Scope scope) : scope_(scope) {
  constexpr std::size_t usual = 256;
  program_->slots.reserve(usual);
  program_->steps.reserve(usual);
  program_->operands.reserve(2 * usual);
  join();
}

void Recording::bind(const Tensor& x, Slot slot) {
  known_.set(node(x).id, {slot, Known::computed}, arena_);
}

void Recording::add_input(const Tensor& x) {
  program_->inputs.push_back(program_->add_slot(x.shape(), x.dtype()));
  varies_.push_back(true);
  bind(x, program_->inputs.back());
}

void Recording::note_own_lease(std::uint64_t id) {
  const std::uint64_t lease = id / ids_in_a_lease;
  if (lease >= first_new_lease_ && (own_leases_.empty() || own_leases_.back() < lease)) {
    own_leases_.push_back(lease);
  }
}

// Such a tensor may come from the inputs by ops that no tracer saw.
bool Recording::is_from_a_new_thread(const Tensor& x) {
  const std::uint64_t lease = node(x).id / ids_in_a_lease;
  if (lease < first_new_lease_) return false;
  note_own_lease(next_id());
  return std::count(own_leases_.begin(), own_leases_.end(), lease) == 0;
}

Slot Recording::slot_of(const Tensor& x) {
  const Known known = find(x);
  if (known.kind == Known::unknown) {
    if (is_from_a_new_thread(x)) give_up("it uses a tensor that another thread has just made");
    const Slot slot = program_->add_slot(node(x).shape, node(x).dtype, x);
    varies_.push_back(false);
    known_.set(node(x).id, {slot, Known::constant}, arena_);
    return slot;
  }
  Slot slot = known.slot;
  for (auto moved = buried_.find(slot); moved != buried_.end(); moved = buried_.find(slot)) {
    if (moved->second == no_slot) {
      give_up("it uses a tensor that a user's op made and did not return");
      break;
    }
    slot = moved->second;
  }
  return slot;
}

void Recording::add_step(const OpDef& def, const void* state, Span<const Slot> inputs,
                         Span<const Tensor> outputs, bool is_hidden) {
  program_->add_step(def, state, inputs, outputs.size(), is_hidden);
  const bool varies = !def.is_pure || std::any_of(inputs.begin(), inputs.end(),
                                                  [&](Slot slot) { return varies_[slot]; });
  for (const Tensor& x : outputs) {
    bind(x, program_->add_slot(node(x).shape, node(x).dtype));
    varies_.push_back(varies);
  }
  if (XTAPE_UNLIKELY(program_->steps.size() > most_steps)) {
    give_up(text("it runs more than ", most_steps, " ops"));
    stop();
  }
}

void Recording::add_step_on(const OpDef& def, const void* state, Inputs inputs,
                            Span<const Tensor> outputs, bool is_hidden) {
  SmallArray<Slot> slots(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) slots[i] = slot_of(*inputs[i]);
  add_step(def, state, {slots.data(), inputs.size()}, outputs, is_hidden);
}

bool Recording::is_relevant(Inputs inputs) const {
  const auto is_tracked = [&](const Tensor* x) { return tracks(*x); };
  return !is_stopped_ &&
         (scope_ == Scope::every_op || std::any_of(inputs.begin(), inputs.end(), is_tracked));
}

bool Recording::would_keep(const Tensor& x, Inputs inputs) const {
  return !tracks(x) && is_relevant(inputs);
}

void Recording::record(const OpCall& call) {
  if (!call.outputs.empty()) note_own_lease(node(call.outputs[0]).id);
  // An op on nothing that is tracked is not recorded, but its result would pass for a constant.
  for (const Tensor* input : call.inputs) {
    if (XTAPE_UNLIKELY(is_from_a_new_thread(*input))) slot_of(*input);
  }
  if (!call.def.ignores_values && is_relevant(call.inputs)) {
    add_step_on(call.def, call.state, call.inputs, call.outputs, is_hidden() || call.rule);
  }
  if (call.rule) record_rule(call);
}

void Recording::record_rule(const OpCall& call) {
  if (call.cuts || is_hidden()) return;
  // Whatever its op's inputs are, the rule may refer to those of the program.
  has_fleeting_rule_ = has_fleeting_rule_ || (call.rule && call.rule->born > id());
  std::vector<const Tensor*> operands(call.inputs.begin(), call.inputs.end());
  for (const Tensor& output : call.outputs) operands.push_back(&output);
  if (!is_relevant(operands)) return;
  const WithRule step{&call.def, shared_state(call.def, call.state), call.rule, call.inputs.size()};
  add_step_on(WithRule::def(), &step, operands, call.outputs, false);
}

void Recording::note_host_read(const Tensor& x) {
  if (is_stopped_ || !tracks(x) || !varies_[find(x).slot]) return;
  const Slot slot = slot_of(x);
  const std::vector<Step>& steps = program_->steps;
  // One read is often told of twice, by its function and by the copy that that makes.
  if (!steps.empty() && steps.back().def == &Guard::def() &&
      program_->inputs_of(steps.back())[0] == slot) {
    return;
  }
  const Unobserved unobserved;
  const Guard guard{copy_of(x)};
  add_step(Guard::def(), &guard, {&slot, 1}, {}, false);
}

// Whether the steps from `mark` on use nothing that was computed before it, but for `inputs`.
bool Recording::is_closed(std::size_t mark, const std::vector<Slot>& inputs) const {
  const Program& all = *program_;
  for (std::size_t i = mark; i < all.steps.size(); ++i) {
    for (const Slot slot : all.inputs_of(all.steps[i])) {
      const bool is_outside = slot < all.steps[mark].first_output && !all.is_constant(slot);
      if (is_outside && std::count(inputs.begin(), inputs.end(), slot) == 0) return false;
    }
  }
  return true;
}

// The code's ops stay in the program if that is all that it is made of, which is the faster. If it
// reads values on the host, one step that calls it is better than guards, where that is safe.
void Recording::record_users_code(std::size_t mark, const UsersCode& code, const Tensors& inputs,
                                  const Tensors& outputs) {
  std::vector<Step>& steps = program_->steps;
  if (is_stopped_ || code.born > id() || mark == steps.size() || mark < open_until_) return;
  const auto first = steps.begin() + static_cast<std::ptrdiff_t>(mark);
  const auto is_guard = [](const Step& step) { return step.def == &Guard::def(); };
  if (!code.is_opaque && std::none_of(first, steps.end(), is_guard)) return;

  UsersCall call{code, {}, {}};
  // The program runs outside any clone that the code is in now.
  if (StandInScope::is_open()) {
    call.code.body = [body = code.body, chain = StandInScope::current()](const Tensors& given) {
      const StandInScope as_recorded(chain);
      return body(given);
    };
  }
  std::vector<Slot> operands;
  Tensors results;
  for (const Tensor& input : inputs) {
    call.has_input.push_back(input.defined());
    if (input.defined()) operands.push_back(slot_of(input));
  }
  for (const Tensor& output : outputs) {
    call.has_output.push_back(output.defined());
    if (output.defined()) results.push_back(output);
  }
  if (!is_closed(mark, operands)) return;
  for (auto step = first; step != steps.end(); ++step) {
    for (Slot i = 0; i < step->output_count; ++i) buried_[step->first_output + i] = no_slot;
  }
  // Each result is a last step's alias of what the code returned, which a tape may have saved.
  auto next = static_cast<Slot>(program_->slots.size());
  auto alias = steps.end() - std::count_if(results.begin(), results.end(),
                                           [&](const Tensor& x) { return tracks(x); });
  for (const Tensor& result : results) {
    const auto returned =
        tracks(result) ? buried_.find(program_->inputs_of(*alias++)[0]) : buried_.end();
    if (returned != buried_.end() && returned->second == no_slot) returned->second = next;
    ++next;
  }
  steps.erase(first, steps.end());
  add_step(UsersCall::def(), &call, operands, results, is_hidden());
}

void Recording::note_draw(const Tensor& /*key*/, std::uint64_t /*blocks*/) {
  give_up("it draws random numbers");
}

bool Recording::defer(const Effect& effect) {
  give_up(text("it calls ", effect.name));
  return false;
}

void Recording::give_up(const std::string& why) {
  if (obstacle_.empty()) obstacle_ = why;
}

std::shared_ptr<Program> Recording::finish(const Tensors& outputs) {
  // That is a branch on values, and no guard stands for it.
  if (refusal_count() != earlier_refusals_) give_up("it catches a ValueError");
  for (const Tensor& x : outputs) program_->outputs.push_back(x.defined() ? slot_of(x) : no_slot);
  leave();
  program_->prune();
  return program_;
}

}  // namespace xtape::detail
