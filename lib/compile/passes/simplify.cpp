// All the passes share one walk over the steps, since each makes work for the others.
#include "compile/passes/simplify.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string_view>
#include <utility>

#include "compile/passes/formulas.hpp"
#include "core/check.hpp"
#include "program/interpret.hpp"
#include "program/steps.hpp"

namespace xtape::detail {
namespace {

/// Steps on no more elements than this are merged later, number by number, for less.
constexpr std::int64_t most_unmerged = 16;
/// A fused op's own kernel beats its formula, but for few elements or short rows.
constexpr std::int64_t most_expanded = 64, longest_expanded_row = 4;

/// What folding may keep for good, which eagerly lived only for a moment.
constexpr std::int64_t most_kept_bytes = 256 << 20;

class Simplifier {
 public:
  Simplifier(std::shared_ptr<const Program> original, Target target)
      : original_(*original), program_(Program::copy_of(std::move(original))), target_(target) {}

  std::shared_ptr<const Program> run() {
    program_->steps.clear();
    program_->operands.clear();
    std::vector<Slot> names(original_.slots.size());
    std::iota(names.begin(), names.end(), Slot{0});
    is_needed_.resize(names.size());
    for (Slot slot = 0; slot < names.size(); ++slot) {
      if (program_->is_constant(slot)) names[slot] = canonical(slot);
    }
    std::vector<Slot> inputs;
    for (const Step& step : original_.steps) {
      inputs.clear();
      for (const Slot slot : original_.inputs_of(step)) inputs.push_back(names[slot]);
      // A long chain of constants takes no more memory, and no more copies, than it did eagerly.
      const auto dies = [&](std::uint32_t i) {
        const Slot slot = original_.operands[step.first_operand + i];
        return original_.last_uses[slot] == step.first_operand + i && names[slot] == slot &&
               !is_needed_[slot] && size_of(slot) > most_unmerged;
      };
      add(step, inputs, names.data() + step.first_output, !inputs.empty() && dies(0));
      for (std::uint32_t i = 0; i < step.input_count; ++i) {
        if (dies(i)) program_->slots[inputs[i]].constant = Tensor();
      }
    }
    for (Slot& output : program_->outputs) {
      if (output != no_slot) output = names[output];
    }
    program_->prune();
    return program_;
  }

 private:
  std::int64_t size_of(Slot slot) const {
    const Shape& shape = program_->slots[slot].shape;
    return product(shape, 0, shape.size());
  }

  Slot add_slot(const Program::SlotInfo& info) {
    is_needed_.push_back(false);
    return program_->add_slot(info.shape, info.dtype, info.constant);
  }

  // Each use of a number in the function's source made a tensor of its own.
  Slot canonical(Slot slot) {
    const Program::SlotInfo& info = program_->slots[slot];
    if (!info.shape.empty() || dtype_size(info.dtype) > sizeof(std::uint64_t)) return slot;
    std::uint64_t bits = 0;
    std::memcpy(&bits, data_of(info.constant), dtype_size(info.dtype));
    return numbers_[static_cast<int>(info.dtype)].try_emplace(bits, slot).first->second;
  }

  // Takes in a step whose outputs have their slots, and says in `results` where they really are.
  void add(const Step& step, const std::vector<Slot>& inputs, Slot* results, bool may_spend) {
    std::iota(results, results + step.output_count, step.first_output);
    if (step.def == &WithRule::def()) {
      std::copy(inputs.end() - step.output_count, inputs.end(), results);
    } else if (fold(step, inputs, may_spend)) {
      std::transform(results, results + step.output_count, results,
                     [&](Slot slot) { return canonical(slot); });
      return;
    } else if (!merge(step, inputs, results)) {
      Step kept = step;
      kept.first_operand = static_cast<std::uint32_t>(program_->operands.size());
      program_->operands.insert(program_->operands.end(), inputs.begin(), inputs.end());
      if (!expand(kept, results)) program_->steps.push_back(kept);
      remember(step, inputs, results);
    }
    for (const Slot slot : inputs) {
      const bool is_folded = slot < original_.slots.size() && program_->is_constant(slot) &&
                             !original_.is_constant(slot);
      if (is_folded && !is_needed_[slot]) kept_bytes_ += program_->bytes_of(slot);
      is_needed_[slot] = true;
    }
  }

