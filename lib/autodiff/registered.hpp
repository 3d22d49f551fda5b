// The registry, as the rest of the engine sees it.
#pragma once

#include <new>
#include <type_traits>

#include "autodiff/recorded.hpp"

namespace xtape::detail {

/// The rule that `register_gradient` last gave the op.
SharedRule registered_rule(const OpDef& def);

/// The GradientError for a path through an op that has no rule.
[[noreturn]] void throw_missing_rule(const char* op);

/// The OpDef of a step of the engine's own, which keeps a `State` and is not in the registry.
template <class State>
constexpr OpDef engine_op(const char* name, Calculus calculus, std::uint32_t saved = saves::nothing,
                          decltype(OpDef::backward) backward = nullptr,
                          decltype(OpDef::attributes) attributes = nullptr) {
  return {name,
          nullptr,
          nullptr,
          any_dtype,
          calculus,
          saved,
          std::is_empty_v<State> ? 0 : sizeof(State),
          [](void* to, const void* from) { new (to) State(*static_cast<const State*>(from)); },
          std::is_trivially_destructible_v<State>
              ? nullptr
              : +[](void* state) { static_cast<State*>(state)->~State(); },
          backward,
          nullptr,
          nullptr,
          attributes,
          nullptr,
          {false}};
}

struct Stateless {};

}  // namespace xtape::detail
