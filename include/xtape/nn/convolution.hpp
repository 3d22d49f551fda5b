/// \file
/// Convolution of images.
#pragma once

#include "xtape/nn/window.hpp"
#include "xtape/tensor.hpp"

namespace xtape::nn {

/// How `conv2d` slides its filters.
struct ConvOptions {
  Size2D strides = 1;                ///< The step from one window to the next.
  Padding padding = Padding::valid;  ///< `same` pads with zeros.
  Size2D dilations = 1;              ///< The step between the pixels of one window.
  int groups = 1;                    ///< Runs of channels that do not mix; one each is depthwise.
};

/// Slides `filters` over the images `x`, without flipping them.
///
/// `x` is [batch, height, width, in] and `filters` [height, width, in / groups, out]. The result is
/// [batch, height, width, out], and its channels are split among the groups in order.
XTAPE_API Tensor conv2d(const Tensor& x, const Tensor& filters, ConvOptions options = {});

}  // namespace xtape::nn
