// The tape: the ops that took a tracked tensor, in the order in which they ran.
//
// A tensor is *tracked* if it is watched, or is the output of a recorded op. The tape keeps a Value
// for each, and an Entry for each op, with only the tensors that its rule reads. Since entries are
// in order, a sweep needs no sort and no recursion, and freeing them is a loop.
//
// The first tape to record an op writes its Value into the output's header. Watched tensors,
// Variables, and outputs that an outer tape got to first are found through a table.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/arena.hpp"
#include "core/id_table.hpp"
#include "dispatch/recorder.hpp"
#include "xtape/tape.hpp"

namespace xtape::detail {

inline bool is_tracked(const Value* value) {
  return value != nullptr && value->index != Value::untracked;
}

class Tape final : public Recorder {
 public:
  /// The Values from `first_value` on were made inside this NameScope.
  struct Scope {
    std::uint32_t first_value;
    std::string prefix;
  };
  struct WatchedVariable {
    Variable variable;
    Value* value;
  };

  /// A user's GradientTape.
  explicit Tape(TapeOptions options);
  /// The tape of one call of `grad` or its kin.
  Tape();
  ~Tape() override;

  Value* watch(const Tensor& x);
  Value* watch(const Variable& variable);
  void stop();
  void reset();

  Value* find(const Tensor& x) const {
    const Node& header = node(x);
    return header.tape == id() ? header.value : table_.find(header.id);
  }
  Value* find(const Variable& variable) const;

  void record(const OpCall& call) override;
  void record_read(const Variable& variable, const Tensor& value) override;
  bool note_read_out(const Tensor& x) override;
  bool tracks(const Tensor& x) const override { return find(x) != nullptr; }
  bool tracks(const Variable& variable) const override;
  int depth() const override { return options_.persistent ? 3 : 1; }

  /// One use of the tape. Unless the tape is persistent, it stops, and frees what it saved after.
  class Use {
   public:
    Use(Tape& tape, const char* function);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

   private:
    Tape& tape_;
  };

  /// Frees what an entry saved. Its place in the graph stays.
  static void release(Entry& entry, std::size_t edge_count) noexcept {
    for (Edge& edge : Span<Edge>(entry.edges, edge_count)) {
      if (edge.saved.defined()) edge.saved = Tensor();
    }
    if (entry.def->destroy_state != nullptr && entry.state != nullptr) {
      entry.def->destroy_state(std::exchange(entry.state, nullptr));
    }
    if (entry.rule) entry.rule.reset();
  }
  /// Says that a sweep has released every entry.
  void note_released() { released_ = true; }

  /// Those recorded so far. It stays valid while more are.
  Span<Entry* const> entries() const { return {entries_, entry_count_}; }
  std::uint32_t value_count() const { return value_count_; }
  /// How many of them are watched, and not computed.
  std::uint32_t leaf_count() const { return leaf_count_; }
  const TapeOptions& options() const { return options_; }
  const std::vector<WatchedVariable>& variables() const { return variables_; }
  const std::vector<Scope>& scopes() const { return scopes_; }
  bool has_read_out() const { return has_read_out_; }
  /// Whether it is plain that all it recorded is linear in what it watches.
  bool is_linear() const;

  /// Whether the tensor was made before this tape started, or after it stopped.
  bool is_from_outside(const Tensor& x) const {
    return node(x).id < id() || (!has_joined() && node(x).id > stopped_at_);
  }

  /// The op of an entry that reads a Variable.
  static const OpDef& read_op();

 private:
  Value* new_value(const Shape& shape, DType dtype, std::uint32_t index);
  Value* new_tracked_value(const Shape& shape, DType dtype);
  Entry& new_entry(const OpDef& def, std::size_t inputs, std::size_t outputs);
  void grow_entries();
  Value* track_output(Entry& entry, const Tensor& output);
  void append(const OpCall& call, Value* const* inputs, std::size_t count, std::size_t outputs);
  void note_scope();
  void keep_long_shape(Value& value, const Shape& shape);
  void release_entries() noexcept;
  void clear() noexcept;

  TapeOptions options_;
  bool is_transform_ = false, used_up_ = false, released_ = false;
  bool has_read_out_ = false, has_cut_ = false;
  int uses_in_progress_ = 0;
  std::uint32_t value_count_ = 0, leaf_count_ = 0;
  std::uint64_t stopped_at_ = 0, scope_version_ = 0;
  Entry** entries_ = nullptr;
  std::size_t entry_count_ = 0, entry_capacity_ = 0;
  Arena arena_;
  IdTable<Value*> table_;
  std::vector<Value*> values_with_long_shapes_;  // the only ones that need destroying
  std::vector<WatchedVariable> variables_;
  std::vector<Scope> scopes_;
};

struct TapeAccess {
  static Tape& tape(const GradientTape& tape) { return *tape.tape_; }
  static const std::vector<Operand>& list(const Sources& sources) { return sources.sources_; }
};

}  // namespace xtape::detail
