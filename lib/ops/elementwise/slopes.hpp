// Slopes that other rules are written in.
#pragma once

#include "xtape/tensor.hpp"

namespace xtape::detail {

/// The derivative of `sigmoid`, which keeps its digits in both tails. It is recordable.
Tensor sigmoid_slope(const Tensor& x);

}  // namespace xtape::detail
