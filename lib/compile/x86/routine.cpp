#include "compile/x86/routine.hpp"

#include <algorithm>

#include "compile/scalar/eager.hpp"
#include "compile/x86/lanes.hpp"

namespace xtape::detail::scalar::x86 {
namespace {

/// How many instructions may follow one out of their turn. A long chain of them would leave the
/// processor nothing independent to overlap.
constexpr int most_brought_forward = 12;
/// And how many may wait for the one that needs them.
constexpr int most_put_off = 8;

bool hides_nan(Opcode opcode) {
  return is_comparison(opcode) || opcode == Opcode::select || is_effect(opcode);
}

class Arranger {
 public:
  Arranger(const Plan& plan, const Segment& segment, bool has_avx512)
      : plan_(plan),
        body_(plan.body.begin() + segment.first, plan.body.begin() + segment.first + segment.count),
        facts_(segment.count),
        has_avx512_(has_avx512),
        routine_{layout_of(plan, segment, has_avx512), {}} {
    for (Value value = 0; value < body_.size(); ++value) {
      const Instruction& instruction = body_[value];
      bool is_invariant = !plan.is_straight() && !is_effect(instruction.opcode) &&
                          (instruction.opcode != Opcode::load ||
                           !plan.moves_along(instruction.target, column_loop));
      for (const Value operand : instruction.operands) {
        if (operand == no_value) break;
        is_invariant = is_invariant && facts_[operand].is_invariant;
        ++facts_[operand].uses;
        facts_[operand].users ^= value;
      }
      facts_[value].is_invariant = is_invariant;
      if (instruction.opcode == Opcode::store) facts_[instruction.operands[0]].store = value;
    }
  }

  /// Makes the guarded ops plain, and tells whether that saves more than the checks cost.
  bool drop_guards() {
    std::size_t guards = 0, checks = 0;
    for (Value value = 0; value < body_.size(); ++value) {
      Instruction& instruction = body_[value];
      for (const Value operand : instruction.operands) {
        if (operand == no_value || !facts_[operand].is_suspect) continue;
        facts_[value].is_suspect = !hides_nan(instruction.opcode);
        checks += hides_nan(instruction.opcode) ? 1 : 0;
      }
      if (!is_guarded(instruction.opcode)) continue;
      instruction.opcode = instruction.opcode == Opcode::xdivy ? Opcode::divide : Opcode::multiply;
      facts_[value].is_suspect = true;
      ++guards;
    }
    return guards > (routine_.layout.lanes == 1 ? checks / 2 : 2 * checks);
  }

  Routine finish() && {
    for (Value value = 0; value < body_.size(); ++value) contract(value);
    routine_.code.reserve(body_.size());
    for (Value value = 0; routine_.layout.has_loops && value < body_.size(); ++value) {
      if (facts_[value].is_invariant && is_waiting(value)) place(value);
    }
    routine_.loop_start = static_cast<Value>(routine_.code.size());
    for (Value value = 0; value < body_.size(); ++value) {
      if (!is_waiting(value) || is_resident(body_[value]) || put_off(value)) continue;
      place_with_followers(value);
    }
    if (unchecked_ != no_value) check_pair(unchecked_, unchecked_);
    interleave(routine_, plan_);
    return std::move(routine_);
  }

 private:
  struct Facts {
    std::uint32_t uses = 0;     // that are not placed yet
    Value users = 0;            // the exclusive or of those, which is the last when one is left
    Value store = no_value;     // one of its users
    Value position = no_value;  // in the routine
    std::uint8_t put_off = 0;   // how many instructions placing it will place, if it was
    bool is_invariant = false, is_suspect = false, is_absorbed = false;
  };

  bool is_waiting(Value value) const {
    return facts_[value].position == no_value && !facts_[value].is_absorbed;
  }

  bool is_users_product(Value value) const {
    const Instruction& made = body_[value];
    return made.opcode == Opcode::multiply && made.operands[2] == no_value &&
           !facts_[value].is_suspect;
  }

  // Turns a sum with a product that nothing else uses into a multiply-add.
  void contract(Value value) {
    Instruction& sum = body_[value];
    if (sum.opcode != Opcode::add && sum.opcode != Opcode::subtract) return;
    // Programs count on a * b - c * d being 0 when the two are equal, as under a square root.
    if (sum.opcode == Opcode::subtract && is_users_product(sum.operands[0]) &&
        is_users_product(sum.operands[1]))
      return;
    for (const int side : {1, 0}) {
      const Value term = sum.operands[side];
      const Instruction& product = body_[term];
      const Signs signs = sum.opcode == Opcode::add ? both_added
                          : side == 1               ? product_negated
                                                    : addend_negated;
      const bool can_mask = has_avx512_ && signs != addend_negated;
      const bool is_product =
          product.opcode == Opcode::multiply ||
          (can_mask && is_guarded(product.opcode) && product.opcode != Opcode::xdivy);
      if (!is_product || product.operands[2] != no_value || facts_[term].uses != 1 ||
          facts_[term].is_invariant != facts_[value].is_invariant) {
        continue;
      }
      sum.opcode = product.opcode;
      sum.operands = {product.operands[0], product.operands[1], sum.operands[1 - side]};
      sum.target = signs;
      for (const int i : {0, 1}) facts_[product.operands[i]].users ^= term ^ value;
      facts_[term].is_absorbed = true;
      return;
    }
  }

