// How a built-in op is defined: as one struct, whose members are its attributes.
//
//   struct Roll : Op {
//     static constexpr auto name = "Roll";      // TensorFlow's
//     static constexpr auto function = "roll";  // the one that users call, for errors
//     static constexpr auto calculus = Calculus::linear;
//     std::int64_t shift;
//     int axis;
//
//     Tensor forward(const Tensor& x) const;
//     void backward(Backward& step) const { step.give(0, roll(step.grad(), -shift, axis)); }
//     Attrs attributes() const { return {{"shift", shift}, {"axis", std::int64_t{axis}}}; }
//     static Tensors call(const Call& call);
//   };
//
//   Tensor roll(const Tensor& x, std::int64_t shift, int axis) {
//     return run(Roll{{}, shift, axis}, x);
//   }
//
// `forward` takes some `const Tensor&` or one `const Tensors&`, and returns a Tensor or Tensors. It
// may use other ops, which no tape sees. `backward` is written in recordable ops, which is what
// gives every higher order; an op that is `cut` or `composite` has none. `attributes` serves users'
// rules that override the op. `call` may be left out if the struct has no members. A `general` op
// with one output may add `Tensor tangent(const Recorded&, const Tensor* tangents) const`, where an
// input that has no tangent has an undefined one.
#pragma once

#include <new>
#include <type_traits>
#include <utility>
#include <vector>

#include "autodiff/call.hpp"
#include "autodiff/observe.hpp"
#include "autodiff/recorded.hpp"
#include "core/check.hpp"
#include "core/storage.hpp"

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
};

/// The base of an op that only gradient rules run, and that the registry does not list.
struct Unlisted : Op {
  static constexpr auto function = "gradient";
  static Tensors call(const Call& call) { fail<ValueError>(call.op(), "it cannot be run by name"); }
};

template <class Definition>
struct Erased;

/// Runs `forward` on float32 copies of the inputs, if all the inexact ones have one half dtype.
void forward_widened(Inputs inputs, FunctionRef<Tensors(const Tensors&)> forward, Tensors& outputs);

/// An alias of an op's result. That of a composite op is recorded, to keep the path whole.
Tensor with_own_identity(const Tensor& result);

namespace op_traits {

template <class Member>
struct Forward;
template <class Result, class Definition, class... Arguments>
struct Forward<Result (Definition::*)(Arguments...) const> {
  using result = Result;
  static constexpr std::size_t arity = sizeof...(Arguments);
  static constexpr bool takes_list = (std::is_same_v<Arguments, const Tensors&> || ...);
};
template <class Result, class... Arguments>
struct Forward<Result (*)(Arguments...)> : Forward<Result (Op::*)(Arguments...) const> {};

template <class D>
using ForwardOf = Forward<decltype(&D::forward)>;

template <class D, class = void>
inline constexpr bool has_tangent = false;
template <class D>
inline constexpr bool has_tangent<D, std::void_t<decltype(&D::tangent)>> = true;
template <class D, class = void>
inline constexpr bool has_attributes = false;
template <class D>
inline constexpr bool has_attributes<D, std::void_t<decltype(&D::attributes)>> = true;
template <class D, class = void>
inline constexpr bool has_call = false;
template <class D>
inline constexpr bool has_call<D, std::void_t<decltype(&D::call)>> = true;

inline Span<Tensor> span_of(Tensor& output) { return {&output, 1}; }
inline Span<Tensor> span_of(Tensors& outputs) { return {outputs.data(), outputs.size()}; }

inline Tensors list_of(Tensor output) { return {std::move(output)}; }
inline Tensors list_of(Tensors outputs) { return outputs; }

/// Calls `f` with the inputs in the form that `D::forward` takes.
template <class D, class F, std::size_t... index>
auto unpack(const F& f, const Tensors& inputs, std::index_sequence<index...> /*unused*/) {
  if constexpr (ForwardOf<D>::takes_list) {
    return f(inputs);
  } else {
    return f(inputs[index]...);
  }
}

template <class D, class F>
auto unpack(const F& f, const Tensors& inputs) {
  return unpack<D>(f, inputs, std::make_index_sequence<ForwardOf<D>::arity>());
}

template <class D>
__attribute__((noinline)) auto compute_widened(const D& op, Inputs inputs) {
  const auto forward = [&](const auto&... wide) { return op.forward(wide...); };
  Tensors outputs;
  forward_widened(
      inputs, [&](const Tensors& wide) { return list_of(unpack<D>(forward, wide)); }, outputs);
  if constexpr (std::is_same_v<typename ForwardOf<D>::result, Tensor>) {
    return std::move(outputs[0]);
  } else {
    return outputs;
  }
}

template <class D, class... Arguments>
auto compute(const D& op, Inputs inputs, const Arguments&... arguments) {
  auto result = [&] {
    if constexpr (D::widens_halves) {
      if (is_half(node(*inputs[D::typed_input]).dtype)) return compute_widened(op, inputs);
    }
    return op.forward(arguments...);
  }();
  // Every result has an identity of its own, even where `forward` hands back an input.
  for (Tensor& output : span_of(result)) {
    if (!is_unique(output)) output = with_own_identity(output);
  }
  return result;
}

template <class D, class... Arguments>
auto check_and_run(const D& op, Inputs inputs, const Arguments&... arguments) {
  for (const Tensor* input : inputs) check_defined(D::function, *input);
  if constexpr (D::dtypes != any_dtype) {
    check_dtype(D::function, node(*inputs[D::typed_input]).dtype, D::dtypes);
  }
  const bool observed = thread_is_observed;
  if constexpr (D::calculus == Calculus::composite) {
    if (!observed || !is_overridden(Erased<D>::def)) return compute(op, inputs, arguments...);
  }
  auto result = [&] {
    const Unobserved inside;
    return compute(op, inputs, arguments...);
  }();
  if (observed) {
    const Span<Tensor> outputs = span_of(result);
    record(Erased<D>::def, &op, inputs, {outputs.begin(), outputs.size()});
  }
  return result;
}

}  // namespace op_traits