  bool fold(const Step& step, const std::vector<Slot>& inputs, bool may_spend) {
    const auto is_known = [&](Slot slot) {
      return program_->is_constant(slot) || size_of(slot) == 0;
    };
    const bool is_foldable = step.def->is_pure || step.def == &Guard::def();
    if (!is_foldable || !std::all_of(inputs.begin(), inputs.end(), is_known)) return false;
    const bool is_large = step.output_count > 0 && size_of(step.first_output) > most_expanded;
    if (kept_bytes_ > most_kept_bytes && is_large && target_ != Target::c) return false;
    Tensors operands, outputs(step.output_count);
    for (const Slot slot : inputs) {
      const Program::SlotInfo& info = program_->slots[slot];
      operands.push_back(info.constant.defined() ? info.constant
                                                 : allocate("compile", info.dtype, info.shape));
    }
    may_spend = may_spend && program_->is_constant(inputs[0]);
    if (may_spend) program_->slots[inputs[0]].constant = Tensor();
    const auto leave_to_each_call = [&] {
      if (may_spend) program_->slots[inputs[0]].constant = operands[0];
      return false;
    };
    try {
      run_step(*program_, step, Addresses(operands), {outputs.data(), outputs.size()},
               may_spend ? operands.data() : nullptr);
    } catch (const Error&) {
      return leave_to_each_call();
    } catch (const Diverged&) {
      return leave_to_each_call();
    }
    for (std::uint32_t i = 0; i < step.output_count; ++i) {
      program_->slots[step.first_output + i].constant = std::move(outputs[i]);
    }
    return true;
  }

  bool is_mergeable(const Step& step, const std::vector<Slot>& inputs) const {
    if (!step.def->is_pure || step.output_count == 0 || inputs.empty()) return false;
    // Two users of a running total would each need a copy of it.
    if (std::string_view(step.def->name) == "WritePart") return false;
    return size_of(step.first_output) > most_unmerged ||
           (step.def->region == nullptr && size_of(inputs[0]) > most_unmerged);
  }

  bool merge(const Step& step, const std::vector<Slot>& inputs, Slot* results) {
    if (!is_mergeable(step, inputs)) return false;
    const auto found = merged_.find(key_with_inputs(step, inputs));
    if (found != merged_.end()) std::copy(found->second.begin(), found->second.end(), results);
    return found != merged_.end();
  }

  void remember(const Step& step, const std::vector<Slot>& inputs, const Slot* results) {
    if (!is_mergeable(step, inputs)) return;
    merged_.try_emplace(key_with_inputs(step, inputs), results, results + step.output_count);
  }

  static std::string key_with_inputs(const Step& step, const std::vector<Slot>& inputs) {
    std::string key = key_of(step);
    for (const Slot slot : inputs) append_bytes(key, slot);
    append_bytes(key, step.input_count);
    return key;
  }

  // Elementwise formulas and Dense are lowered as they are.
  bool is_worth_expanding(const Step& step) const {
    const std::string_view name = step.def->name;
    if (step.def->expand == nullptr || step.def->batching == Batching::elementwise) return false;
    const Slot first = program_->inputs_of(step)[0];
    const Program::SlotInfo& info = program_->slots[first];
    if (name == "Dense" || is_half(info.dtype) || is_complex(info.dtype)) return false;
    return target_ == Target::c || name == "AddN" || name == "CountTrue" ||
           size_of(first) <= most_expanded || info.shape.back() <= longest_expanded_row;
  }

  bool expand(const Step& step, Slot* results) {
    const Program* formula = is_worth_expanding(step) ? formulas_.of(*program_, step) : nullptr;
    if (formula == nullptr) return false;
    std::vector<Slot> names;
    for (const Program::SlotInfo& info : formula->slots) {
      names.push_back(add_slot(info));
      if (info.constant.defined()) names.back() = canonical(names.back());
    }
    for (std::uint32_t i = 0; i < step.input_count; ++i) {
      names[formula->inputs[i]] = program_->inputs_of(step)[i];
    }
    for (Step inner : formula->steps) {
      std::vector<Slot> inputs;
      for (const Slot slot : formula->inputs_of(inner)) inputs.push_back(names[slot]);
      Slot* const inner_results = names.data() + inner.first_output;
      program_->add_step(*inner.def, inner.state, {}, 0, false);  // for a state that outlives us
      inner.state = program_->steps.back().state;
      program_->steps.pop_back();
      inner.first_output = *inner_results;
      add(inner, inputs, inner_results, false);
    }
    for (const Slot output : formula->outputs) *results++ = names[output];
    return true;
  }

  const Program& original_;
  std::shared_ptr<Program> program_;
  Target target_;
  Formulas formulas_;
  std::int64_t kept_bytes_ = 0;
  std::vector<bool> is_needed_;  // by slot: a step that stays may use it
  std::unordered_map<std::uint64_t, Slot> numbers_[dtype_count];
  std::unordered_map<std::string, std::vector<Slot>> merged_;
};

}  // namespace

std::shared_ptr<const Program> simplified(std::shared_ptr<const Program> program, Target target) {
  return Simplifier(std::move(program), target).run();
}

}  // namespace xtape::detail
