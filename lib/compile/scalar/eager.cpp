#include "compile/scalar/eager.hpp"

#include <cstring>

#include "kernels/convert.hpp"
#include "kernels/elementwise.hpp"

namespace xtape::detail::scalar {
namespace {

using kernels::MapKernel;

MapKernel of_type(const kernels::FloatKernels& kernels, DType type) {
  return type == float32 ? kernels.float32 : kernels.float64;
}

MapKernel of_type(const kernels::NumberKernels& kernels, DType type) {
  if (is_real_float(type)) return of_type(kernels.floats, type);
  return type == int32 ? kernels.int32 : kernels.int64;
}

template <class T>
double read(const Instruction& constant) {
  T number;
  std::memcpy(&number, &constant.immediate, sizeof number);
  return static_cast<double>(number);
}

}  // namespace

MapKernel eager_kernel(Opcode opcode, DType type) {
  const auto& arithmetic = kernels::arithmetic_kernels();
  const auto& division = kernels::division_kernels();
  const auto& logic = kernels::logic_kernels();
  switch (opcode) {
    case Opcode::add:
      return of_type(arithmetic.add, type);
    case Opcode::subtract:
      return of_type(arithmetic.subtract, type);
    case Opcode::multiply:
      return of_type(arithmetic.multiply, type);
    case Opcode::negative:
      return of_type(arithmetic.negative, type);
    case Opcode::abs:
      return of_type(arithmetic.abs, type);
    case Opcode::minimum:
      return of_type(arithmetic.minimum, type);
    case Opcode::maximum:
      return of_type(arithmetic.maximum, type);
    case Opcode::divide:
      return of_type(division.divide, type);
    case Opcode::sqrt:
      return of_type(division.sqrt, type);
    case Opcode::floor:
      return of_type(arithmetic.floor, type);
    case Opcode::ceil:
      return of_type(arithmetic.ceil, type);
    case Opcode::round:
      return of_type(arithmetic.round, type);
    case Opcode::mul_no_nan:
      return of_type(arithmetic.mul_no_nan, type);
    case Opcode::absorbing_multiply:
      return of_type(arithmetic.absorbing_multiply, type);
    case Opcode::xdivy:
      return of_type(division.xdivy, type);
    case Opcode::equal:
      return of_type(logic.equal, type);
    case Opcode::not_equal:
      return of_type(logic.not_equal, type);
    case Opcode::less:
      return of_type(logic.less, type);
    case Opcode::less_equal:
      return of_type(logic.less_equal, type);
    case Opcode::logical_and:
      return logic.logical_and;
    case Opcode::logical_or:
      return logic.logical_or;
    case Opcode::logical_xor:
      return logic.logical_xor;
    case Opcode::logical_not:
      return logic.logical_not;
    case Opcode::select:
      return logic.select[__builtin_ctzl(dtype_size(type))];
    default:
      return nullptr;
  }
}

MapKernel cast_kernel(DType from, DType to) {
  return kernels::convert_kernels().from_to[static_cast<int>(from)][static_cast<int>(to)];
}

Instruction constant_instruction(DType type, double value) {
  Instruction constant{Opcode::constant, type};
  std::byte bytes[sizeof value] = {};
  if (type == float64) {
    std::memcpy(bytes, &value, sizeof value);
  } else {
    const void* const input = &value;
    cast_kernel(float64, type)(bytes, 1, &input, 0);
  }
  std::memcpy(&constant.immediate, bytes, sizeof bytes);
  return constant;
}

double number_in(const Instruction& constant) {
  switch (constant.type) {
    case float64:
      return read<double>(constant);
    case float32:
      return read<float>(constant);
    case int64:
      return read<std::int64_t>(constant);
    case int32:
      return read<std::int32_t>(constant);
    default:
      return read<std::uint8_t>(constant);
  }
}

}  // namespace xtape::detail::scalar