/// The path of every op: checks the inputs, computes, and shows the result to whatever records.
template <class D, class... Rest>
auto run(const D& op, const Tensor& first, const Rest&... rest) {
  static_assert((std::is_same_v<Rest, Tensor> && ...), "inputs must be Tensors");
  const Tensor* const inputs[] = {&first, &rest...};
  return op_traits::check_and_run(op, inputs, first, rest...);
}

/// The same, for an op that takes a list, which must not be empty.
template <class D>
auto run(const D& op, const Tensors& list) {
  if (list.size() <= D::typed_input) {
    fail<ValueError>(D::function, "expected at least ", D::typed_input + 1, " tensor, got ",
                     list.size());
  }
  return op_traits::check_and_run(op, Addresses(list), list);
}

/// The OpDef of an op's struct.
template <class D>
struct Erased {
  static_assert(alignof(D) <= 8, "a tape aligns what it keeps to 8 bytes");
  using Forward = op_traits::ForwardOf<D>;

  static const D& self(const void* state) { return *static_cast<const D*>(state); }

  static void copy_state(void* to, const void* from) { new (to) D(self(from)); }
  static void destroy_state(void* state) { static_cast<D*>(state)->~D(); }

  static void backward(const void* state, Backward& step) {
    if constexpr (D::calculus != Calculus::cut && D::calculus != Calculus::composite) {
      self(state).backward(step);
    }
  }

  static Tensor tangent(const void* state, const Recorded& op, const Tensor* tangents) {
    if constexpr (op_traits::has_tangent<D>) return self(state).tangent(op, tangents);
    return {};
  }

  template <std::size_t... index>
  static auto run_on(const D& op, Inputs inputs, std::index_sequence<index...> /*unused*/) {
    if constexpr (Forward::takes_list) {
      Tensors list;
      for (const Tensor* input : inputs) list.push_back(*input);
      return run(op, list);
    } else {
      return run(op, *inputs[index]...);
    }
  }

  static void rerun(const void* state, Inputs inputs, Tensor* outputs) {
    if constexpr (D::calculus == Calculus::linear || D::calculus == Calculus::bilinear) {
      auto result = run_on(self(state), inputs, std::make_index_sequence<Forward::arity>());
      for (Tensor& output : op_traits::span_of(result)) *outputs++ = std::move(output);
    }
  }

  static Attrs attributes(const void* state) {
    if constexpr (op_traits::has_attributes<D>) return self(state).attributes();
    return {};
  }

  static Tensors call(const Call& call) {
    if constexpr (op_traits::has_call<D>) {
      return D::call(call);
    } else {
      static_assert(std::is_empty_v<D>, "an op with attributes defines `call`");
      if (!Forward::takes_list) call.expect_inputs(Forward::arity, Forward::arity);
      const auto run_op = [](const auto&... inputs) { return run(D{}, inputs...); };
      return op_traits::list_of(op_traits::unpack<D>(run_op, call.inputs()));
    }
  }

  static inline OpDef def = {D::name,
                             D::alias,
                             D::function,
                             D::dtypes,
                             D::calculus,
                             D::saved,
                             std::is_empty_v<D> ? 0 : sizeof(D),
                             &copy_state,
                             std::is_trivially_destructible_v<D> ? nullptr : &destroy_state,
                             &backward,
                             op_traits::has_tangent<D> ? &tangent : nullptr,
                             &rerun,
                             &attributes,
                             &call,
                             {false}};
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
