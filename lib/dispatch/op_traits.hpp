// What an op's struct has, and how its `forward` takes inputs and gives results.
#pragma once

#include <type_traits>
#include <utility>

#include "dispatch/op_def.hpp"

namespace xtape::detail::op_traits {

template <class Member>
struct Forward;
template <class Returned, class... Arguments>
struct Forward<Returned (*)(Arguments...)> {
  using result = Returned;
  static constexpr std::size_t arity = sizeof...(Arguments);
  static constexpr bool takes_inputs = (std::is_same_v<Arguments, Inputs> || ...);
  static constexpr bool takes_list =
      takes_inputs || (std::is_same_v<Arguments, const Tensors&> || ...);
};
template <class Returned, class Definition, class... Arguments>
struct Forward<Returned (Definition::*)(Arguments...) const> : Forward<Returned (*)(Arguments...)> {
};

template <class D>
using ForwardOf = Forward<decltype(&D::forward)>;
template <class D>
using Result = typename ForwardOf<D>::result;

#define XTAPE_DETECT(member)                  \
  template <class D, class = void>            \
  inline constexpr bool has_##member = false; \
  template <class D>                          \
  inline constexpr bool has_##member<D, std::void_t<decltype(&D::member)>> = true
XTAPE_DETECT(batch);
XTAPE_DETECT(call);
XTAPE_DETECT(expand);
XTAPE_DETECT(fields);
XTAPE_DETECT(overwrite);
XTAPE_DETECT(region);
XTAPE_DETECT(shortcut);
XTAPE_DETECT(tangent);
#undef XTAPE_DETECT

inline Span<Tensor> span_of(Tensor& output) { return {&output, 1}; }
inline Span<Tensor> span_of(Tensors& outputs) { return {outputs.data(), outputs.size()}; }

Tensors list_of(Tensor output);
inline Tensors list_of(Tensors outputs) { return outputs; }

/// Moves results to their places. False if they are not as many.
inline bool deliver(Tensor&& result, Span<Tensor> places) {
  places[0] = std::move(result);
  return true;
}
bool deliver(Tensors&& results, Span<Tensor> places);

template <class F, std::size_t... index>
__attribute__((always_inline)) inline auto spread(const F& f, Inputs inputs,
                                                  std::index_sequence<index...> /*unused*/) {
  return f(*inputs[index]...);
}

/// Calls `f` with the inputs in the form that `D::forward` takes.
template <class D, class F>
__attribute__((always_inline)) inline auto unpack(const F& f, Inputs inputs) {
  if constexpr (ForwardOf<D>::takes_inputs) {
    return f(inputs);
  } else if constexpr (ForwardOf<D>::takes_list) {
    return f(copies_of(inputs));
  } else {
    return spread(f, inputs, std::make_index_sequence<ForwardOf<D>::arity>());
  }
}

}  // namespace xtape::detail::op_traits
