// An op with its type erased: all that tapes, programs and the registry know of it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/region.hpp"
#include "core/small_array.hpp"
#include "core/span.hpp"
#include "core/storage.hpp"
#include "xtape/registry.hpp"

namespace xtape::detail {

class Backward;
class Batch;
class Call;
class Fields;
class Recorded;

using Inputs = Span<const Tensor* const>;

/// A list of tensors as `Inputs`.
class Addresses {
 public:
  explicit Addresses(Span<const Tensor> tensors) : size_(tensors.size()), addresses_(size_) {
    for (std::size_t i = 0; i < size_; ++i) addresses_[i] = &tensors[i];
  }
  operator Inputs() { return {addresses_.data(), size_}; }

 private:
  std::size_t size_;
  SmallArray<const Tensor*, 16> addresses_;
};

/// `Inputs` as a list of tensors.
Tensors copies_of(Inputs inputs);

/// A gradient function of a user's.
struct UsersRule {
  GradientFunction function;
  /// An id from when it was made. One made while a function is traced may refer to that call's
  /// tensors and locals, so a program cannot keep it.
  std::uint64_t born;
};
using SharedRule = std::shared_ptr<const UsersRule>;

/// How an op is differentiated. Reverse mode runs `backward`; forward mode goes by this.
enum class Calculus : std::uint8_t {
  elementwise,  // holomorphic, each output element from the same element of each input:
                // forward mode applies `backward` to each tangent
  linear,       // in all its inexact inputs together: forward mode runs the op on the tangents
  bilinear,     // in inputs 0 and 1: forward mode runs the op once for each
  general,      // forward mode uses `tangent`, if the op has one, or differentiates `backward`
  cut,          // no gradient, on purpose
  composite     // `forward` is written in other ops, and they are what is recorded
};

/// How an op runs on many rows at once, each mapped input having the rows along its first axis.
enum class Batching : std::uint8_t {
  own,          // by its `batch`, or else once for each row
  elementwise,  // it broadcasts its inputs, so they need only be given one rank
  leading       // it takes any leading axes that all its inputs share
};

/// What a tape keeps for the rules. Combine with `|`. Integer and bool inputs are always kept.
namespace saves {
inline constexpr std::uint32_t nothing = 0;
constexpr std::uint32_t input(int index) { return 1U << index; }
inline constexpr std::uint32_t inputs = 0xFF;  // bit 7 stands for all later ones too
inline constexpr std::uint32_t outputs = 1U << 8;
inline constexpr std::uint32_t crosswise = 1U << 9;  // input 0 if 1 is tracked, and 1 if 0 is
}  // namespace saves

/// `state` points to the op's struct, and the members are those that dispatch/op.hpp describes. A
/// function is null if the op lacks it.
struct OpDef {
  const char* name;
  const char* alias;
  const char* function;
  DTypeSet dtypes;
  Calculus calculus;
  Batching batching;
  bool refuses_values;
  bool ignores_values;
  bool is_pure;
  std::uint8_t own_inputs, own_outputs;
  std::uint32_t saved;
  std::uint32_t state_size;
  void (*copy_state)(void* to, const void* from);
  void (*destroy_state)(void* state);
  /// `run`, or `run_over` if `spent`, which is then an input that the caller will not use again.
  /// False if the outputs are not as many as there is room for.
  bool (*run)(const void* state, Inputs inputs, Span<Tensor> outputs, Tensor* spent);
  void (*backward)(const void* state, Backward& step);
  void (*tangent)(const void* state, const Recorded& op, const Tensor* tangents, Tensor* outputs);
  bool (*batch)(const void* state, Batch& rows, Span<Tensor> outputs);
  Region (*region)(const void* state, const Shape& input, const Shape& output);
  Tensors (*expand)(const void* state, const Tensors& inputs);
  void (*fields)(void* state, Fields& field);
  Tensors (*call)(const Call& call);
  mutable std::atomic<bool> has_registered_rule;

  /// The name that a user knows it by.
  const char* caller() const { return function != nullptr ? function : name; }
};

}  // namespace xtape::detail
