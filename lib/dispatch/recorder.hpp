// Whatever looks at a thread's ops: tapes, levels of forward mode, enclosures and tracers.
//
// A thread's recorders are kept in the order in which they started, and each op is shown to the
// active ones from the oldest on. They may end in any order. Tracers are told first, and always.
#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "core/observed.hpp"
#include "core/per_thread.hpp"
#include "dispatch/rule.hpp"
#include "xtape/variable.hpp"

namespace xtape::detail {

class Rehearsal;
class Replay;
class Tracer;
struct ThreadRecorders;

/// An op that has just run.
struct OpCall {
  const OpDef& def;
  const void* state;
  Inputs inputs;
  Span<const Tensor> outputs;
  const SharedRule& rule;  // a user's, or null
  const Tensor* spent;     // an input that nothing will see again, or null
  bool cuts;               // no gradient passes through it
};

/// Calls `f(inputs, outputs)`, with constants for a unary or a binary op, so that the compiler
/// unrolls its loops for them. On small tensors, those loops cost as much as the arithmetic.
template <class F>
__attribute__((always_inline)) inline void with_arity(std::size_t inputs, std::size_t outputs,
                                                      const F& f) {
  constexpr std::integral_constant<std::size_t, 1> one;
  constexpr std::integral_constant<std::size_t, 2> two;
  if (outputs == 1 && inputs == 2) return f(two, one);
  if (outputs == 1 && inputs == 1) return f(one, one);
  f(inputs, outputs);
}

/// What NoGrad and Pause act on.
class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;

  /// Grows with each observer that starts on a thread, and is never used again.
  std::uint64_t id() const { return id_; }

 protected:
  friend struct ThreadRecorders;
  friend class Pause;

  ~Observer() = default;

  ThreadRecorders* thread_ = nullptr;
  std::uint64_t id_ = 0;
  int pauses_ = 0;
};

/// What records ops in order to differentiate them.
class Recorder : public Observer {
 public:
  virtual ~Recorder() { leave(); }

  virtual void record(const OpCall& call) = 0;
  /// `value` is a new tensor that holds what was read.
  virtual void record_read(const Variable& /*variable*/, const Tensor& /*value*/) {}
  /// The elements of `x` left as C++ numbers. Returns whether older recorders need not be told.
  virtual bool note_read_out(const Tensor& x) = 0;

  virtual bool tracks(const Tensor& x) const = 0;
  virtual bool tracks(const Variable& /*variable*/) const { return false; }
  /// Its share of `recording_depth()`.
  virtual int depth() const { return 1; }

 protected:
  /// Starts looking at this thread's ops, under a new id.
  void join();
  void leave() noexcept;
  bool has_joined() const { return thread_ != nullptr; }
};

/// What is looking at a thread's ops, and how.
struct Observers {
  struct Override {
    const void* owner;
    const OpDef* def;
    SharedRule rule;
  };

  std::vector<Recorder*> recorders;
  std::vector<Tracer*> tracers;
  int no_grads = 0;         // NoGrads opened since the innermost MayRecord
  std::uint64_t floor = 0;  // observers with lower ids are under an earlier NoGrad
  int numerics_checks = 0;
  bool checks_rules_instead = false;
  const OpDef* running_rule = nullptr;  // the built-in op whose rule is running
  std::vector<Override> overrides;
  Replay* replay = nullptr;  // the innermost
};

struct ThreadRecorders : Observers {
  static ThreadRecorders& mine() { return PerThread<ThreadRecorders>::get(); }

  ThreadRecorders() = default;
  ThreadRecorders(const ThreadRecorders&) = delete;
  ThreadRecorders& operator=(const ThreadRecorders&) = delete;
  ~ThreadRecorders();

  bool is_active(const Observer& observer) const {
    return observer.pauses_ == 0 && observer.id_ >= floor && no_grads == 0;
  }
  bool checks_ops() const { return numerics_checks > 0 && !checks_rules_instead; }

  /// Brings `alone`, `recording` and the thread's flags up to date after any change.
  void refresh() noexcept;

