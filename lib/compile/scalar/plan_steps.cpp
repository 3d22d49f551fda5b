// Cuts a kernel's body into stages. Each has, in this order: transfers in, a segment, transfers
// out, and the calls and gathers whose results later stages use.
#include <algorithm>
#include <numeric>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "compile/scalar/plan.hpp"
#include "core/span.hpp"

namespace xtape::detail::scalar {
namespace {

using Stage = std::uint32_t;

bool ends_stage(const Instruction& instruction) {
  return instruction.opcode == Opcode::call || instruction.opcode == Opcode::gather;
}

/// The numbers below a count, sorted by their stages in linear time.
class ByStage {
 public:
  template <class StageOf>
  ByStage(std::size_t count, Stage stages, const StageOf& stage_of)
      : ends_(stages + 1), sorted_(count) {
    for (std::uint32_t i = 0; i < count; ++i) ++ends_[stage_of(i) + 1];
    std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
    for (std::uint32_t i = 0; i < count; ++i) sorted_[ends_[stage_of(i)]++] = i;
  }

  Span<const std::uint32_t> operator[](Stage stage) const {
    const std::uint32_t begin = stage == 0 ? 0 : ends_[stage - 1];
    return {sorted_.data() + begin, ends_[stage] - begin};
  }

 private:
  std::vector<std::uint32_t> ends_, sorted_;
};

class StepPlanner {
 public:
  StepPlanner(Plan& plan, Kernel kernel)
      : plan_(plan),
        body_(std::move(kernel.body)),
        functions_(std::move(kernel.functions)),
        facts_(body_.size()) {}

  void run() {
    assign_stages();
    group_calls();
    group_transfers();
    for (Value value = 0; value < body_.size(); ++value) {
      const Facts& facts = facts_[value];
      if (facts.block == none && !is_free(body_[value]) && facts.last_use > facts.stage) {
        lodge({&value, 1}, facts.stage, facts.last_use);
      }
    }
    const auto accumulates = [](const Instruction& x) { return x.opcode == Opcode::accumulate; };
    plan_tile(plan_, place_blocks(),
              stages_ + std::count_if(body_.begin(), body_.end(), accumulates));
    write_steps();
  }

 private:
  static constexpr std::uint32_t none = ~std::uint32_t{0};

  struct Facts {
    Stage stage = 0, first_use = none, last_use = 0;
    std::uint32_t block = none, member = 0;  // its temporary
    Value copy = no_value;                   // its latest position in the plan's body
  };

  /// Temporaries that lie side by side, from one stage to another. Bytes are for one iteration.
  struct Block {
    std::int64_t element_bytes, count;
    Stage first, last;
    std::int64_t offset = 0;

    std::int64_t bytes() const { return rounded_up(element_bytes * count, 8); }
  };

  /// Instructions that become one step.
  struct Group {
    Span<const Value> members;
    Stage stage;
    std::uint32_t arguments[3] = {none, none, none};  // blocks
  };

  bool is_strided(const Instruction& instruction) const {
    if (instruction.opcode != Opcode::load && instruction.opcode != Opcode::store) return false;
    const std::int64_t stride = plan_.walks[instruction.target].strides[column_loop];
    return plan_.uses_lanes && stride != size_of(instruction.type) &&
           (stride != 0 || instruction.opcode == Opcode::store);
  }

  /// Whether any segment can have it for nothing.
  static bool is_free(const Instruction& instruction) {
    return instruction.opcode == Opcode::constant || instruction.opcode == Opcode::load;
  }

  Stage first_possible(const Instruction& instruction) const {
    Stage stage = 0;
    for (const Value operand : instruction.operands) {
      if (operand == no_value) break;
      stage = std::max(stage, facts_[operand].stage + (ends_stage(body_[operand]) ? 1 : 0));
    }
    return stage;
  }

  // Calls come as early as they can, which brings independent ones together. The rest keep their
  // places among the calls as far as that allows, since a program's own order holds few values.
  void assign_stages() {
    for (Value value = 0; value < body_.size(); ++value) {
      facts_[value].stage = first_possible(body_[value]);
      stages_ = std::max(stages_, facts_[value].stage + 1);
    }
    std::vector<Stage> last_possible(body_.size(), stages_ - 1);
    for (auto value = static_cast<Value>(body_.size()); value-- > 0;) {
      const Stage last = ends_stage(body_[value]) ? facts_[value].stage : last_possible[value];
      for (const Value operand : body_[value].operands) {
        if (operand != no_value) last_possible[operand] = std::min(last_possible[operand], last);
      }
    }
    Stage current = 0;
    for (Value value = 0; value < body_.size(); ++value) {
      const Instruction& instruction = body_[value];
      Facts& facts = facts_[value];
      if (ends_stage(instruction)) {
        current = facts.stage + 1;
      } else if (!is_free(instruction)) {
        const Stage wanted =
            is_effect(instruction.opcode) ? 0 : std::min(current, last_possible[value]);
        facts.stage = std::max(wanted, first_possible(instruction));
      }
      for (const Value operand : instruction.operands) {
        if (operand == no_value) break;
        facts_[operand].first_use = std::min(facts_[operand].first_use, facts.stage);
        facts_[operand].last_use = std::max(facts_[operand].last_use, facts.stage);
      }
    }
  }

