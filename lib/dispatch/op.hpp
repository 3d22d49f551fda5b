// How a built-in op is defined: as one struct, whose members are its attributes and never change.
//
//   struct Roll : Op {
//     static constexpr auto name = "Roll";      // TensorFlow's
//     static constexpr auto function = "roll";  // the one that users call, for errors
//     static constexpr auto calculus = Calculus::linear;
//     std::int64_t shift;
//     int axis;
//
//     void fields(Fields& field) { field("shift", shift), field("axis", axis); }
//     Tensor forward(const Tensor& x) const;
//     void backward(Backward& step) const { step.give(0, roll(step.grad(), -shift, axis)); }
//     Tensor batch(Batch& rows) const { return roll(rows[0], shift, Batch::shifted(axis)); }
//   };
//
//   Tensor roll(const Tensor& x, std::int64_t shift, int axis) {
//     return run(Roll{{}, shift, axis}, x);
//   }
//
// `forward` takes some `const Tensor&`, or one list as `Inputs` or `const Tensors&`, and returns a
// Tensor or Tensors. It alone may read elements, and nothing sees the ops that it uses. The rules
// are written in ops and may ask for shapes only, which is what gives every higher order and lets a
// program that was recorded on some values run on others. An op that is `cut` or `composite` has no
// `backward`. A `batch` that returns nothing declines, and the op then runs once for each row.
//
// An op may add:
//   tangent(const Recorded&, const Tensor* tangents)  those of its outputs; undefined is zero
//   static Tensors call(const Call&)       where TensorFlow's arguments do not follow from `fields`
//   bool overwrite(target, inputs...)      `forward` in the elements of an input, for `run_over`
//   Region region(input shape, output shape)  where in its input a view's elements lie
//   expand(const Tensors&)                 a fused op's formula in plainer ones
//   static Tensor shortcut(inputs...)      `forward` with no checks, or undefined if it needs them
#pragma once

#include <new>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/check.hpp"
#include "core/observed.hpp"
#include "core/storage.hpp"
#include "dispatch/batch.hpp"
#include "dispatch/call.hpp"
#include "dispatch/fields.hpp"
#include "dispatch/op_traits.hpp"
#include "dispatch/rule.hpp"

