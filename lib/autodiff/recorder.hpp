// Whatever looks at a thread's ops: tapes, levels of forward mode, and enclosures.
//
// A thread's recorders are kept in the order in which they started, and each op is shown to the
// active ones from the oldest on. They may end in any order.
#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "autodiff/observe.hpp"
#include "core/per_thread.hpp"
#include "xtape/variable.hpp"

namespace xtape::detail {

class Replay;
struct ThreadRecorders;

/// An op that has just run.
struct OpCall {
  const OpDef& def;
  const void* state;
  Inputs inputs;
  Span<const Tensor> outputs;
  const SharedRule& rule;  // a user's, or null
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

class Recorder {
 public:
  Recorder() = default;
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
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

  /// Grows with each recorder that starts on a thread, and is never used again.
  std::uint64_t id() const { return id_; }

 protected:
  /// Starts looking at this thread's ops, under a new id.
  void join();
  void leave() noexcept;
  bool has_joined() const { return thread_ != nullptr; }

 private:
  friend struct ThreadRecorders;
  friend class Pause;

  ThreadRecorders* thread_ = nullptr;
  std::uint64_t id_ = 0;
  int pauses_ = 0;
};

struct ThreadRecorders {
  struct Override {
    const void* owner;
    const OpDef* def;
    SharedRule rule;
  };

  static ThreadRecorders& mine() { return PerThread<ThreadRecorders>::get(); }

  ThreadRecorders() = default;
  ThreadRecorders(const ThreadRecorders&) = delete;
  ThreadRecorders& operator=(const ThreadRecorders&) = delete;
  ~ThreadRecorders();

  bool is_active(const Recorder& recorder) const {
    return recorder.pauses_ == 0 && recorder.id_ >= floor && no_grads == 0;
  }
  bool checks_ops() const { return numerics_checks > 0 && !checks_rules_instead; }

  /// Brings `alone`, `recording` and `thread_is_observed` up to date after any change.
  void refresh() noexcept;

  std::vector<Recorder*> recorders;
  // The only active recorder, if there is one and CheckNumerics needs no look as well.
  Recorder* alone = nullptr;
  bool recording = false;   // whether any is active
  int no_grads = 0;         // NoGrads opened since the innermost MayRecord
  std::uint64_t floor = 0;  // recorders with lower ids are under an earlier NoGrad
  int numerics_checks = 0;
  bool checks_rules_instead = false;
  std::vector<Override> overrides;
  Replay* replay = nullptr;  // the innermost
  bool* observed = &thread_is_observed;
};

/// Pauses the recorders that exist now and whose id is at least `first`.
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

/// While rules run, CheckNumerics looks at what they give and not at each op in them: an infinite
/// derivative that meets a zero gradient is no fault.
class RunningRules {
 public:
  RunningRules();
  RunningRules(const RunningRules&) = delete;
  RunningRules& operator=(const RunningRules&) = delete;
  ~RunningRules();

  bool is_recording() const { return thread_.recording; }

  bool checks() const { return thread_.numerics_checks > 0; }

  /// `pass` is "backward pass" or "forward derivative".
  void check(const OpDef& def, const Tensor& result, const char* pass) const {
    if (checks()) check_finite(def, result, pass);
  }

 private:
  static void check_finite(const OpDef& def, const Tensor& result, const char* pass);

  ThreadRecorders& thread_;
  bool was_checking_rules_;
};

/// `record`, for an op whose rule is given here and not looked up.
void record_with_rule(const OpDef& def, const void* state, Inputs inputs,
                      Span<const Tensor> outputs, const SharedRule& rule);

/// Tells the recorders that the elements of `x` are leaving as C++ numbers.
void note_read_out(const Tensor& x);

}  // namespace xtape::detail
