/// \file
/// Layer, root-mean-square and group normalization.
#pragma once

#include <cstdint>

#include "xtape/tensor.hpp"

namespace xtape::nn {

/// `(x - mean) / sqrt(variance + epsilon) * scale + offset`, with the mean and variance taken over
/// the last axis. `scale` and `offset` are vectors of that axis's length.
XTAPE_API Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& offset,
                            double epsilon = 1e-5);

/// `x / sqrt(mean(x^2) + epsilon) * scale`, with the mean taken over the last axis.
XTAPE_API Tensor rms_norm(const Tensor& x, const Tensor& scale, double epsilon = 1e-6);

/// Standardizes each of `groups` runs of channels over all of one example of [batch, ...,
/// channels], and then applies `scale` and `offset`, which are [channels].
XTAPE_API Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& scale,
                            const Tensor& offset, double epsilon = 1e-5);

}  // namespace xtape::nn
