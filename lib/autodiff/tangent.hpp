// Forward mode, from the same rules as reverse mode.
#pragma once

#include "dispatch/recorder.hpp"

namespace xtape::detail {

/// A user's rule that forward mode cannot use, since it is not written in ops.
struct OpaqueRuleError : GradientError {
  using GradientError::GradientError;
};

/// The tangents of an op's outputs from those of its inputs, which it may use up. Undefined stands
/// for zero. With `exact`, a user's rule that is not linear in its gradient, and so would give
/// another Jacobian in reverse mode, is an OpaqueRuleError too.
void push_tangents(const Entry& entry, Tensor* inputs, Tensor* outputs, const RunningRules& rules,
                   bool exact = false);

/// The same for tangents that have `count` rows each, if the op's calculus and batching rule give
/// them at once. If not it is false, and has used nothing up.
bool push_rows_of_tangents(const Entry& entry, Tensor* inputs, Tensor* outputs,
                           const RunningRules& rules, std::int64_t count);

/// One level of forward mode. It computes each op's tangents as the op runs, unseen by itself and
/// by recorders that started later, and keeps them on the outputs.
class ForwardLevel final : public Recorder {
 public:
  ForwardLevel() { join(); }

  /// Gives a tangent to a tensor that the caller has just made.
  void seed(const Tensor& x, const Tensor& tangent) const;
  /// Undefined if none reached `x`. A GradientError if it came through an op that has no rule.
  Tensor tangent_of(const Tensor& x) const;
  bool has_read_out() const { return has_read_out_; }
  void stop() { leave(); }

  void record(const OpCall& call) override;
  bool note_read_out(const Tensor& x) override;
  bool tracks(const Tensor& x) const override;
  using Recorder::tracks;

 private:
  template <class InputCount, class OutputCount>
  void follow(const OpCall& call, InputCount input_count, OutputCount output_count) const;

  bool has_read_out_ = false;
};

}  // namespace xtape::detail