namespace xtape::detail {

/// The defaults, which an op's struct hides with its own.
struct Op {
  /// Another name that reaches the same op.
  static constexpr const char* alias = nullptr;
  /// What input `typed_input` may be; anything else is a TypeError that lists these.
  static constexpr DTypeSet dtypes = any_dtype;
  static constexpr std::size_t typed_input = 0;
  /// If so, `forward` gets float32 in place of float16 and bfloat16, and its result is rounded.
  static constexpr bool widens_halves = false;
  static constexpr std::uint32_t saved = saves::nothing;
  static constexpr Batching batching = Batching::own;
  /// Whether `forward` may throw at some floats, as at a singular matrix, so that a program must
  /// run it even if its result is unused. Any op may at some integers.
  static constexpr bool refuses_values = false;
  /// Whether its result follows from its inputs' shapes and dtypes, and so is a program's constant.
  static constexpr bool ignores_values = false;
  /// False if it runs code that is not ours, and so cannot be merged with another or run early.
  static constexpr bool is_pure = true;
  /// How many of its last inputs and outputs serve its own rules, and are hidden from a user's.
  static constexpr std::uint8_t own_inputs = 0, own_outputs = 0;
};

/// The base of an op that the registry does not list, such as one that only rules run.
struct Unlisted : Op {
  static constexpr auto function = "gradient";
};

template <class Definition>
struct Erased;

/// Shows an op that has just run to everything that is looking. The outputs are unique. `spent` is
/// null, or the input whose elements became the result's.
void record(const OpDef& def, const void* state, Inputs inputs, Span<const Tensor> outputs,
            const Tensor* spent = nullptr);

/// Whether a user's rule stands in for this op's own, here and now.
bool is_overridden(const OpDef& def);

/// Whether an op may write over `target`, one of its inputs, with nothing the wiser.
bool may_overwrite(const OpDef& def, Inputs inputs, const Tensor& target);

/// Gives `target`, whose elements an op has written over, the identity of that op's result.
void finish_overwriting(const OpDef& def, const void* state, Inputs inputs, Tensor& target);

/// Runs `forward` on float32 copies of the inputs, if all the inexact ones have one half dtype.
void forward_widened(Inputs inputs, FunctionRef<Tensors(const Tensors&)> forward, Tensors& outputs);

/// An alias of an op's result. That of a composite op is recorded, to keep the path whole.
Tensor with_own_identity(const Tensor& result);

namespace op_traits {

template <class D>
void check(Inputs inputs) {
  if (inputs.size() <= D::typed_input) {
    fail<ValueError>(D::function, "expected at least ", D::typed_input + 1, " tensor, got ",
                     inputs.size());
  }
  for (const Tensor* input : inputs) check_defined(D::function, *input);
  if constexpr (D::dtypes != any_dtype) {
    check_dtype(D::function, node(*inputs[D::typed_input]).dtype, D::dtypes);
  }
}

template <class D>
Result<D> forward(const D& op, Inputs inputs) {
  return unpack<D>([&](const auto&... arguments) { return op.forward(arguments...); }, inputs);
}

template <class D>
__attribute__((noinline)) Result<D> compute_widened(const D& op, Inputs inputs) {
  Tensors outputs;
  forward_widened(
      inputs, [&](const Tensors& wide) { return list_of(forward(op, Addresses(wide))); }, outputs);
  if constexpr (std::is_same_v<Result<D>, Tensor>) {
    return std::move(outputs[0]);
  } else {
    return outputs;
  }
}

template <class D>
Result<D> compute(const D& op, Inputs inputs) {
  Result<D> result = [&] {
    if constexpr (D::widens_halves) {
      if (is_half(node(*inputs[D::typed_input]).dtype)) return compute_widened(op, inputs);
    }
    return forward(op, inputs);
  }();
  // Every result has an identity of its own, even where `forward` hands back an input.
  for (Tensor& output : span_of(result)) {
    if (!is_unique(output)) output = with_own_identity(output);
  }
  return result;
}

template <class D>
__attribute__((noinline)) Result<D> check_and_compute(const D& op, Inputs inputs) {
  check<D>(inputs);
  const Unobserved inside;
  return compute(op, inputs);
}

}  // namespace op_traits

/// The path of every op: checks the inputs, computes, and shows the result to whatever records.
template <class D>
__attribute__((always_inline)) inline op_traits::Result<D> run(const D& op, Inputs inputs) {
  using namespace op_traits;
  if constexpr (D::calculus == Calculus::composite) {
    if (!thread_is_observed || !is_overridden(Erased<D>::def)) {
      check<D>(inputs);
      return compute(op, inputs);
    }
  }
  Result<D> result = [&]() __attribute__((always_inline)) {
    if constexpr (has_shortcut<D>) {
      Tensor quick = unpack<D>(
          [](const auto&... all) __attribute__((always_inline)) { return D::shortcut(all...); },
          inputs);
      if (XTAPE_LIKELY(quick.defined())) return quick;
    }
    return check_and_compute(op, inputs);
  }
  ();
  if (thread_is_observed) {
    const Span<Tensor> outputs = span_of(result);
    record(Erased<D>::def, &op, inputs, {outputs.begin(), outputs.size()});
  }
  return result;
}

template <class D, class... Rest>
auto run(const D& op, const Tensor& first, const Rest&... rest) {
  static_assert((std::is_same_v<Rest, Tensor> && ...), "inputs must be Tensors");
  const Tensor* const inputs[] = {&first, &rest...};
  return run(op, Inputs(inputs));
}

template <class D>
auto run(const D& op, const Tensors& list) {
  return run(op, Inputs(Addresses(list)));
}

/// `target = run(op, inputs)`, where `target` is one of the inputs: in its elements, if nothing
/// else can see them and the op's `overwrite` agrees. If it throws, `target` is as it was.
template <class D>
__attribute__((noinline)) void run_over(Tensor& target, const D& op, Inputs inputs) {
  using namespace op_traits;
  if (target.defined() && may_overwrite(Erased<D>::def, inputs, target)) {
    check<D>(inputs);
    const bool written = [&] {
      const Unobserved inside;
      return unpack<D>([&](const auto&... all) { return op.overwrite(target, all...); }, inputs);
    }();
    if (written) return finish_overwriting(Erased<D>::def, &op, inputs, target);
  }
  Erased<D>::run_plainly(op, inputs, {&target, 1});
}

template <class D, class... Rest>
void run_over(Tensor& target, const D& op, const Tensor& first, const Rest&... rest) {
  const Tensor* const inputs[] = {&first, &rest...};
  run_over(target, op, Inputs(inputs));
}

/// The OpDef of an op's struct.
template <class D>
struct Erased {
  static_assert(alignof(D) <= 8, "a tape aligns what it keeps to 8 bytes");
  static_assert(std::is_empty_v<D> || op_traits::has_fields<D>, "an op lists its members");