  std::uint32_t add_block(DType type, std::size_t count, Stage first, Stage last) {
    blocks_.push_back({size_of(type), static_cast<std::int64_t>(count), first, last});
    return static_cast<std::uint32_t>(blocks_.size() - 1);
  }

  /// Gives the values a new block.
  std::uint32_t lodge(Span<const Value> values, Stage first, Stage last) {
    const std::uint32_t block = add_block(body_[values[0]].type, values.size(), first, last);
    for (std::uint32_t i = 0; i < values.size(); ++i) {
      facts_[values[i]].block = block;
      facts_[values[i]].member = i;
    }
    return block;
  }

  /// Sorts the values by `key`, and gives the runs in which each `follows` the one before.
  template <class Key, class Follows>
  static std::vector<Span<const Value>> runs_of(std::vector<Value>& values, const Key& key,
                                                const Follows& follows) {
    std::sort(values.begin(), values.end(), [&](Value a, Value b) { return key(a) < key(b); });
    std::vector<Span<const Value>> runs;
    for (std::size_t begin = 0, end = 1; begin < values.size(); begin = end++) {
      while (end < values.size() && follows(values[end - 1], values[end])) ++end;
      runs.emplace_back(&values[begin], end - begin);
    }
    return runs;
  }

  void group_calls() {
    for (Value value = 0; value < body_.size(); ++value) {
      if (ends_stage(body_[value])) calls_.push_back(value);
    }
    const auto key = [&](Value v) { return std::tuple(facts_[v].stage, body_[v].target, v); };
    const auto follows = [&](Value a, Value b) {
      return body_[a].opcode == Opcode::call && body_[b].opcode == Opcode::call &&
             facts_[a].stage == facts_[b].stage && body_[a].target == body_[b].target;
    };
    for (const Span<const Value> members : runs_of(calls_, key, follows)) {
      const Instruction& first = body_[members[0]];
      Group group{members, facts_[members[0]].stage};
      Stage last = group.stage;
      for (const Value member : members) last = std::max(last, facts_[member].last_use);
      const std::uint32_t results = lodge(members, group.stage, last);
      const std::size_t arity = first.opcode == Opcode::gather ? 1 : first.operands.size();
      for (std::size_t i = 0; i < arity && first.operands[i] != no_value; ++i) {
        const DType type = body_[first.operands[i]].type;
        group.arguments[i] = i == 0 && type == first.type
                                 ? results
                                 : add_block(type, members.size(), group.stage, group.stage);
      }
      groups_.push_back(group);
    }
  }

  void group_transfers() {
    for (Value value = 0; value < body_.size(); ++value) {
      if (is_strided(body_[value])) transfers_.push_back(value);
    }
    const auto key = [&](Value v) {
      return std::tuple(body_[v].opcode, body_[v].target, body_[v].immediate);
    };
    const auto follows = [&](Value a, Value b) {
      return key(b) == std::tuple(body_[a].opcode, body_[a].target,
                                  body_[a].immediate + size_of(body_[a].type));
    };
    for (const Span<const Value> members : runs_of(transfers_, key, follows)) {
      const bool is_store = body_[members[0]].opcode == Opcode::store;
      Stage first = none, last = 0;
      for (const Value member : members) {
        first = std::min(first, is_store ? facts_[member].stage : facts_[member].first_use);
        last = std::max(last, is_store ? facts_[member].stage : facts_[member].last_use);
      }
      if (plan_.extents[row_loop] > 1 && is_same_in_each_row(body_[members[0]])) {
        first = 0;  // it is kept from one tile to the next
        last = stages_ - 1;
      }
      lodge(members, first, last);
      groups_.push_back({members, is_store ? last : first});
    }
  }

  bool is_same_in_each_row(const Instruction& instruction) const {
    return instruction.opcode == Opcode::load && !plan_.moves_along(instruction.target, row_loop);
  }

  /// Gives the bytes that an iteration needs in all.
  std::int64_t place_blocks() {
    const ByStage born(blocks_.size(), stages_, [&](std::uint32_t i) { return blocks_[i].first; });
    const ByStage dying(blocks_.size(), stages_, [&](std::uint32_t i) { return blocks_[i].last; });
    std::unordered_map<std::int64_t, std::vector<std::int64_t>> vacant;  // offsets, by size
    std::int64_t end = 0;
    for (Stage stage = 0; stage < stages_; ++stage) {
      for (const std::uint32_t i : born[stage]) {
        std::vector<std::int64_t>& offsets = vacant[blocks_[i].bytes()];
        if (offsets.empty()) offsets.push_back(std::exchange(end, end + blocks_[i].bytes()));
        blocks_[i].offset = offsets.back();
        offsets.pop_back();
      }
      for (const std::uint32_t i : dying[stage]) {
        vacant[blocks_[i].bytes()].push_back(blocks_[i].offset);
      }
    }
    return end;
  }

