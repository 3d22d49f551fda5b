// Keeps track of where a routine's values are, and writes the loads and spills that move them.
#pragma once

#include <array>
#include <vector>

#include "compile/x86/routine.hpp"

namespace xtape::detail::scalar::x86 {

/// When it runs out of registers it takes the one whose value is needed last, which is Belady's
/// rule. Each instruction lies between a `begin` and a `finish`, and keeps what it is given there.
class Registers {
 public:
  /// Writes the routine's constants, so it comes before the function begins.
  Registers(Assembler& assembler, const Plan& plan, const Routine& routine);

  void begin(Value position);
  /// `result` is where the instruction put its value, if it has one.
  void finish(Register result = no_register);

  bool is_in_register(Value value) const { return states_[value].reg != no_register; }
  /// Whether the value is in a register that this instruction may overwrite.
  bool is_spent(Value value) const;
  Register in_register(Value value);
  /// Where the value is, unless loading it is better. The next load may invalidate an address.
  Source anywhere(Value value);
  /// The same, and never with a load.
  Source as_it_is(Value value);
  /// A register that holds nothing.
  Register temporary();
  /// A spent operand's register, or else a temporary.
  Register destination();
  /// Of a load, a store or an accumulation.
  Memory address(const Instruction& access);

  /// Before each row, loads the pointers that stay in registers.
  void begin_row();
  /// Before the loop, whose every turn must find its values where the first did: gives the running
  /// totals and the invariants registers for good while there are enough, and else memory.
  void begin_loop();
  /// Moves on those pointers whose strides an address cannot express.
  void end_turn();
  /// Whether the instruction is an accumulation with a running total, which is its value.
  bool has_total(Value position) const;
  Memory new_slot();

  std::int64_t frame_bytes() const { return slots_ * slot_bytes_; }

 private:
  static constexpr std::int32_t no_slot = -1;

  struct State {
    std::array<Value, 3> next_uses;  // of its operands, after it
    Value next_use = no_value;       // its own
    Value home = no_value;           // a load or a store with its address, or a constant
    std::int32_t slot = no_slot;     // in the frame or, for a constant, in the code
    std::int8_t reg = no_register;
    bool is_lasting = false;  // the loop's next turn needs it
  };

  static constexpr std::uint32_t bit(Register reg) { return std::uint32_t{1} << reg; }
  DType type_held(Value value) const;
  Memory home_of(Value value);
  void assign(Value value, Register reg);
  void vacate(Register reg);
  void evict(Register reg);
  void pin(Value value);
  int most_live_in_loop() const;
  std::int64_t odd_stride(std::uint32_t walk) const;
  Base pointer_to(std::uint32_t walk, bool is_in_loop = true);

  Assembler& assembler_;
  const Plan& plan_;
  const Routine& routine_;
  std::vector<State> states_;
  Value position_ = 0;

  std::array<Value, 32> values_{};
  std::array<std::int32_t, 32> distances_{};  // each one's next use, or 0 if it may not be taken
  std::uint32_t vacant_, locked_ = 0, pinned_ = 0;

  std::int64_t slot_bytes_;
  std::int32_t slots_ = 0;
  std::vector<std::int32_t> vacant_slots_;

  std::array<std::uint32_t, 8> walks_;  // in the pointer registers
  int fixed_pointers_ = 0, next_pointer_ = 0;
};

}  // namespace xtape::detail::scalar::x86
