// Passes over a tape, between some sources and some targets.
#pragma once

#include <cstdint>
#include <vector>

#include "autodiff/tape.hpp"
#include "core/pool.hpp"

namespace xtape::detail {

/// Each pass skips what does not lie between the sources and the targets. A null source or an
/// untracked target is unconnected, and an unconnected result is undefined.
class Sweep final : Backward::Sink {
 public:
  /// Gradients do not pass through `stops`. If `targets` are given, they are the only ones, and a
  /// sweep of a persistent tape takes no time for the entries that they do not come from.
  Sweep(Tape& tape, Span<Value* const> sources, Span<const Tensor> targets = {},
        Span<const Tensor> stops = {});
  Sweep(const Sweep&) = delete;
  Sweep& operator=(const Sweep&) = delete;
  ~Sweep();

  /// Whether a source leads to the value.
  bool reaches(const Value* value) const {
    return value != nullptr && value->index < count_ && (flags_[value->index] & reached) != 0;
  }

  /// Reverse mode: the gradient of each source, given that of each target. With `last_pass`, each
  /// entry is freed once it has run.
  void backward(Span<const Tensor> targets, const Tensor* seeds, Tensor* gradients, bool last_pass);

  /// Gives the tangents of an entry's outputs from those of its inputs, as `push_tangents` does.
  using Push =
      FunctionRef<void(const Entry&, Tensor* inputs, Tensor* outputs, const RunningRules&)>;

  /// Forward mode: the tangent of `target`, given that of each source.
  Tensor forward(const Tensor* seeds, const Tensor& target, Push push);

  /// Of the values that a source leads to. `most_bytes` are alive at one time of a forward pass.
  struct Extent {
    std::int64_t values = 0, elements = 0, most_bytes = 0;
  };
  Extent extent() const;

 private:
  enum Flag : std::uint8_t { reached = 1, is_source = 2, is_stop = 4 };

  void take(const Entry& entry, int input, Tensor&& gradient) override;
  Tensor& total(const Entry& entry, int input, Region* part) override;
  void done_with(const Entry& entry, int input) override;
  void keep_to_ancestors(Span<const Tensor> targets);
  template <class F>
  void for_each_index(const F& f) const;
  void count_uses(std::uint32_t* uses) const;
  void mark_reached(Span<const Tensor> stops);
  void step_back(const Entry& entry, std::size_t inputs, std::size_t outputs);
  void step_back_from_source(const Entry& entry, const bool* needed);
  void fit_and_take(const Entry& entry, int input, Tensor&& gradient);

  Tape& tape_;
  Span<Value* const> sources_;
  // A persistent tape grows while it is swept, so the sweep keeps to what was there at first.
  std::uint32_t count_;
  Span<Entry* const> entries_;
  // If it keeps to a part of the tape: those entries, and the only indices that are initialised.
  std::vector<Entry*> ancestors_;
  std::vector<std::uint32_t> indices_;
  bool is_partial_ = false, last_pass_ = false;
  RunningRules rules_;
  Scratch<std::uint8_t> flags_;
  Scratch<Tensor> totals_;  // by Value::index: gradients or tangents
};

/// What a rule gave for an input, checked, and summed over any axes along which that was broadcast.
Tensor fit_to_input(const Entry& entry, int input, Tensor&& gradient);

/// A tensor of 0 or 1 throughout.
Tensor filled(const Shape& shape, DType dtype, int value);

}  // namespace xtape::detail
