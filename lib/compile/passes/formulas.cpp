#include "compile/passes/formulas.hpp"

#include "dispatch/fields.hpp"
#include "program/recording.hpp"
#include "program/steps.hpp"

namespace xtape::detail {

std::string key_of(const Step& step) {
  std::string key = step.def->fields != nullptr ? key_of(*step.def, step.state) : std::string();
  append_bytes(key, step.def);
  return key;
}

const Program* Formulas::find(const Program& program, const Step& step, bool on_scalars) {
  if (step.def->expand == nullptr) return nullptr;
  const auto shape_of = [&](Slot slot) { return on_scalars ? Shape() : program.slots[slot].shape; };
  std::string key = key_of(step);
  for (const Slot slot : program.inputs_of(step)) {
    for (const std::int64_t length : shape_of(slot)) append_bytes(key, length);
    append_bytes(key, -1 - static_cast<std::int64_t>(program.slots[slot].dtype));
  }
  const auto [entry, is_new] = known_.try_emplace(std::move(key));
  if (!is_new) return entry->second.get();

  Tensors inputs;
  for (const Slot slot : program.inputs_of(step)) {
    inputs.push_back(allocate_zeros("compile", program.slots[slot].dtype, shape_of(slot)));
  }
  Recording recording(Recording::Scope::every_op);
  for (const Tensor& input : inputs) recording.add_input(input);
  std::shared_ptr<const Program> formula = recording.finish(step.def->expand(step.state, inputs));
  if (recording.obstacle().empty() && guards_of(*formula).empty()) entry->second = formula;
  return entry->second.get();
}

}  // namespace xtape::detail
