#include "compile/x86/machine_code.hpp"

#include <algorithm>
#include <utility>

#include "compile/scalar/eager.hpp"
#include "compile/x86/lanes.hpp"
#include "compile/x86/registers.hpp"

namespace xtape::detail::scalar::x86 {
namespace {

/// Fewer elements in a row are likely to be in the second cache, which keeps up unasked.
constexpr std::int64_t least_prefetched_elements = 1 << 16;
/// The same goes for the code of fewer instructions.
constexpr std::size_t least_prefetched_body = 80000;

/// Writes one routine as a function.
class FunctionWriter {
 public:
  FunctionWriter(Assembler& assembler, const Plan& plan, const Routine& routine, bool reads_much)
      : assembler_(assembler),
        plan_(plan),
        routine_(routine),
        registers_(assembler, plan, routine),
        reads_much_(reads_much),
        remainder_(static_cast<int>(plan.extents[column_loop] % routine.layout.step())) {}

  /// Gives the function's entry.
  std::size_t write(std::size_t fallback) {
    const std::size_t entry = assembler_.begin_function(routine_.layout, fallback);
    routine_.layout.has_loops ? write_loops() : write_range(0, size());
    assembler_.end_function();
    return entry;
  }

  std::int64_t frame_bytes() const { return registers_.frame_bytes(); }

 private:
  Value size() const { return static_cast<Value>(routine_.code.size()); }
  DType type_of(Value value) const { return routine_.code[value].type; }

  void write_loops() {
    std::vector<Value> totals;
    for (Value position = routine_.loop_start; position < size(); ++position) {
      if (registers_.has_total(position)) totals.push_back(position);
      if (routine_.code[position].opcode == Opcode::accumulate && remainder_ != 0 &&
          fresh_.empty()) {
        for (int way = 0; way < routine_.layout.ways; ++way)
          fresh_.push_back(registers_.new_slot());
      }
    }
    assembler_.begin_rows();
    registers_.begin_row();
    write_range(0, routine_.loop_start);
    registers_.begin_loop();
    for (const Value total : totals) start_total(total);
    assembler_.begin_columns(plan_.tile_columns >= 16 * routine_.layout.step(), fresh_);
    prefetch_next_tile();
    write_range(routine_.loop_start, size());
    registers_.end_turn();
    assembler_.end_columns(remainder_, fresh_);
    for (const Value total : totals) deliver_total(total);
    assembler_.end_rows();
  }

  // Memory would idle during the calls between segments, so each asks for its next tile.
  void prefetch_next_tile() {
    if (plan_.steps.size() == 1 || !reads_much_) return;
    for (Value position = routine_.loop_start; position < size(); ++position) {
      const Instruction& access = routine_.code[position];
      if (access.opcode != Opcode::load && access.opcode != Opcode::store) continue;
      if (plan_.walks[access.target].space != Walk::Space::buffer) continue;
      Memory next = registers_.address(access);
      next.offset += plan_.tile_columns * next.column_stride;
      assembler_.prefetch(next);
    }
  }

  // Asks for a line a page ahead, once in each line of code.
  void prefetch_code() {
    const auto here = static_cast<std::int64_t>(assembler_.size());
    if (std::exchange(code_line_, here / 64) != here / 64)
      assembler_.prefetch({here + 4096, code_base});
  }

  void write_range(Value begin, Value end) {
    for (Value position = begin; position < end; ++position) {
      const Instruction& instruction = routine_.code[position];
      if (is_resident(instruction)) continue;
      if (plan_.body.size() >= least_prefetched_body) prefetch_code();
      registers_.begin(position);
      if (is_effect(instruction.opcode)) {
        write_effect(position);
        registers_.finish();
      } else {
        registers_.finish(write_value(instruction));
      }
    }
  }

