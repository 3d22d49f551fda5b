// A compiled program as one op, whose derivatives are compiled programs too.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "compile/optimized.hpp"
#include "dispatch/recorder.hpp"

namespace xtape::detail {

struct RecordedCall;

class Routine : public std::enable_shared_from_this<Routine> {
 public:
  /// It must be held by a shared_ptr.
  explicit Routine(std::shared_ptr<const Program> program);

  /// The program's outputs, or `Diverged`. A tape gets one entry, whose inputs include those of
  /// the program's constants that it tracks. A tracer sees the program's own ops.
  void run(Inputs inputs, Span<Tensor> outputs) const {
    XTAPE_LIKELY(!thread_is_observed) ? run_unobserved(inputs, outputs)
                                      : run_observed(inputs, outputs);
  }

  const std::shared_ptr<const Program>& program() const { return program_; }

  /// Null if the program must run op by op: it guards the very bits of a float, which fused
  /// arithmetic would round otherwise.
  const Optimized* optimized() const { return optimized_ ? &*optimized_ : nullptr; }

 private:
  struct AsOp;

  void run_unobserved(Inputs inputs, Span<Tensor> outputs) const {
    optimized_ ? optimized_->run(inputs, outputs) : run_op_by_op(*program_, inputs, outputs);
  }
  void run_observed(Inputs inputs, Span<Tensor> outputs) const;
  /// What `derivative(arguments)` gives, by a program that is kept under `key` if one can be made.
  Tensors run_derivative(const std::vector<Slot>& key,
                         FunctionRef<Tensors(const Tensors&)> derivative,
                         const Tensors& arguments) const;

  std::shared_ptr<const Program> program_;
  std::optional<Optimized> optimized_;
  std::vector<Slot> captures_;  // the constants that something else holds, and so may watch
  mutable std::mutex mutex_;
  mutable std::map<std::vector<Slot>, std::shared_ptr<const RecordedCall>> derivatives_;
};

}  // namespace xtape::detail
