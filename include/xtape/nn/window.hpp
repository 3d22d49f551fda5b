/// \file
/// What convolution and pooling share: how a window slides over an image.
#pragma once

namespace xtape::nn {

/// What a window does at an image's edges.
enum class Padding {
  valid,  ///< It stays inside.
  same    ///< It overhangs, so that there are ceil(size / stride) outputs; more after than before.
};

/// A height and a width. One number stands for both.
struct Size2D {
  /// A square.
  constexpr Size2D(int both) : height(both), width(both) {}
  /// A rectangle: `{rows, columns}`.
  constexpr Size2D(int rows, int columns) : height(rows), width(columns) {}

  int height;  ///< Along axis 1 of an NHWC image.
  int width;   ///< Along axis 2.
};

}  // namespace xtape::nn