  Register write_value(const Instruction& instruction) {
    const auto [a, b, c] = instruction.operands;
    const Opcode opcode = instruction.opcode;
    if (opcode == Opcode::load) {
      const Register d = registers_.temporary();
      assembler_.load_bools(d, registers_.address(instruction));
      return d;
    }
    if (opcode != Opcode::select && b != no_value) {
      return c == no_value ? write_binary(opcode, a, b) : write_multiply_add(instruction);
    }
    const Register x = registers_.in_register(a);
    if (opcode == Opcode::select) {
      const Register y = registers_.in_register(b), z = registers_.in_register(c);
      const Register d = registers_.destination();
      assembler_.select(instruction.type, d, x, y, z);
      return d;
    }
    const Register d = registers_.destination();
    assembler_.unary(opcode, type_of(a), d, x);
    return d;
  }

  Register write_binary(Opcode opcode, Value a, Value b) {
    const bool commutes = opcode == Opcode::add || opcode == Opcode::multiply;
    const bool takes_memory = is_real_float(type_of(a)) &&
                              (commutes || opcode == Opcode::subtract || opcode == Opcode::divide);
    if (commutes && is_better_first(b, a)) std::swap(a, b);
    const Register x = registers_.in_register(a);
    const Source y = takes_memory ? registers_.anywhere(b) : registers_.in_register(b);
    const Register d = registers_.destination();
    assembler_.binary(opcode, type_of(a), d, x, y);
    return d;
  }

  // Only the second operand may be in memory.
  bool is_better_first(Value a, Value b) const {
    return registers_.is_in_register(a) && !registers_.is_in_register(b);
  }

  Register write_multiply_add(const Instruction& instruction) {
    auto [a, b, c] = instruction.operands;
    const auto fuse = [&](Fusion fusion, Register d, Register x, const Source& y) {
      assembler_.multiply_add(instruction.opcode, fusion, static_cast<Signs>(instruction.target),
                              instruction.type, d, x, y);
      return d;
    };
    const bool is_plain = instruction.opcode == Opcode::multiply;
    if (is_plain && (registers_.is_spent(b) || is_better_first(b, a))) std::swap(a, b);
    const Register x = registers_.in_register(a);
    if (is_plain && registers_.is_spent(a) && !registers_.is_spent(c)) {
      if (!registers_.is_in_register(b) && registers_.is_in_register(c)) {
        return fuse(Fusion::times_source, x, registers_.in_register(c), registers_.anywhere(b));
      }
      const Register y = registers_.in_register(b);
      return fuse(Fusion::adding_source, x, y, registers_.anywhere(c));
    }
    const Register d = registers_.is_spent(c) ? registers_.in_register(c) : registers_.temporary();
    assembler_.move(instruction.type, d, registers_.as_it_is(c));
    return fuse(Fusion::into_addend, d, x,
                is_plain ? registers_.anywhere(b) : registers_.in_register(b));
  }

  void write_effect(Value position) {
    const Instruction& instruction = routine_.code[position];
    const Register x = registers_.in_register(instruction.operands[0]);
    if (instruction.opcode == Opcode::accumulate) return write_accumulation(position, x);
    if (instruction.opcode == Opcode::store) {
      const Memory to = registers_.address(instruction);
      return instruction.type == boolean ? assembler_.store_bools(to, x)
                                         : assembler_.store(instruction.type, to, x);
    }
    if (instruction.type == boolean) return assembler_.fail_unless(x, instruction.target);
    assembler_.fail_if_nan(instruction.type, x, registers_.in_register(instruction.operands[1]));
  }

  void write_accumulation(Value position, Register term) {
    const Instruction& instruction = routine_.code[position];
    const DType type = type_of(instruction.operands[0]);
    if (!fresh_.empty()) {
      const Register mask = registers_.temporary(), counted = registers_.temporary();
      assembler_.move(boolean, mask, fresh_[(position - routine_.loop_start) % fresh_.size()]);
      assembler_.move(type, counted, assembler_.identity(instruction.reduction, type));
      assembler_.select(type, counted, mask, term, counted);
      term = counted;
    }
    const Register spare = registers_.is_in_register(position) ? term : registers_.temporary();
    combine(instruction.reduction, type,
            registers_.has_total(position) ? registers_.as_it_is(position)
                                           : registers_.address(instruction),
            term, spare);
  }

