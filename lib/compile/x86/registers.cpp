#include "compile/x86/registers.hpp"

#include <algorithm>
#include <utility>

namespace xtape::detail::scalar::x86 {
namespace {

constexpr std::uint32_t no_walk = ~std::uint32_t{0};

/// The most registers that one instruction asks for.
constexpr int working_registers = 5;

/// A value in memory is worth a load of its own if it is used again within so many instructions.
constexpr Value soon = 8;

}  // namespace

Registers::Registers(Assembler& assembler, const Plan& plan, const Routine& routine)
    : assembler_(assembler),
      plan_(plan),
      routine_(routine),
      states_(routine.code.size()),
      vacant_(bit(assembler.register_count()) - 1),
      slot_bytes_(routine.layout.lanes * routine.layout.mask_bytes) {
  walks_.fill(no_walk);
  for (auto position = static_cast<Value>(states_.size()); position-- > 0;) {
    const Instruction& instruction = routine.code[position];
    State& state = states_[position];
    for (int i = 0; i < 3 && instruction.operands[i] != no_value; ++i) {
      state.next_uses[i] = states_[instruction.operands[i]].next_use;
    }
    for (const Value operand : instruction.operands) {
      if (operand == no_value) break;
      states_[operand].next_use = position;
      if (operand < routine.loop_start && position >= routine.loop_start) {
        states_[operand].is_lasting = true;
      }
    }
    if (is_resident(instruction)) state.home = position;
    if (instruction.opcode == Opcode::constant) {
      const std::int64_t bits = instruction.immediate;
      const Memory place = assembler.constant(instruction.type == boolean ? -bits : bits);
      state.slot = static_cast<std::int32_t>(place.offset);
    }
  }
}

void Registers::begin(Value position) {
  position_ = position;
  const auto& operands = routine_.code[position].operands;
  for (int i = 0; i < 3 && operands[i] != no_value; ++i) {
    State& state = states_[operands[i]];
    state.next_use = states_[position].next_uses[i];
    if (state.reg == no_register) continue;
    locked_ |= bit(state.reg);
    distances_[state.reg] = 0;
  }
}

void Registers::finish(Register result) {
  const Instruction& instruction = routine_.code[position_];
  for (const Value operand : instruction.operands) {
    if (operand == no_value) break;
    State& state = states_[operand];
    if (is_spent(operand)) {
      vacate(state.reg);
    } else if (state.reg != no_register && (pinned_ & bit(state.reg)) == 0) {
      assign(operand, state.reg);
    }
    if (state.is_lasting || state.slot == no_slot || state.home != no_value) continue;
    if (state.next_use == no_value) vacant_slots_.push_back(std::exchange(state.slot, no_slot));
  }
  if (instruction.opcode == Opcode::store && instruction.type != boolean) {
    State& stored = states_[instruction.operands[0]];
    if (stored.home == no_value && stored.slot == no_slot && !stored.is_lasting) {
      stored.home = position_;
    }
  }
  if (result != no_register) assign(position_, result);
  locked_ = 0;
}

void Registers::assign(Value value, Register reg) {
  states_[value].reg = static_cast<std::int8_t>(reg);
  values_[reg] = value;
  distances_[reg] = static_cast<std::int32_t>(states_[value].next_use);
  vacant_ &= ~bit(reg);
}

void Registers::vacate(Register reg) {
  states_[values_[reg]].reg = no_register;
  distances_[reg] = 0;
  vacant_ |= bit(reg);
}

void Registers::evict(Register reg) {
  const Value value = values_[reg];
  State& state = states_[value];
  if (state.home == no_value && state.slot == no_slot) {
    if (vacant_slots_.empty()) vacant_slots_.push_back(slots_++);
    state.slot = vacant_slots_.back();
    vacant_slots_.pop_back();
    assembler_.store(type_held(value), home_of(value), reg);
  }
  vacate(reg);
}

bool Registers::is_spent(Value value) const {
  const State& state = states_[value];
  return state.reg != no_register && state.next_use == no_value && (pinned_ & bit(state.reg)) == 0;
}

// The lowest registers come first, since their instructions are the shortest.
Register Registers::temporary() {
  if ((vacant_ & ~locked_) == 0) {
    std::int32_t furthest = 0;
    for (const std::int32_t distance : distances_) furthest = std::max(furthest, distance);
    const auto victim = std::find(distances_.begin(), distances_.end(), furthest);
    evict(static_cast<Register>(victim - distances_.begin()));
  }
  const Register reg = __builtin_ctz(vacant_ & ~locked_);
  locked_ |= bit(reg);
  return reg;
}

Register Registers::destination() {
  for (const Value operand : routine_.code[position_].operands) {
    if (operand != no_value && is_spent(operand)) return states_[operand].reg;
  }
  return temporary();
}

Register Registers::in_register(Value value) {
  if (is_in_register(value)) return states_[value].reg;
  const Register reg = temporary();
  assembler_.move(type_held(value), reg, home_of(value));
  assign(value, reg);
  distances_[reg] = 0;
  return reg;
}

Source Registers::anywhere(Value value) {
  const Value next_use = states_[value].next_use;
  const bool is_worth_loading = next_use != no_value && next_use - position_ < soon;
  if (is_in_register(value) || is_worth_loading) return in_register(value);
  const Memory home = home_of(value);
  if (home.repeats && routine_.layout.lanes > 1 && !assembler_.has_avx512()) {
    return in_register(value);
  }
  return home;
}

Source Registers::as_it_is(Value value) {
  return is_in_register(value) ? Source(states_[value].reg) : home_of(value);
}

DType Registers::type_held(Value value) const {
  const Instruction& made = routine_.code[value];
  return routine_.code[made.opcode == Opcode::accumulate ? made.operands[0] : value].type;
}

Memory Registers::home_of(Value value) {
  const State& state = states_[value];
  if (state.home == no_value) return {state.slot * slot_bytes_};
  const Instruction& access = routine_.code[state.home];
  return access.opcode == Opcode::constant ? Memory{state.slot, code_base, 0, true}
                                           : address(access);
}

Memory Registers::new_slot() { return {slots_++ * slot_bytes_}; }

Memory Registers::address(const Instruction& access) {
  const std::int64_t stride = plan_.walks[access.target].strides[column_loop];
  const auto scale = static_cast<std::uint8_t>(stride - odd_stride(access.target));
  return {access.immediate, pointer_to(access.target), scale, stride == 0};
}

// The walk's stride along columns if no address can scale by that, and else 0.
std::int64_t Registers::odd_stride(std::uint32_t walk) const {
  const std::int64_t stride = plan_.walks[walk].strides[column_loop];
  return stride == 1 || stride == 4 || stride == 8 ? 0 : stride;
}

void Registers::end_turn() {
  for (int pointer = 0; pointer < fixed_pointers_; ++pointer) {
    const std::int64_t stride = odd_stride(walks_[pointer]);
    if (stride == 0) continue;
    assembler_.advance_pointer(static_cast<Base>(pointer), stride * routine_.layout.step());
  }
}

Base Registers::pointer_to(std::uint32_t walk, bool is_in_loop) {
  const Walk& found = plan_.walks[walk];
  if (found.space == Walk::Space::temporaries &&
      (plan_.tile_rows == 1 || found.strides[row_loop] == 0)) {
    return frame_base;
  }
  const int count = routine_.layout.pointer_count();
  const auto held = std::find(walks_.begin(), walks_.begin() + count, walk) - walks_.begin();
  if (held < count) return static_cast<Base>(held);
  const auto pointer = static_cast<Base>(next_pointer_);
  next_pointer_ = pointer + 1 < count ? pointer + 1 : fixed_pointers_;
  walks_[pointer] = walk;
  assembler_.load_pointer(pointer, plan_.is_straight() ? found.buffer : walk,
                          plan_.tile_rows == 1 ? 0 : found.strides[row_loop],
                          is_in_loop ? odd_stride(walk) : 0);
  return pointer;
}

void Registers::begin_row() {
  const int most = routine_.layout.pointer_count() - 1;
  for (Value position = routine_.loop_start; position < states_.size(); ++position) {
    const Instruction& instruction = routine_.code[position];
    if (has_stream(instruction.opcode) && !has_total(position) && next_pointer_ < most) {
      pointer_to(instruction.target, false);
    }
  }
  fixed_pointers_ = next_pointer_;
}

bool Registers::has_total(Value position) const {
  const Instruction& instruction = routine_.code[position];
  return instruction.opcode == Opcode::accumulate && routine_.layout.has_loops &&
         !plan_.moves_along(instruction.target, column_loop);
}

int Registers::most_live_in_loop() const {
  int live = 0, most = 0;
  for (Value position = routine_.loop_start; position < states_.size(); ++position) {
    const Instruction& instruction = routine_.code[position];
    if (!is_effect(instruction.opcode)) most = std::max(most, ++live);
    const auto& operands = instruction.operands;
    for (int i = 0; i < 3 && operands[i] != no_value; ++i) {
      const bool is_repeated = std::count(operands.begin(), operands.begin() + i, operands[i]) > 0;
      const bool dies = states_[position].next_uses[i] == no_value;
      if (dies && !is_repeated && operands[i] >= routine_.loop_start) --live;
    }
  }
  return most;
}

void Registers::pin(Value value) {
  const Register reg = 31 - __builtin_clz(vacant_);
  assign(value, reg);
  distances_[reg] = 0;
  pinned_ |= bit(reg);
}

void Registers::begin_loop() {
  const int count = assembler_.register_count();
  for (Register reg = 0; reg < count; ++reg) {
    if ((vacant_ & bit(reg)) == 0) evict(reg);
  }
  const int spare = count - std::max(working_registers, most_live_in_loop());
  for (Value position = routine_.loop_start; position < states_.size(); ++position) {
    if (!has_total(position)) continue;
    if (__builtin_popcount(pinned_) < std::max(spare, count / 4)) {
      pin(position);
    } else {
      states_[position].slot = slots_++;
    }
  }
  for (Value value = 0; value < routine_.loop_start; ++value) {
    if (!states_[value].is_lasting || __builtin_popcount(pinned_) >= spare) continue;
    pin(value);
    assembler_.move(type_held(value), states_[value].reg, home_of(value));
  }
  std::fill(walks_.begin() + fixed_pointers_, walks_.end(), no_walk);
}

}  // namespace xtape::detail::scalar::x86
