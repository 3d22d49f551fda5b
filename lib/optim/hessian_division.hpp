// Solving with the Hessian at a minimum. Where that is singular the minimum is not unique, and
// these give one of the solutions, which is right for whatever all the minima share.
#pragma once

#include "optim/implicit.hpp"

namespace xtape::detail {

/// By a decomposition of the whole Hessian.
std::shared_ptr<const Division> by_dense_hessian();

/// By conjugate gradients, which need only its products with vectors.
std::shared_ptr<const Division> by_hessian_products();

}  // namespace xtape::detail