  void combine(Reduction reduction, DType type, const Source& total, Register term,
               Register spare) {
    const Register d = total.reg == no_register ? spare : total.reg;
    assembler_.move(type, d, total);
    assembler_.binary(opcode_of(reduction), type, d, d, term);
    if (total.reg == no_register) assembler_.store(type, total.memory, d);
  }

  // Outside the loop only pinned registers hold anything, and those are the highest.
  static constexpr Register first_free = 0, second_free = 1;

  void start_total(Value position) {
    const Instruction& instruction = routine_.code[position];
    const DType type = type_of(instruction.operands[0]);
    const Source total = registers_.as_it_is(position);
    const Register d = total.reg == no_register ? first_free : total.reg;
    assembler_.move(type, d, assembler_.identity(instruction.reduction, type));
    if (total.reg == no_register) assembler_.store(type, total.memory, d);
  }

  void deliver_total(Value position) {
    const Instruction& instruction = routine_.code[position];
    const DType type = type_of(instruction.operands[0]);
    const int lanes = routine_.layout.lanes, element = routine_.layout.bytes_of(type);
    assembler_.move(type, first_free, registers_.as_it_is(position));
    for (int bytes = lanes * element; bytes > element; bytes /= 2) {
      assembler_.swap_halves(type, second_free, first_free, bytes);
      assembler_.binary(opcode_of(instruction.reduction), type, first_free, first_free,
                        second_free);
    }
    assembler_.set_lanes(1);
    if (type != instruction.type) assembler_.unary(Opcode::cast, type, first_free, first_free);
    combine(instruction.reduction, instruction.type, registers_.address(instruction), first_free,
            second_free);
    assembler_.set_lanes(lanes);
  }

  Assembler& assembler_;
  const Plan& plan_;
  const Routine& routine_;
  Registers registers_;
  bool reads_much_;
  int remainder_;
  std::int64_t code_line_ = 0;
  std::vector<Memory> fresh_;  // the lanes that an accumulation has not had yet
};

// A bound, of which only the pages that are written take memory.
std::size_t most_code_bytes(const std::vector<Runner>& runners) {
  std::size_t bytes = preamble_bytes;
  for (const Runner& runner : runners) {
    const std::size_t ways = runner.plan.is_straight() ? 1 : most_ways;
    bytes += 2048 * runner.plan.steps.size() + 640 * ways * runner.plan.body.size();
  }
  return bytes;
}

void write_segments(Assembler& assembler, Runner& runner) {
  const Plan& plan = runner.plan;
  const auto is_far = [&](const Instruction& made) {
    return has_stream(made.opcode) && plan.walks[made.target].space == Walk::Space::buffer &&
           plan.moves_along(made.target, column_loop);
  };
  const bool reads_much =
      plan.tile_columns < plan.extents[column_loop] &&
      std::count_if(plan.body.begin(), plan.body.end(), is_far) * plan.extents[column_loop] >=
          least_prefetched_elements;
  const auto write = [&](const Routine& routine, std::size_t fallback) {
    FunctionWriter writer(assembler, plan, routine, reads_much);
    const std::size_t entry = writer.write(fallback);
    runner.frame_bytes = std::max(runner.frame_bytes, writer.frame_bytes());
    return entry;
  };
  for (Step& step : runner.plan.steps) {
    auto* const segment = std::get_if<Segment>(&step);
    if (segment == nullptr) continue;
    segment->entry = write(exact_routine(plan, *segment, assembler.has_avx512()), 0);
    if (const auto hopeful = hopeful_routine(plan, *segment, assembler.has_avx512())) {
      segment->entry = write(*hopeful, segment->entry);
    }
  }
}

}  // namespace

Pages write_machine_code(std::vector<Runner>& runners, kernels::Isa isa) {
  if (isa == kernels::Isa::baseline || runners.empty()) return {};
  Pages pages(most_code_bytes(runners));
  const auto assembler = make_assembler(pages.data(), pages.size(), isa == kernels::Isa::avx512);
  if (assembler == nullptr) return {};
  for (Runner& runner : runners) {
    runner.code = pages.data();
    write_segments(*assembler, runner);
  }
  pages.seal(assembler->size());
  return pages;
}

}  // namespace xtape::detail::scalar::x86
