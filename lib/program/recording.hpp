// Recording a program by running a function.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/id_table.hpp"
#include "core/refusals.hpp"
#include "dispatch/tracer.hpp"
#include "program/program.hpp"

namespace xtape::detail {

/// Records this thread's ops from its construction until `finish`. It keeps no tensor but the
/// constants, so memory is freed, and written in place, as it would be. By default a draw or an
/// effect makes it give up, and what is read of a Variable is a constant.
class Recording : public Tracer {
 public:
  /// The most steps that a program has.
  static constexpr std::size_t most_steps = 4'000'000;

  enum class Scope : std::uint8_t {
    every_op,
    from_inputs  // a result that depends on no input is a constant, which outer tapes know
  };

  explicit Recording(Scope scope);

  /// Makes `x`, which has an identity of its own, the next input.
  void add_input(const Tensor& x);

  /// Whether `x` is an input, or the output of a step.
  bool tracks(const Tensor& x) const { return find(x).kind == Known::computed; }

  /// Stops, and gives the pruned program. Outputs may be undefined.
  std::shared_ptr<Program> finish(const Tensors& outputs);

  /// Why the program cannot stand for the function, or nothing if it can: "it sets the seed".
  const std::string& obstacle() const { return obstacle_; }
  /// Whether a step carries a user's rule that was made meanwhile, and so must not be called later.
  bool has_fleeting_rule() const { return has_fleeting_rule_; }

  void record(const OpCall& call) override;
  void record_rule(const OpCall& call) final;
  bool would_keep(const Tensor& x, Inputs inputs) const final;
  std::size_t mark() const final { return program_->steps.size(); }
  void record_users_code(std::size_t mark, const UsersCode& code, const Tensors& inputs,
                         const Tensors& outputs) final;
  void note_host_read(const Tensor& x) final;
  void note_read(const Variable& /*variable*/, Tensor& /*value*/) override {}
  void note_draw(const Tensor& key, std::uint64_t blocks) override;
  bool defer(const Effect& effect) override;
  void assume(const char* /*what*/, const void* /*owner*/,
              const std::function<bool()>& /*holds*/) override {}
  void give_up(const std::string& why) override;

 protected:
  /// Where `x` is, which makes it a constant if it is not known yet.
  Slot slot_of(const Tensor& x);
  /// Says that `x` is in the slot from now on.
  void bind(const Tensor& x, Slot slot);
  void add_step(const OpDef& def, const void* state, Span<const Slot> inputs,
                Span<const Tensor> outputs, bool is_hidden);
  /// Keeps the code of a user's that is running from becoming one step, which would repeat what
  /// has just been noted.
  void keep_code_open() { open_until_ = mark() + 1; }
  /// Records nothing more.
  void stop() { is_stopped_ = true; }
  bool is_stopped() const { return is_stopped_; }
  Program& program() { return *program_; }

 private:
  struct Known {
    enum Kind : std::uint32_t { unknown, constant, computed };
    Slot slot;
    Kind kind;
  };

  Known find(const Tensor& x) const { return known_.find(node(x).id); }
  bool is_relevant(Inputs inputs) const;
  void add_step_on(const OpDef& def, const void* state, Inputs inputs, Span<const Tensor> outputs,
                   bool is_hidden);
  void note_own_lease(std::uint64_t id);
  bool is_from_a_new_thread(const Tensor& x);
  bool is_closed(std::size_t mark, const std::vector<Slot>& inputs) const;

  Scope scope_;
  std::shared_ptr<Program> program_ = std::make_shared<Program>();
  Arena arena_;
  IdTable<Known> known_;
  std::vector<bool> varies_;  // by slot: it may have another value in another run
  // The slots whose steps went into a UsersCall, and which of its outputs each is, or `no_slot`.
  std::unordered_map<Slot, Slot> buried_;
  std::size_t open_until_ = 0;
  std::uint64_t first_new_lease_ = next_lease();
  std::uint64_t earlier_refusals_ = refusal_count();
  std::vector<std::uint64_t> own_leases_;
  std::string obstacle_;
  bool has_fleeting_rule_ = false, is_stopped_ = false;
};

}  // namespace xtape::detail
