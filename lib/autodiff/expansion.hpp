// The derivative of a fused op, from its formula in plainer ones.
#pragma once

#include "dispatch/rule.hpp"

namespace xtape::detail {

/// Runs `f` on the step's inputs, which it must have saved, and gives those that are `wanted` (all
/// that are needed, if that is null) the gradients that the step's own pull back through it.
void pull_back_through(Backward& step, FunctionRef<Tensors(const Tensors&)> f,
                       const bool* wanted = nullptr);

/// The whole `backward` of an op that has an `expand` and saves its inputs.
inline void pull_back_expansion(Backward& step) {
  const Entry& entry = step.entry();
  pull_back_through(step, [&](const Tensors& all) { return entry.def->expand(entry.state, all); });
}

}  // namespace xtape::detail
