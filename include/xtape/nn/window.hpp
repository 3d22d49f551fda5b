/// \file
/// What convolution and pooling share: how a window slides over an image.
#pragma once

namespace xtape::nn {

/// What a window does at an image's edges.
enum class Padding {
  valid,  ///< It stays inside.
  same,   ///< It overhangs, so that there are ceil(size / stride) outputs; more after than before.
  centered  ///< It overhangs each edge by half its span, as with PyTorch's `padding = k / 2`.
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

/// Explicit padding: how many pixels a window may overhang each edge. It goes with
/// `Padding::valid`.
struct Margins {
  /// The same at every edge.
  constexpr Margins(int each = 0) : Margins(each, each) {}
  /// `rows` above and below, and `columns` at either side.
  constexpr Margins(int rows, int columns) : Margins(rows, rows, columns, columns) {}
  /// Each edge's own.
  constexpr Margins(int above, int below, int before, int after)
      : top(above), bottom(below), left(before), right(after) {}

  int top;     ///< Before the first row.
  int bottom;  ///< After the last row.
  int left;    ///< Before the first column.
  int right;   ///< After the last column.
};

}  // namespace xtape::nn
