// A recorded op, and what a built-in op's rules see of it.
#pragma once

#include <cstdint>

#include "dispatch/op_def.hpp"

namespace xtape::detail {

struct Entry;

/// What a tape knows of one tensor or Variable.
struct Value {
  static constexpr std::uint32_t untracked = ~0U;

  Shape shape;
  Entry* producer;      // null if it is watched, and not computed
  const OpDef* cut_by;  // the last op that took this and gave no gradient
  std::uint32_t index;  // in a sweep's arrays
  DType dtype;
  bool read_out;  // by item() or to_vector()
};

/// One input or output of a recorded op.
struct Edge {
  Value* value;  // may be null if it is not tracked
  Tensor saved;  // undefined unless a rule reads it
};

/// One recorded op.
struct Entry {
  const OpDef* def;
  void* state;
  Edge* edges;  // the inputs, then the outputs
  std::uint32_t input_count, output_count;
  SharedRule rule;  // a user's, which takes the place of def->backward

  Span<Edge> inputs() const { return {edges, input_count}; }
  /// On a tape, their Values have consecutive indices.
  Span<Edge> outputs() const { return {edges + input_count, output_count}; }
};

/// A recorded op, as its rules see it.
class Recorded {
 public:
  explicit Recorded(const Entry& entry) : entry_(entry) {}

  int input_count() const { return static_cast<int>(entry_.input_count); }
  int output_count() const { return static_cast<int>(entry_.output_count); }

  /// Undefined unless the op saves it.
  const Tensor& input(int index) const { return entry_.edges[index].saved; }
  const Tensor& output(int index = 0) const { return input(input_count() + index); }

  /// Known whether saved or not, but for an elementwise op's inputs that need no gradient.
  const Shape& input_shape(int index) const {
    const Edge& edge = entry_.edges[index];
    return edge.value != nullptr ? edge.value->shape : edge.saved.shape();
  }
  DType input_dtype(int index) const {
    const Edge& edge = entry_.edges[index];
    return edge.value != nullptr ? edge.value->dtype : edge.saved.dtype();
  }
  const Shape& output_shape(int index = 0) const { return input_shape(input_count() + index); }
  DType output_dtype(int index = 0) const { return input_dtype(input_count() + index); }

  const Entry& entry() const { return entry_; }

 private:
  const Entry& entry_;
};

/// One step of a backward pass: the gradients of an op's outputs in, those of its inputs out.
class Backward : public Recorded {
 public:
  /// Where the gradients go.
  class Sink {
   public:
    virtual void take(const Entry& entry, int input, Tensor&& gradient) = 0;
    /// If `part` is not null, the total may be that of a tensor of which the input is a view, and
    /// `part` is then moved to where it lies in that.
    virtual Tensor& total(const Entry& entry, int input, Region* part) = 0;
    virtual void done_with(const Entry& /*entry*/, int /*input*/) {}

   protected:
    ~Sink() = default;
  };

  /// The rule may use up `grads`.
  Backward(const Entry& entry, Tensor* grads, const bool* needed, Sink& sink)
      : Recorded(entry), grads_(grads), needed_(needed), sink_(sink) {}

  /// The gradient of an output, in its shape but any layout. With several outputs, it is undefined
  /// for one that none flowed to.
  const Tensor& grad(int output = 0) const { return grads_[output]; }

  /// The same for its last use, so that an op may write over it.
  Tensor&& spend_grad(int output = 0) const { return std::move(grads_[output]); }

  /// Whether the input lies on a path from a source. A rule runs only if some input does.
  bool needs(int input) const { return needed_[input]; }

  /// Hands over the gradient of a needed input, in its dtype. The engine undoes broadcasting.
  void give(int input, Tensor gradient) const { sink_.take(entry(), input, std::move(gradient)); }

  /// Hands over the gradient of a part of a needed input, counted in its row-major order. It costs
  /// what the part does, however large the input is.
  void give_part(int input, Region part, const Tensor& gradient) const;

  /// The running total of a needed input's gradient, for `run_over` to add a few rows to.
  Tensor& total(int input) const { return sink_.total(entry(), input, nullptr); }

  /// Says that the rule will not read this saved input again, so that it may be freed at once.
  void done_with(int input) const { sink_.done_with(entry(), input); }

  /// Says, for the message about an unconnected source, that `op` passes no gradient to the input.
  void cut(int input, const OpDef& op) const {
    if (Value* value = entry().edges[input].value) value->cut_by = &op;
  }

  /// Runs the entry's rule: the user's, or else the op's own.
  void run();

  /// What the user's rule gives, from a gradient for each output that the user knows of.
  Tensors call_users_rule(const Tensors& grads) const;

 private:
  void run_users_rule();

  Tensor* grads_;
  const bool* needed_;
  Sink& sink_;
};

/// A user's rule for some op, apart from any tape: a function from the op's inputs, its outputs and
/// their gradients, in one list, to a gradient for each input.
MultiFunction detached_rule(const Entry& entry, const std::vector<bool>& needed);

}  // namespace xtape::detail
