// The gradient of a solve in many inputs.
#pragma once

#include "integrate/flow.hpp"

namespace xtape::detail::ode {

/// The gradient of each needed input, from that of the states, as one op. It keeps the state at
/// each step, and goes back through the steps, taking each again.
Tensors gradients_by_adjoint(const Problem& problem, const Tensor& grad,
                             const std::vector<bool>& needed);

/// Numbers between 0.5 and 1 in size, of both signs, that no equation is likely to be blind to.
Doubles irregular_numbers(std::size_t count, std::size_t skipped = 0);

}  // namespace xtape::detail::ode
