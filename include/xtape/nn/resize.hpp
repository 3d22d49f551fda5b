/// \file
/// Resizing of NHWC images.
#pragma once

#include "xtape/nn/window.hpp"
#include "xtape/tensor.hpp"

namespace xtape::nn {

/// Where pixel i of m new ones lies among n old ones.
enum class PixelGrid {
  centers,  ///< At (i + 1/2) n / m - 1/2, as in `tf.image.resize` and PyTorch's "bilinear".
  corners,  ///< At i (n - 1) / (m - 1), which is `align_corners`.
  origin    ///< At i n / m, as in TensorFlow 1 and PyTorch's "nearest".
};

/// Images of `size`, each of whose pixels is a copy of an old one. It takes any dtype.
XTAPE_API Tensor resize_nearest(const Tensor& x, Size2D size, PixelGrid grid = PixelGrid::centers);

/// Images of `size`, each of whose pixels is interpolated from four old ones, with no antialiasing.
XTAPE_API Tensor resize_bilinear(const Tensor& x, Size2D size, PixelGrid grid = PixelGrid::centers);

}  // namespace xtape::nn
