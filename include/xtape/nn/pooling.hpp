/// \file
/// Pooling over the height and width of NHWC images.
#pragma once

#include "xtape/nn/window.hpp"
#include "xtape/tensor.hpp"

namespace xtape::nn {

/// The greatest element of each window, or NaN if there is one. Padding never wins, and a tie
/// sends the gradient to the first element.
XTAPE_API Tensor max_pool2d(const Tensor& x, Size2D window, Size2D strides,
                            Padding padding = Padding::valid);

/// The mean of each window, not counting padding.
XTAPE_API Tensor avg_pool2d(const Tensor& x, Size2D window, Size2D strides,
                            Padding padding = Padding::valid);

}  // namespace xtape::nn
