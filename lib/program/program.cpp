#include "program/program.hpp"

#include <algorithm>

#include "core/check.hpp"

namespace xtape::detail {

Program::~Program() {
  for (const auto& [def, state] : to_destroy_) def->destroy_state(state);
}

std::shared_ptr<Program> Program::copy_of(std::shared_ptr<const Program> original) {
  auto copy = std::make_shared<Program>();
  copy->slots = original->slots;
  copy->operands = original->operands;
  copy->steps = original->steps;
  copy->inputs = original->inputs;
  copy->outputs = original->outputs;
  copy->last_uses = original->last_uses;
  copy->original_ = std::move(original);
  return copy;
}

Slot Program::add_slot(const Shape& shape, DType dtype, Tensor constant) {
  slots.push_back({shape, dtype, std::move(constant)});
  return static_cast<Slot>(slots.size() - 1);
}

void Program::add_step(const OpDef& def, const void* state, Span<const Slot> inputs,
                       std::size_t output_count, bool is_hidden) {
  void* copy = this;  // an op with no attributes still needs an address to be called on
  if (def.state_size != 0) {
    copy = states_.allocate(def.state_size);
    def.copy_state(copy, state);
    if (def.destroy_state != nullptr) to_destroy_.emplace_back(&def, copy);
  }
  steps.push_back({&def, copy, static_cast<std::uint32_t>(operands.size()),
                   static_cast<std::uint32_t>(inputs.size()), static_cast<Slot>(slots.size()),
                   static_cast<std::uint32_t>(output_count), is_hidden});
  for (const Slot input : inputs) operands.push_back(input);
}

std::int64_t Program::bytes_of(Slot slot) const {
  const SlotInfo& info = slots[slot];
  return product(info.shape, 0, info.shape.size()) *
         static_cast<std::int64_t>(dtype_size(info.dtype));
}

bool Program::must_run(const Step& step) const {
  if (step.def->refuses_values || !step.def->is_pure) return true;
  const Span<const Slot> used = inputs_of(step);
  return std::any_of(used.begin(), used.end(), [&](Slot slot) {
    return is_integer(slots[slot].dtype) && !is_constant(slot);
  });
}

void Program::prune() {
  last_uses.assign(slots.size(), never);
  for (const Slot output : outputs) {
    if (output != no_slot) last_uses[output] = at_the_end;
  }
  auto kept = steps.end();
  for (auto step = steps.end(); step != steps.begin();) {
    --step;
    const auto first = last_uses.begin() + step->first_output;
    const auto is_used = [](std::uint32_t use) { return use != never; };
    if (std::none_of(first, first + step->output_count, is_used) && !must_run(*step)) continue;
    for (std::uint32_t at = step->first_operand + step->input_count; at-- > step->first_operand;) {
      if (last_uses[operands[at]] == never) last_uses[operands[at]] = at;
    }
    *--kept = *step;
  }
  steps.erase(steps.begin(), kept);
  for (Slot slot = 0; slot < slots.size(); ++slot) {
    if (last_uses[slot] == never && is_constant(slot)) slots[slot].constant = Tensor();
  }
}

}  // namespace xtape::detail
