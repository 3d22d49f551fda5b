#include "compile/scalar/interpreter.hpp"

#include <algorithm>
#include <cstring>

#include "compile/scalar/eager.hpp"
#include "kernels/copy.hpp"
#include "kernels/fold.hpp"

namespace xtape::detail::scalar {
namespace {

constexpr std::int64_t widest_element = 8;

template <class T>
T read(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

void copy_element(void* to, const void* from, DType type) {
  switch (dtype_size(type)) {
    case 8:
      std::memcpy(to, from, 8);
      break;
    case 4:
      std::memcpy(to, from, 4);
      break;
    default:
      std::memcpy(to, from, 1);
  }
}

// The commonest instructions of straight code, for which a kernel's call would be most of the cost.
template <class T>
bool compute_one(Opcode opcode, void* out, const void* first, const void* second) {
  const T a = read<T>(first), b = read<T>(second);
  T result;
  switch (opcode) {
    case Opcode::add:
      result = a + b;
      break;
    case Opcode::subtract:
      result = a - b;
      break;
    case Opcode::multiply:
      result = a * b;
      break;
    case Opcode::divide:
      result = a / b;
      break;
    case Opcode::negative:
      result = -a;
      break;
    case Opcode::mul_no_nan:
      result = b == 0 ? 0 : a * b;
      break;
    case Opcode::absorbing_multiply:
      result = a == 0 || b == 0 ? 0 : a * b;
      break;
    case Opcode::xdivy:
      result = a == 0 ? 0 : a / b;
      break;
    default:
      return false;
  }
  std::memcpy(out, &result, sizeof result);
  return true;
}

void combine(kernels::MapKernel kernel, void* totals, const void* terms, std::int64_t count,
             bool is_uniform) {
  const void* const inputs[] = {totals, terms};
  kernel(totals, count, inputs, is_uniform ? 2 : 0);
}

// The strides count elements.
void copy_row(void* to, std::int64_t to_stride, const void* from, std::int64_t from_stride,
              DType type, std::int64_t count) {
  const auto plane = kernels::copy_kernels().plane[__builtin_ctzl(dtype_size(type))];
  plane(to, 0, to_stride, from, 0, from_stride, 1, count);
}

// Reduces `count` terms of one type to an element of `accumulation`'s, which it leaves in `space`.
void fold_terms(const Instruction& accumulation, void* space, const void* terms, DType type,
                std::int64_t count) {
  const auto& folds =
      type == float32 ? kernels::float_folds().float32 : kernels::float_folds().float64;
  constexpr kernels::Fold kinds[] = {kernels::Fold::sum, kernels::Fold::product, kernels::Fold::max,
                                     kernels::Fold::min};
  alignas(widest_element) std::byte total[widest_element];
  folds.of_kind[static_cast<int>(kinds[static_cast<int>(accumulation.reduction)])].rows(
      total, {terms, 1, count, count, nullptr, 1});
  if (type == accumulation.type) return copy_element(space, total, type);
  const double wide = read<float>(total);
  std::memcpy(space, &wide, sizeof wide);
}

kernels::MapKernel kernel_of(const Instruction& instruction, const Instruction* segment) {
  const Opcode opcode = instruction.opcode;
  if (opcode == Opcode::accumulate) {
    return eager_kernel(opcode_of(instruction.reduction), instruction.type);
  }
  if (opcode > Opcode::select && opcode != Opcode::cast) return nullptr;
  const DType from = segment[instruction.operands[opcode == Opcode::select ? 1 : 0]].type;
  return opcode == Opcode::cast ? cast_kernel(from, instruction.type) : eager_kernel(opcode, from);
}

}  // namespace

Interpreter::Interpreter(const Plan& plan) : prepared_(plan.body.size()) {
  std::int64_t slots = 1, longest = 0;
  for (const Step& step : plan.steps) {
    if (const auto* segment = std::get_if<Segment>(&step)) {
      slots = std::max<std::int64_t>(slots, assign_slots(plan, *segment));
      longest = std::max(longest, static_cast<std::int64_t>(segment->count));
    }
  }
  block_ = std::min(plan.tile_columns, std::clamp<std::int64_t>(4096 / slots / 32 * 32, 64, 512));
  slot_bytes_ = slots * block_ * widest_element;
  frame_bytes_ = slot_bytes_ + longest * static_cast<std::int64_t>(sizeof(void*));
}

// Gives how many slots the segment needs.
std::uint32_t Interpreter::assign_slots(const Plan& plan, const Segment& segment) {
  const Instruction* body = &plan.body[segment.first];
  Prepared* prepared = &prepared_[segment.first];
  std::vector<Value> last_use(segment.count, no_value);
  for (Value i = 0; i < segment.count; ++i) {
    for (const Value operand : body[i].operands) {
      if (operand != no_value) last_use[operand] = i;
    }
  }
  std::vector<std::uint32_t> vacant;
  std::uint32_t slots = 0;
  for (Value i = 0; i < segment.count; ++i) {
    Prepared& own = prepared[i];
    own.kernel = kernel_of(body[i], body);
    own.is_uniform =
        body[i].opcode != Opcode::load || !plan.moves_along(body[i].target, column_loop);
    if (vacant.empty()) vacant.push_back(slots++);
    own.slot = vacant.back();
    if (last_use[i] != no_value) vacant.pop_back();
    for (int k = 0; k < 3 && body[i].operands[k] != no_value; ++k) {
      const Value operand = body[i].operands[k];
      own.operand_slots[k] = prepared[operand].slot;
      own.scalars |= prepared[operand].is_uniform ? 1 << k : 0;
      own.is_uniform = own.is_uniform && prepared[operand].is_uniform;
      if (last_use[operand] != i) continue;
      vacant.push_back(prepared[operand].slot);
      last_use[operand] = no_value;
    }
  }
  return slots;
}

int Interpreter::run(const Plan& plan, const Segment& segment, const Tile& tile) const {
  if (plan.is_straight()) return run_straight(plan, segment, tile);
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    for (std::int64_t column = 0; column < tile.columns; column += block_) {
      if (const int code = run_block(plan, segment, tile, row, column)) return code;
    }
  }
  return 0;
}

int Interpreter::run_straight(const Plan& plan, const Segment& segment, const Tile& tile) const {
  const Instruction* instruction = &plan.body[segment.first];
  const Prepared* prepared = &prepared_[segment.first];
  std::byte* const slots = tile.frame;
  for (const Prepared* end = prepared + segment.count; prepared != end; ++prepared, ++instruction) {
    const Opcode opcode = instruction->opcode;
    const DType type = instruction->type;
    const auto operand = [&](int k) { return slots + prepared->operand_slots[k] * widest_element; };
    std::byte *const out = slots + prepared->slot * widest_element, *const a = operand(0);
    if (type == float64 && compute_one<double>(opcode, out, a, operand(1))) continue;
    if (type == float32 && compute_one<float>(opcode, out, a, operand(1))) continue;
    const auto address = [&] {
      const Walk& walk = plan.walks[instruction->target];
      void* base = walk.space == Walk::Space::buffer ? tile.pointers[walk.buffer] : tile.frame;
      return static_cast<std::byte*>(base) + instruction->immediate;
    };
    switch (opcode) {
      case Opcode::constant:
        std::memcpy(out, &instruction->immediate, widest_element);
        break;
      case Opcode::load:
        copy_element(out, address(), type);
        break;
      case Opcode::store:
        copy_element(address(), a, type);
        break;
      case Opcode::accumulate:
        combine(prepared->kernel, address(), a, 1, false);
        break;
      case Opcode::check:
        if (*a == std::byte{0}) return static_cast<int>(instruction->target);
        break;
      default:
        const void* const inputs[] = {a, operand(1), operand(2)};
        prepared->kernel(out, 1, inputs, 0);
    }
  }
  return 0;
}

int Interpreter::run_block(const Plan& plan, const Segment& segment, const Tile& tile,
                           std::int64_t row, std::int64_t column) const {
  const std::int64_t count = std::min(block_, tile.columns - column);
  const auto** values = reinterpret_cast<const void**>(tile.frame + slot_bytes_);
  const Instruction* body = &plan.body[segment.first];
  for (Value i = 0; i < segment.count; ++i) {
    const Instruction& instruction = body[i];
    const Prepared& prepared = prepared_[segment.first + i];
    std::byte* const slot = tile.frame + prepared.slot * block_ * widest_element;
    values[i] = slot;
    const auto operand = [&](int k) { return values[std::min(instruction.operands[k], i)]; };
    const auto address = [&] {
      const Strides& strides = plan.walks[instruction.target].strides;
      return static_cast<std::byte*>(tile.pointers[instruction.target]) + instruction.immediate +
             row * strides[row_loop] + column * strides[column_loop];
    };
    const auto stride = [&] {
      return plan.walks[instruction.target].strides[column_loop] >>
             __builtin_ctzl(dtype_size(instruction.type));
    };
    switch (instruction.opcode) {
      case Opcode::constant:
        std::memcpy(slot, &instruction.immediate, widest_element);
        break;
      case Opcode::load:
        if (stride() == 0 || stride() == 1) {
          values[i] = address();
        } else {
          copy_row(slot, 1, address(), stride(), instruction.type, count);
        }
        break;
      case Opcode::store:
        copy_row(address(), stride(), operand(0), prepared.is_uniform ? 0 : 1, instruction.type,
                 count);
        break;
      case Opcode::accumulate:
        if (plan.moves_along(instruction.target, column_loop)) {
          combine(prepared.kernel, address(), operand(0), count, prepared.is_uniform);
        } else {
          const DType type = body[instruction.operands[0]].type;
          if (prepared.is_uniform) copy_row(slot, 1, operand(0), 0, type, count);
          fold_terms(instruction, slot, prepared.is_uniform ? slot : operand(0), type, count);
          combine(prepared.kernel, address(), slot, 1, false);
        }
        break;
      case Opcode::check:
        if (std::memchr(operand(0), 0, prepared.is_uniform ? 1 : count) == nullptr) break;
        return static_cast<int>(instruction.target);
      default:
        const void* const inputs[] = {operand(0), operand(1), operand(2)};
        prepared.kernel(slot, prepared.is_uniform ? 1 : count, inputs,
                        prepared.is_uniform ? 0 : prepared.scalars);
    }
  }
  return 0;
}

}  // namespace xtape::detail::scalar