  Temporaries temporaries(std::uint32_t block, std::int64_t member = 0) const {
    if (block == none) return {};
    const Block& found = blocks_[block];
    const std::int64_t offset = (found.offset + member * found.element_bytes) * plan_.tile_size;
    return {offset - plan_.temporary_bytes, found.element_bytes};
  }

  /// A load or a store of a temporary.
  Instruction access(Opcode opcode, DType type, Temporaries place, bool has_rows = true) {
    std::uint32_t& walk = temporary_walks_[has_rows][__builtin_ctzl(dtype_size(type))];
    if (walk == 0) {
      Strides strides{};
      strides[row_loop] = has_rows ? plan_.tile_columns * size_of(type) : 0;
      strides[column_loop] = plan_.is_straight() ? 0 : size_of(type);
      plan_.walks.push_back({Walk::Space::temporaries, 0, strides});
      walk = static_cast<std::uint32_t>(plan_.walks.size());
    }
    return {opcode, type, {}, {no_value, no_value, no_value}, walk - 1, place.offset};
  }

  Value append(const Instruction& instruction) {
    plan_.body.push_back(instruction);
    return static_cast<Value>(plan_.body.size() - 1);
  }

  /// The value's position in the open segment, which fetches it if it has to.
  Value local(Value value) {
    Facts& facts = facts_[value];
    if (facts.copy == no_value || facts.copy < segment_start_) {
      const Instruction& made = body_[value];
      facts.copy = append(facts.block == none ? made
                                              : access(Opcode::load, made.type,
                                                       temporaries(facts.block, facts.member),
                                                       !is_same_in_each_row(made)));
    }
    return facts.copy - segment_start_;
  }

  void write_store(Value value, std::uint32_t block, std::uint32_t member) {
    Instruction store = access(Opcode::store, body_[value].type, temporaries(block, member));
    store.operands[0] = local(value);
    append(store);
  }

  void write_instruction(Value value) {
    Instruction instruction = body_[value];
    Facts& facts = facts_[value];
    if (is_free(instruction) || ends_stage(instruction)) return;
    if (is_strided(instruction)) {
      return write_store(instruction.operands[0], facts.block, facts.member);
    }
    for (Value& operand : instruction.operands) {
      if (operand != no_value) operand = local(operand);
    }
    facts.copy = append(instruction);
    if (facts.block != none) write_store(value, facts.block, facts.member);
  }

  void write_arguments(const Group& group) {
    for (std::size_t i = 0; i < 3 && group.arguments[i] != none; ++i) {
      for (std::uint32_t member = 0; member < group.members.size(); ++member) {
        write_store(body_[group.members[member]].operands[i], group.arguments[i], member);
      }
    }
  }

  Step step_of(const Group& group) const {
    const Instruction& first = body_[group.members[0]];
    const Temporaries own = temporaries(facts_[group.members[0]].block);
    const auto count = static_cast<std::int64_t>(group.members.size());
    const auto argument = [&](int i) { return temporaries(group.arguments[i]); };
    if (first.opcode == Opcode::call) {
      return Calls{
          functions_[first.target].kernel, count, own, {argument(0), argument(1), argument(2)}};
    }
    if (first.opcode == Opcode::gather) {
      const std::int64_t stride = body_[first.operands[1]].immediate * own.element_bytes;
      return Gather{first.target, first.immediate, stride, own, argument(0)};
    }
    return Transfer{first.opcode == Opcode::store, first.target, first.immediate, count, own};
  }

  void write_steps() {
    const ByStage values(body_.size(), stages_, [&](Value v) { return facts_[v].stage; });
    const ByStage groups(groups_.size(), stages_,
                         [&](std::uint32_t i) { return groups_[i].stage; });
    const auto write_groups = [&](Stage stage, bool loads) {
      for (const std::uint32_t i : groups[stage]) {
        if (is_free(body_[groups_[i].members[0]]) == loads)
          plan_.steps.push_back(step_of(groups_[i]));
      }
    };
    plan_.body.reserve(body_.size() + 3 * blocks_.size() + 2 * calls_.size());
    for (Stage stage = 0; stage < stages_; ++stage) {
      write_groups(stage, true);
      segment_start_ = static_cast<Value>(plan_.body.size());
      for (const Value value : values[stage]) write_instruction(value);
      for (const std::uint32_t i : groups[stage]) write_arguments(groups_[i]);
      plan_.steps.emplace_back(Segment{segment_start_, plan_.body.size() - segment_start_});
      write_groups(stage, false);
    }
  }

  Plan& plan_;
  std::vector<Instruction> body_;
  std::vector<Function> functions_;
  std::vector<Facts> facts_;
  Stage stages_ = 0;
  std::vector<Value> calls_, transfers_;  // what the groups' members point into
  std::vector<Group> groups_;
  std::vector<Block> blocks_;
  std::uint32_t temporary_walks_[2][4] = {};  // one past each, by its rows and its elements' size
  Value segment_start_ = 0;
};

}  // namespace

void plan_steps(Plan& plan, Kernel kernel) { StepPlanner(plan, std::move(kernel)).run(); }

}  // namespace xtape::detail::scalar
