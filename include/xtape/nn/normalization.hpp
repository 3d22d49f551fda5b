/// \file
/// Layer normalization.
#pragma once

#include "xtape/tensor.hpp"

namespace xtape::nn {

/// `(x - mean) / sqrt(variance + epsilon) * scale + offset`, with the mean and variance taken over
/// the last axis. `scale` and `offset` are vectors of that axis's length.
XTAPE_API Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& offset,
                            double epsilon = 1e-5);

}  // namespace xtape::nn
