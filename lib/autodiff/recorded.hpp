// A recorded op, and what a built-in op's rules see of it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/small_array.hpp"
#include "core/span.hpp"
#include "core/storage.hpp"
#include "xtape/registry.hpp"

namespace xtape::detail {

class Backward;
class Call;
class Recorded;

using Inputs = Span<const Tensor* const>;
using SharedRule = std::shared_ptr<const GradientFunction>;

/// A list of tensors as `Inputs`.
class Addresses {
 public:
  explicit Addresses(const Tensors& tensors) : size_(tensors.size()), addresses_(size_) {
    for (std::size_t i = 0; i < size_; ++i) addresses_[i] = &tensors[i];
  }
  operator Inputs() { return {addresses_.data(), size_}; }

 private:
  std::size_t size_;
  SmallArray<const Tensor*, 8> addresses_;
};

/// How an op is differentiated. Reverse mode runs `backward`; forward mode goes by this.
enum class Calculus : std::uint8_t {
  elementwise,  // holomorphic, each output element from the same element of each input:
                // forward mode applies `backward` to each tangent
  linear,       // in all its inexact inputs together: forward mode runs the op on the tangents
  bilinear,     // in inputs 0 and 1: forward mode runs the op once for each
  general,      // forward mode uses `tangent`, if the op has one, or differentiates `backward`
  cut,          // no gradient, on purpose
  composite     // `forward` is written in recordable ops, and they are what a tape records
};

/// What a tape keeps for the rules. Combine with `|`. Integer and bool inputs are always kept.
namespace saves {
inline constexpr std::uint32_t nothing = 0;
constexpr std::uint32_t input(int index) { return 1U << index; }
inline constexpr std::uint32_t inputs = 0xFF;  // bit 7 stands for all later ones too
inline constexpr std::uint32_t outputs = 1U << 8;
inline constexpr std::uint32_t crosswise = 1U << 9;  // input 0 if 1 is tracked, and 1 if 0 is
}  // namespace saves

/// An op's struct with its type erased. `state` points to such a struct.
struct OpDef {
  const char* name;
  const char* alias;
  const char* function;
  DTypeSet dtypes;
  Calculus calculus;
  std::uint32_t saved;
  std::uint32_t state_size;
  void (*copy_state)(void* to, const void* from);
  void (*destroy_state)(void* state);
  void (*backward)(const void* state, Backward& step);
  Tensor (*tangent)(const void* state, const Recorded& op, const Tensor* tangents);
  void (*rerun)(const void* state, Inputs inputs, Tensor* outputs);
  Attrs (*attributes)(const void* state);
  Tensors (*call)(const Call& call);
  mutable std::atomic<bool> has_registered_rule;
};

/// What a tape knows of one tensor or Variable.
struct Value {
  static constexpr std::uint32_t untracked = ~0U;

  Shape shape;
  const OpDef* cut_by;  // the last op that took this and gave no gradient
  std::uint32_t index;  // in a sweep's arrays
  DType dtype;
  bool is_leaf;   // watched, and not computed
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
    virtual const Tensor* accumulator(const Entry& /*entry*/, int /*input*/) { return nullptr; }
    virtual void done_with(const Entry& /*entry*/, int /*input*/) {}

   protected:
    ~Sink() = default;
  };

  Backward(const Entry& entry, const Tensor* grads, const bool* needed, Sink& sink)
      : Recorded(entry), grads_(grads), needed_(needed), sink_(sink) {}

  /// The gradient of an output, in its shape but any layout. With several outputs, it is undefined
  /// for one that none flowed to.
  const Tensor& grad(int output = 0) const { return grads_[output]; }

  /// Whether the input lies on a path from a source. A rule runs only if some input does.
  bool needs(int input) const { return needed_[input]; }

  /// Hands over the gradient of a needed input, in its dtype. The engine undoes broadcasting.
  void give(int input, Tensor gradient) const { sink_.take(entry(), input, std::move(gradient)); }

  /// The running total of a needed input's gradient, contiguous, for a rule to add a slice or
  /// gathered rows into. Null while the pass is itself being recorded: then use `give`.
  const Tensor* accumulator(int input) const { return sink_.accumulator(entry(), input); }

  /// Says that the rule will not read this saved input again, so that it may be freed at once.
  void done_with(int input) const { sink_.done_with(entry(), input); }

  /// Runs the entry's rule: the user's, or else the op's own.
  void run();

 private:
  void run_users_rule();

  const Tensor* grads_;
  const bool* needed_;
  Sink& sink_;
};

}  // namespace xtape::detail
