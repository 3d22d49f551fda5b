/// \file
/// Convolution of images and of sequences.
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
  Margins margins = {};              ///< Zeros around the image.
};

/// Slides `filters` over the images `x`, without flipping them.
///
/// `x` is [batch, height, width, in] and `filters` [height, width, in / groups, out]. The result is
/// [batch, height, width, out], and its channels are split among the groups in order.
XTAPE_API Tensor conv2d(const Tensor& x, const Tensor& filters, ConvOptions options = {});

/// The convolution that `conv2d_transpose` is the transpose of.
struct ConvTransposeOptions {
  Size2D strides = 1;                ///< The factor by which the image grows.
  Padding padding = Padding::valid;  ///< `same` gives exactly `strides` times the size.
  Size2D dilations = 1;              ///< As in `conv2d`.
  int groups = 1;                    ///< As in `conv2d`.
  Margins margins = {};              ///< Cut from the result's edges.
  Size2D output_padding = 0;         ///< Rows and columns added at its end, fewer than the strides.
};

/// The gradient of `conv2d` in its images, which spreads each pixel of `x` over a window.
///
/// `x` is [batch, height, width, in] and `filters` [height, width, out / groups, in]. Unless the
/// padding is `same`, n pixels become `(n - 1) * stride + span - margins + output_padding`.
XTAPE_API Tensor conv2d_transpose(const Tensor& x, const Tensor& filters,
                                  ConvTransposeOptions options = {});

/// How `conv1d` slides its filters.
struct Conv1DSteps {
  int stride = 1;                    ///< The step from one window to the next.
  Padding padding = Padding::valid;  ///< As in `conv2d`.
  int dilation = 1;                  ///< The step between the positions of one window.
  int groups = 1;                    ///< As in `conv2d`.
  int before = 0;  ///< Zeros in front. `(window - 1) * dilation` of them make it causal.
  int after = 0;   ///< Zeros behind.
};

/// `conv2d` along one axis: `x` is [batch, time, in] and `filters` [window, in / groups, out].
XTAPE_API Tensor conv1d(const Tensor& x, const Tensor& filters, Conv1DSteps options = {});

}  // namespace xtape::nn
