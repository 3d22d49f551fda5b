// The eager ops' kernels, which define what each instruction means.
#pragma once

#include "compile/scalar/kernel.hpp"

namespace xtape::detail::scalar {

constexpr bool is_real_float(DType type) { return type == float32 || type == float64; }

constexpr bool is_guarded(Opcode opcode) {
  return opcode >= Opcode::mul_no_nan && opcode <= Opcode::xdivy;
}

constexpr bool is_comparison(Opcode opcode) {
  return opcode >= Opcode::equal && opcode <= Opcode::less_equal;
}

constexpr Opcode opcode_of(Reduction reduction) {
  constexpr Opcode opcodes[] = {Opcode::add, Opcode::multiply, Opcode::maximum, Opcode::minimum};
  return opcodes[static_cast<int>(reduction)];
}

/// The number that changes nothing when it is combined with another, not even a zero's sign.
constexpr double identity_of(Reduction reduction) {
  constexpr double identities[] = {-0.0, 1, -__builtin_inf(), __builtin_inf()};
  return identities[static_cast<int>(reduction)];
}

/// The kernel of an Opcode up to `select`, whose last operand has that type.
kernels::MapKernel eager_kernel(Opcode opcode, DType type);

kernels::MapKernel cast_kernel(DType from, DType to);

/// A constant instruction of `value` as a `type`.
Instruction constant_instruction(DType type, double value);

/// The number that a constant instruction holds.
double number_in(const Instruction& constant);

}  // namespace xtape::detail::scalar
