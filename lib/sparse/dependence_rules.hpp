// Which elements of an op's inputs a derivative can come from, for each element of its outputs.
#pragma once

#include "program/program.hpp"
#include "sparse/index_sets.hpp"

namespace xtape::detail {

/// One step of a program, as its rule sees it.
struct Site {
  const Program& program;
  const Step& step;
  IndexSets& sets;
  /// For each input, in its shape, the sets that it depends on, or undefined if none. One that has
  /// no derivative has its value instead, if the rule `reads_indices`. The rule may use them up.
  Tensors inputs;

  const Program::SlotInfo& input_info(std::size_t i) const {
    return program.slots[program.inputs_of(step)[i]];
  }
  const Shape& input_shape(std::size_t i) const { return input_info(i).shape; }
  const Shape& output_shape(std::size_t i = 0) const {
    return program.slots[step.first_output + i].shape;
  }
};

struct DependenceRule {
  /// The sets of each output, in a shape that broadcasts to its own. It may give one for all.
  Tensors (*apply)(Site& site);
  /// Whether it goes by the op's attributes, and by the values of its integer and bool inputs.
  bool reads_attributes, reads_indices;
};

/// For an op that has no rule of its own, every output depends on every input.
DependenceRule dependence_rule(const OpDef& def);

}  // namespace xtape::detail
