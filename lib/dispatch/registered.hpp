// The registry, as the rest of the engine sees it.
#pragma once

#include <new>
#include <type_traits>

#include "dispatch/rule.hpp"

namespace xtape::detail {

/// The rule that `register_gradient` last gave the op.
SharedRule registered_rule(const OpDef& def);

/// Grows whenever an op or a rule is registered.
std::uint64_t registry_version();

/// The GradientError for a path through an op that has no rule.
[[noreturn]] void throw_missing_rule(const char* op);

/// The OpDef of an op that has no struct of its own, and that recorders alone are shown.
template <class State>
constexpr OpDef engine_op(const char* name, Calculus calculus, std::uint32_t saved = saves::nothing,
                          decltype(OpDef::backward) backward = nullptr,
                          decltype(OpDef::region) region = nullptr,
                          decltype(OpDef::fields) fields = nullptr) {
  decltype(OpDef::destroy_state) destroy = nullptr;
  if constexpr (!std::is_trivially_destructible_v<State>) {
    destroy = [](void* state) { static_cast<State*>(state)->~State(); };
  }
  return {name,
          nullptr,
          nullptr,
          any_dtype,
          calculus,
          Batching::own,
          true,
          false,
          false,
          0,
          0,
          saved,
          std::is_empty_v<State> ? 0 : sizeof(State),
          [](void* to, const void* from) { new (to) State(*static_cast<const State*>(from)); },
          destroy,
          nullptr,
          backward,
          nullptr,
          nullptr,
          region,
          nullptr,
          fields,
          nullptr,
          {false}};
}

struct Stateless {};

}  // namespace xtape::detail
