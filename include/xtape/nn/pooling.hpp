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

/// How `max_pool` and `avg_pool` slide their window.
struct PoolOptions {
  Size2D window = 2;                 ///< Its height and width.
  Size2D strides = window;           ///< The step from one window to the next.
  Margins margins = {};              ///< Explicit padding, narrower than the window.
  Padding padding = Padding::valid;  ///< Or padding that is worked out.
};

/// `max_pool2d` that takes explicit padding too.
XTAPE_API Tensor max_pool(const Tensor& x, const PoolOptions& options);

/// `avg_pool2d` that takes explicit padding too. To count it as zeros, as PyTorch does, `pad`
/// first.
XTAPE_API Tensor avg_pool(const Tensor& x, const PoolOptions& options);

}  // namespace xtape::nn