  // Straight code runs out of registers, and a value that is made long before its first use is
  // spilled meanwhile. So it waits for that use, unless making it frees more registers than it
  // takes.
  bool put_off(Value value) {
    const Instruction& instruction = body_[value];
    if (routine_.layout.has_loops || is_effect(instruction.opcode) ||
        facts_[value].store != no_value) {
      return false;
    }
    int count = 1, freed = 0;
    for (const Value operand : instruction.operands) {
      if (operand == no_value || is_resident(body_[operand])) continue;
      if (is_waiting(operand)) count += facts_[operand].put_off;
      if (!is_waiting(operand) && facts_[operand].uses == 1) ++freed;
    }
    if (count > most_put_off || freed > 1) return false;
    facts_[value].put_off = static_cast<std::uint8_t>(count);
    return true;
  }

  bool is_put_off(Value value) const { return facts_[value].put_off != 0 && is_waiting(value); }

  Value append(const Instruction& instruction) {
    routine_.code.push_back(instruction);
    return static_cast<Value>(routine_.code.size() - 1);
  }

  void check_pair(Value a, Value b) {
    append({Opcode::check, routine_.code[a].type, {}, {a, b, no_value}});
    unchecked_ = no_value;
  }

  // One instruction checks two values, so every other one waits for the next.
  void check(Value position) {
    if (unchecked_ != no_value) {
      if (routine_.code[unchecked_].type == routine_.code[position].type) {
        return check_pair(unchecked_, position);
      }
      check_pair(unchecked_, unchecked_);
    }
    unchecked_ = position;
  }

  void place(Value value) {
    Instruction instruction = body_[value];
    for (const Value operand : instruction.operands) {
      if (operand != no_value && is_put_off(operand)) place(operand);
    }
    for (Value& operand : instruction.operands) {
      if (operand == no_value) break;
      Facts& facts = facts_[operand];
      if (facts.position == no_value) facts.position = append(body_[operand]);  // a resident one
      if (facts.is_suspect && hides_nan(instruction.opcode)) {
        facts.is_suspect = false;
        check(facts.position);
      }
      --facts.uses;
      facts.users ^= value;
      operand = facts.position;
    }
    facts_[value].position = append(instruction);
  }

  bool is_ready(Value value) const {
    const auto& operands = body_[value].operands;
    return is_waiting(value) && std::all_of(operands.begin(), operands.end(), [&](Value operand) {
             return operand == no_value || !is_waiting(operand) || is_put_off(operand) ||
                    is_resident(body_[operand]);
           });
  }

  // An instruction that is the last to use a value needs no further register, so it goes as soon as
  // it can, while that value is still in one.
  void place_with_followers(Value first) {
    int followers = 0;
    for (next_.assign(1, first); !next_.empty();) {
      const Value value = next_.back();
      next_.pop_back();
      if (!is_waiting(value)) continue;
      place(value);
      if (facts_[value].store != no_value) place(facts_[value].store);
      const auto& [a, b, c] = body_[value].operands;
      for (const Value held : {a, b, c, value}) {
        if (held == no_value || facts_[held].uses != 1 || facts_[held].is_invariant) continue;
        if (followers == most_brought_forward || !is_ready(facts_[held].users)) continue;
        next_.push_back(facts_[held].users);
        ++followers;
      }
    }
  }

  const Plan& plan_;
  std::vector<Instruction> body_;
  std::vector<Facts> facts_;
  bool has_avx512_;
  Routine routine_;
  std::vector<Value> next_;
  Value unchecked_ = no_value;
};

}  // namespace

Routine exact_routine(const Plan& plan, const Segment& segment, bool has_avx512) {
  return Arranger(plan, segment, has_avx512).finish();
}

std::optional<Routine> hopeful_routine(const Plan& plan, const Segment& segment, bool has_avx512) {
  bool has_guards = false;
  for (std::size_t i = segment.first; i < segment.first + segment.count; ++i) {
    if (plan.body[i].opcode == Opcode::accumulate) return std::nullopt;  // it cannot run twice
    has_guards = has_guards || is_guarded(plan.body[i].opcode);
  }
  if (!has_guards) return std::nullopt;
  Arranger arranger(plan, segment, has_avx512);
  if (!arranger.drop_guards()) return std::nullopt;
  return std::move(arranger).finish();
}

}  // namespace xtape::detail::scalar::x86
