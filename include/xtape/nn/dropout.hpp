/// \file
/// Dropout.
#pragma once

#include "xtape/tensor.hpp"

namespace xtape::nn {

/// Sets each element to 0 with probability `rate`, in [0, 1), and divides the rest by `1 - rate`.
/// It draws from this thread's default generator. The gradient goes through the same mask.
XTAPE_API Tensor dropout(const Tensor& x, double rate);

}  // namespace xtape::nn
