#include "program/interpret.hpp"

#include <optional>

#include "core/map.hpp"
#include "dispatch/batch.hpp"
#include "program/steps.hpp"
#include "xtape/array.hpp"

namespace xtape::detail {
namespace {

// The values of one run. Each goes at its last use, which may write over it.
class Frame {
 public:
  Frame(const Program& program, Tensors inputs) : program_(program), values_(program.slots.size()) {
    for (std::size_t i = 0; i < inputs.size(); ++i)
      values_[program.inputs[i]] = std::move(inputs[i]);
  }

  void substitute(Slot slot, const Tensor& value) { values_[slot] = value; }

  const Tensor& operator[](Slot slot) const {
    return values_[slot].defined() ? values_[slot] : program_.slots[slot].constant;
  }

  // Calls `run(step, outputs, spent)` for each step.
  template <class Run>
  void run_steps(const Run& run) {
    // The rules that the function met are steps, and the ops that stand for it have no others.
    const OtherOverrides none;
    std::optional<Pause> hiding;
    for (const Step& step : program_.steps) {
      if (!step.is_hidden) {
        hiding.reset();
      } else if (!hiding && thread_is_observed) {
        hiding.emplace();
      }
      const Span<Tensor> outputs(values_.data() + step.first_output, step.output_count);
      run(step, outputs, spent_by(step));
      for (std::uint32_t at = step.first_operand; at < step.first_operand + step.input_count;
           ++at) {
        const Slot slot = program_.operands[at];
        if (program_.last_uses[slot] == at) values_[slot] = Tensor();
      }
    }
  }

 private:
  // An elementwise op can write over any input, where that pays, and another op over its first.
  Tensor* spent_by(const Step& step) {
    const bool is_elementwise = step.def->calculus == Calculus::elementwise;
    const std::uint32_t count = is_elementwise ? step.input_count : std::min(step.input_count, 1U);
    for (std::uint32_t at = step.first_operand; at < step.first_operand + count; ++at) {
      const Slot slot = program_.operands[at];
      Tensor& value = values_[slot];
      if (program_.last_uses[slot] == at && value.defined() &&
          (!is_elementwise || node(value).size > most_small_size)) {
        return &value;
      }
    }
    return nullptr;
  }

  const Program& program_;
  Tensors values_;
};

void run_for_each_row(const Program& program, const Step& step, const Batch& rows,
                      Span<Tensor> outputs) {
  std::vector<Tensors> columns(outputs.size());
  Tensors row(step.input_count), results(outputs.size());
  for (std::int64_t i = 0; i < rows.count(); ++i) {
    for (std::size_t k = 0; k < row.size(); ++k) row[k] = rows.is_mapped(k) ? rows[k][i] : rows[k];
    run_step(program, step, Addresses(row), {results.data(), results.size()}, nullptr);
    for (std::size_t k = 0; k < results.size(); ++k) columns[k].push_back(std::move(results[k]));
  }
  for (std::size_t k = 0; k < columns.size(); ++k) outputs[k] = stack(columns[k]);
}

}  // namespace

void run_step(const Program& program, const Step& step, Inputs inputs, Span<Tensor> outputs,
              Tensor* spent) {
  bool fits = step.def->run(step.state, inputs, outputs, spent);
  for (std::uint32_t i = 0; fits && i < step.output_count; ++i) {
    const Program::SlotInfo& expected = program.slots[step.first_output + i];
    fits = node(outputs[i]).dtype == expected.dtype && node(outputs[i]).shape == expected.shape;
  }
  if (!fits) throw Diverged{text("the shape that ", name_of(step), " gives depends on values")};
}

Tensors interpret(const Program& program, Tensors inputs, const Replaying& how) {
  Frame frame(program, std::move(inputs));
  for (const auto& [slot, value] : how.substitutes) frame.substitute(slot, value);
  frame.run_steps([&](const Step& step, Span<Tensor> outputs, Tensor* spent) {
    if (!how.checks_guards && step.def == &Guard::def()) return;
    SmallArray<const Tensor*> operands(step.input_count);
    for (std::uint32_t i = 0; i < step.input_count; ++i) {
      operands[i] = &frame[program.inputs_of(step)[i]];
    }
    run_step(program, step, {operands.data(), step.input_count}, outputs, spent);
  });
  Tensors results;
  for (const Slot slot : program.outputs)
    results.push_back(slot == no_slot ? Tensor() : frame[slot]);
  return results;
}

Tensors interpret_rows(const Program& program, Tensors inputs, std::int64_t count,
                       const char* strict) {
  Frame frame(program, std::move(inputs));
  frame.run_steps([&](const Step& step, Span<Tensor> outputs, Tensor* spent) {
    SmallArray<Batch::Input> operands(step.input_count);
    for (std::uint32_t i = 0; i < step.input_count; ++i) {
      const Slot slot = program.inputs_of(step)[i];
      operands[i] = {&frame[slot], &program.slots[slot].shape, !program.is_constant(slot)};
    }
    const Slot result = step.output_count > 0 ? step.first_output : program.inputs_of(step)[0];
    Batch rows(count, {operands.data(), step.input_count}, program.slots[result].shape, spent);
    if (rows.run(*step.def, step.state, outputs)) return;
    if (strict != nullptr) {
      fail<ValueError>(strict, "strict forbids a loop over the rows, but ", name_of(step),
                       " has no batching rule for these inputs");
    }
    run_for_each_row(program, step, rows, outputs);
  });
  Tensors results;
  for (const Slot slot : program.outputs) {
    if (slot == no_slot) {
      results.emplace_back();
    } else if (program.is_constant(slot)) {
      results.push_back(broadcast_to(frame[slot], joined({count}, frame[slot].shape())));
    } else {
      results.push_back(frame[slot]);
    }
  }
  return results;
}

}  // namespace xtape::detail