  // The only active recorder, if there is one and nothing else needs a look as well.
  Recorder* alone = nullptr;
  bool recording = false;  // whether any recorder is active
  Rehearsal* rehearsal = nullptr;
  bool* observed = &thread_is_observed;
  bool* traced = &thread_has_tracer;
};

/// Whether an op run now might be differentiated by a recorder that exists.
bool is_recording();

/// Whether an active recorder follows `x`.
bool is_tracked_by_any(const Tensor& x);

/// The highest order to which an op run now can be differentiated: one for each tape and level of
/// forward mode, and three for a persistent tape, which can differentiate its own backward pass,
/// and for a program, which may be differentiated later.
int recording_depth();

/// Pauses the recorders that exist now and whose id is at least `first`. A tracer still sees the
/// ops, and notes that no gradient passes through them.
class Pause {
 public:
  explicit Pause(std::uint64_t first = 0);
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause();

 private:
  void change(int by) noexcept;

  ThreadRecorders& thread_;
  std::uint64_t first_, last_;
};

/// Lets recorders that start from now on record, even inside NoGrad.
class MayRecord {
 public:
  MayRecord();
  MayRecord(const MayRecord&) = delete;
  MayRecord& operator=(const MayRecord&) = delete;
  ~MayRecord();

 private:
  ThreadRecorders& thread_;
  int no_grads_;
  std::uint64_t floor_;
};

/// While it lives, the thread is as a new one would be: nothing records, and code inside may start
/// tapes and tracers of its own. It is for an op whose `forward` runs a user's function.
class Isolated {
 public:
  Isolated() : thread_(ThreadRecorders::mine()) { swap(); }
  Isolated(const Isolated&) = delete;
  Isolated& operator=(const Isolated&) = delete;
  ~Isolated() { swap(); }

 private:
  void swap() noexcept;

  Unobserved restores_flag_;
  ThreadRecorders& thread_;
  Observers others_;
};

/// Puts other GradientOverrides in place of this thread's while it lives.
class OtherOverrides {
 public:
  explicit OtherOverrides(std::vector<ThreadRecorders::Override> others = {})
      : others_(std::move(others)) {
    swap();
  }
  OtherOverrides(const OtherOverrides&) = delete;
  OtherOverrides& operator=(const OtherOverrides&) = delete;
  ~OtherOverrides() { swap(); }

 private:
  void swap() { others_.swap(ThreadRecorders::mine().overrides); }

  std::vector<ThreadRecorders::Override> others_;
};

/// While rules run, CheckNumerics looks at what they give and not at each op in them: an infinite
/// derivative that meets a zero gradient is no fault.
class RunningRules {
 public:
  RunningRules();
  RunningRules(const RunningRules&) = delete;
  RunningRules& operator=(const RunningRules&) = delete;
  ~RunningRules();

  /// Says whose rule runs next, so that a path which ends inside it is said to end at that op.
  void enter(const Entry& entry) const { thread_.running_rule = entry.rule ? nullptr : entry.def; }

  bool checks() const { return thread_.numerics_checks > 0; }

  /// `pass` is "backward pass" or "forward derivative".
  void check(const OpDef& def, const Tensor& result, const char* pass) const {
    if (checks()) check_finite(def, result, pass);
  }

 private:
  static void check_finite(const OpDef& def, const Tensor& result, const char* pass);

  ThreadRecorders& thread_;
  const OpDef* outer_rule_;
  bool was_checking_rules_;
};

/// The user's rule that stands in for an op's own, here and now, or null.
SharedRule users_rule(const OpDef& def);

/// Shows the recorders an op with this rule, which may be null. Its outputs were computed by other
/// ops, which they did not see.
void record_rule(const OpDef& def, const void* state, Inputs inputs, Span<const Tensor> outputs,
                 const SharedRule& rule);

/// The same values under new identities, which no recorder knows.
Tensors untracked_aliases(Span<const Tensor> tensors);

/// Tells the recorders and tracers that the elements of `x` are leaving as C++ numbers.
void note_read_out(const Tensor& x);

}  // namespace xtape::detail
