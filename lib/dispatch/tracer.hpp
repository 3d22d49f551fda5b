// What a tracer is told while it records a function as a program. lib/program has the tracers.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "dispatch/recorder.hpp"
#include "dispatch/state.hpp"

namespace xtape::detail {

/// A user's op or rule, which a program may call as it is.
struct UsersCode {
  const char* name;
  std::uint64_t born;  // as a UsersRule's
  bool is_opaque;      // it must be called even if it turns out to be made of ops
  MultiFunction body;  // any of its inputs and outputs may be undefined
};

/// It sees every op, whether or not a recorder would.
class Tracer : public Observer {
 public:
  virtual ~Tracer() { leave(); }

  virtual void record(const OpCall& call) = 0;
  virtual void record_rule(const OpCall& call) = 0;
  /// Whether recording an op on these inputs would keep `x`, which is one of them, as a constant.
  virtual bool would_keep(const Tensor& x, Inputs inputs) const = 0;

  /// Where it stands, for `record_users_code`.
  virtual std::size_t mark() const = 0;
  /// The code has run since `mark`.
  virtual void record_users_code(std::size_t mark, const UsersCode& code, const Tensors& inputs,
                                 const Tensors& outputs) = 0;

  virtual void note_host_read(const Tensor& x) = 0;
  /// `value` is a new tensor with the Variable's present value. A tracer that has deferred a change
  /// to the Variable puts another in its place.
  virtual void note_read(const Variable& variable, Tensor& value) = 0;
  virtual void note_draw(const Tensor& key, std::uint64_t blocks) = 0;
  virtual bool defer(const Effect& effect) = 0;
  virtual void assume(const char* what, const void* owner, const std::function<bool()>& holds) = 0;
  virtual void give_up(const std::string& why) = 0;

 protected:
  void join();
  void leave() noexcept;
  /// Whether a recorder that started with it would miss an op run now.
  bool is_hidden() const { return !thread_->is_active(*this); }
};

/// Calls the code, and tells the tracers that it is a user's.
Tensors run_users_code(const UsersCode& code, const Tensors& inputs);

/// Copies of Variables' values and optimizers' states, which effects can be tried on.
class Rehearsal {
 public:
  /// While it lives, this thread reads and changes the copies, and nothing records.
  class Scope {
   public:
    explicit Scope(Rehearsal& rehearsal)
        : outer_(std::exchange(ThreadRecorders::mine().rehearsal, &rehearsal)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { ThreadRecorders::mine().rehearsal = outer_; }

   private:
    Unobserved unobserved_;
    Rehearsal* outer_;
  };

  std::map<const void*, std::shared_ptr<void>> copies;
};

}  // namespace xtape::detail