  static const D& self(const void* state) { return *static_cast<const D*>(state); }

  __attribute__((noinline)) static bool run_plainly(const D& op, Inputs inputs,
                                                    Span<Tensor> outputs) {
    return op_traits::deliver(run(op, inputs), outputs);
  }

  static Tensors call(const Call& call) {
    if constexpr (op_traits::has_call<D>) {
      return D::call(call);
    } else {
      D op{};
      constexpr std::size_t arity = op_traits::ForwardOf<D>::arity;
      const Tensors inputs = fill_from(
          call, def, &op, op_traits::ForwardOf<D>::takes_list ? call.inputs().size() : arity);
      return op_traits::list_of(run(op, inputs));
    }
  }

  static constexpr OpDef describe() {
    using namespace op_traits;
    decltype(OpDef::destroy_state) destroy = nullptr;
    decltype(OpDef::backward) backward = [](const void* /*state*/, Backward& /*step*/) {};
    decltype(OpDef::tangent) tangent = nullptr;
    decltype(OpDef::batch) batch = nullptr;
    decltype(OpDef::region) region = nullptr;
    decltype(OpDef::expand) expand = nullptr;
    decltype(OpDef::fields) fields = nullptr;
    decltype(OpDef::call) by_name = nullptr;
    if constexpr (!std::is_trivially_destructible_v<D>) {
      destroy = [](void* state) { static_cast<D*>(state)->~D(); };
    }
    if constexpr (D::calculus != Calculus::cut && D::calculus != Calculus::composite) {
      backward = [](const void* state, Backward& step) { self(state).backward(step); };
    }
    if constexpr (has_tangent<D>) {
      tangent = [](const void* state, const Recorded& op, const Tensor* tangents, Tensor* outputs) {
        auto result = self(state).tangent(op, tangents);
        for (Tensor& each : span_of(result)) *outputs++ = std::move(each);
      };
    }
    if constexpr (has_batch<D>) {
      batch = [](const void* state, Batch& rows, Span<Tensor> outputs) {
        return deliver(self(state).batch(rows), outputs) &&
               (outputs.empty() || outputs[0].defined());
      };
    }
    if constexpr (has_region<D>) {
      region = [](const void* state, const Shape& input, const Shape& output) {
        return self(state).region(input, output);
      };
    }
    if constexpr (has_expand<D>) {
      expand = [](const void* state, const Tensors& all) {
        return list_of(self(state).expand(all));
      };
    }
    if constexpr (has_fields<D>) {
      fields = [](void* state, Fields& field) { static_cast<D*>(state)->fields(field); };
    }
    if constexpr (!std::is_base_of_v<Unlisted, D>) by_name = &call;
    const auto run = [](const void* state, Inputs inputs, Span<Tensor> outputs,
                        [[maybe_unused]] Tensor* spent) {
      if constexpr (has_overwrite<D>) {
        if (spent != nullptr) {
          run_over(*spent, self(state), inputs);
          return deliver(std::move(*spent), outputs);
        }
      }
      return run_plainly(self(state), inputs, outputs);
    };
    return {D::name,
            D::alias,
            D::function,
            D::dtypes,
            D::calculus,
            D::batching,
            D::refuses_values,
            D::ignores_values,
            D::is_pure,
            D::own_inputs,
            D::own_outputs,
            D::saved,
            std::is_empty_v<D> ? 0 : sizeof(D),
            [](void* to, const void* from) { new (to) D(self(from)); },
            destroy,
            run,
            backward,
            tangent,
            batch,
            region,
            expand,
            fields,
            by_name,
            {false}};
  }

  static inline OpDef def = describe();
};

/// The built-in ops. Each file lists its own, since globals that register themselves vanish from
/// static libraries.
class OpList {
 public:
  template <class... Definitions>
  void add() {
    defs_.insert(defs_.end(), {&Erased<Definitions>::def...});
  }
  const std::vector<const OpDef*>& defs() const { return defs_; }

 private:
  std::vector<const OpDef*> defs_;
};

}  // namespace xtape::detail
