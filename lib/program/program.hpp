// A function as a flat list of ops, for one set of shapes and dtypes.
//
// A program is pure: whatever its function read (arguments, Variables, random keys) is an input,
// and whatever it wrote comes from an output. What the function learnt of values on the host is
// kept as guards, which are steps that throw `Diverged`.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/arena.hpp"
#include "dispatch/op_def.hpp"

namespace xtape::detail {

/// The number of a value in a program.
using Slot = std::uint32_t;
/// In place of an output that is an undefined tensor.
inline constexpr Slot no_slot = ~Slot{0};

/// One op. Its inputs are constants, inputs of the program, or outputs of earlier steps.
struct Step {
  const OpDef* def;
  void* state;
  std::uint32_t first_operand, input_count;
  Slot first_output;  // they are consecutive
  std::uint32_t output_count;
  bool is_hidden;  // it ran under NoGrad, or inside a user's op, so no gradient passes through it
};

/// Thrown where a program does not hold for the values that it is run on. It is no Error, so that
/// no user's handler on the way takes it.
struct Diverged {
  std::string why;
};

class Program {
 public:
  struct SlotInfo {
    Shape shape;
    DType dtype;
    Tensor constant;  // undefined for an input or an output of a step
  };

  Program() = default;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  /// A program to change, whose steps share the original's attributes.
  static std::shared_ptr<Program> copy_of(std::shared_ptr<const Program> original);

  Slot add_slot(const Shape& shape, DType dtype, Tensor constant = {});

  /// Appends a step with a copy of `state`. Its outputs are the next slots to be added.
  void add_step(const OpDef& def, const void* state, Span<const Slot> inputs,
                std::size_t output_count, bool is_hidden);

  Span<const Slot> inputs_of(const Step& step) const {
    return {operands.data() + step.first_operand, step.input_count};
  }
  bool is_constant(Slot slot) const { return slots[slot].constant.defined(); }
  std::int64_t bytes_of(Slot slot) const;

  /// Whether the step may throw, or do something, so that it must run even if nothing uses it.
  bool must_run(const Step& step) const;

  /// Drops the steps and constants that nothing needs, and works out `last_uses`. It must follow
  /// any change to the steps or the outputs.
  void prune();

  std::vector<SlotInfo> slots;
  std::vector<Slot> operands;
  std::vector<Step> steps;
  std::vector<Slot> inputs, outputs;

  static constexpr std::uint32_t never = ~0U, at_the_end = ~0U - 1;
  /// For each slot, the position in `operands` of its last use, or one of those two.
  std::vector<std::uint32_t> last_uses;

 private:
  std::shared_ptr<const Program> original_;
  Arena states_;
  std::vector<std::pair<const OpDef*, void*>> to_destroy_;
};

}  // namespace xtape::detail
