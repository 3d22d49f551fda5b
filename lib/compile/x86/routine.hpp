// A segment in the form and the order in which its machine code is written.
#pragma once

#include <optional>
#include <vector>

#include "compile/scalar/plan.hpp"
#include "compile/x86/assembler.hpp"

namespace xtape::detail::scalar::x86 {

/// Its instructions are a segment's, and two more kinds:
///  - a product with a third operand is a multiply-add, whose target is its Signs;
///  - a check of two floats fails if either is NaN.
struct Routine {
  Layout layout;
  std::vector<Instruction> code;
  Value loop_start = 0;  // those before it run once a row
};

/// Whether the value is in memory as it is, and so takes no instruction until it is used.
constexpr bool is_resident(const Instruction& instruction) {
  return instruction.opcode == Opcode::constant ||
         (instruction.opcode == Opcode::load && instruction.type != boolean);
}

Routine exact_routine(const Plan& plan, const Segment& segment, bool has_avx512);

/// A routine that takes the guarded ops for plain ones, if that is much quicker.
///
/// Apart from a zero's sign, a plain op differs from its guarded one only by giving NaN. Every op
/// but a comparison, a select and a store hands that on, so the routine checks what reaches those.
/// If it fails, the exact routine is to run instead, and overwrites all that this one stored.
std::optional<Routine> hopeful_routine(const Plan& plan, const Segment& segment, bool has_avx512);

}  // namespace xtape::detail::scalar::x86
