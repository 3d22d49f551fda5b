// Where a sliding window lies on an NHWC image.
#pragma once

#include <cstdint>

#include "dispatch/call.hpp"
#include "dispatch/fields.hpp"
#include "xtape/nn/window.hpp"
#include "xtape/shape.hpp"

namespace xtape::detail {

/// What a window does at the edges. Only `valid` padding may have margins.
struct Edges {
  nn::Padding padding;
  nn::Margins margins;

  void fields(Fields& field) const;
};

/// A window's path along one axis.
struct WindowAxis {
  std::int64_t input, output;  // lengths
  std::int64_t window, stride, dilation;
  std::int64_t before;  // the padding in front

  /// The input position that a tap of a window reads. Outside [0, input) it is padding.
  std::int64_t position(std::int64_t at, std::int64_t tap = 0) const {
    return at * stride + tap * dilation - before;
  }
};

struct WindowGeometry {
  std::int64_t batch, channels;  // of the input
  WindowAxis rows, columns;

  Shape output_shape(std::int64_t output_channels) const {
    return {batch, rows.output, columns.output, output_channels};
  }
};

/// A ShapeError unless `images` has rank 4 and a valid window fits it, and a ValueError unless the
/// window, strides and dilations are positive. An empty axis has no outputs.
WindowGeometry window_geometry(const char* function, const Shape& images,
                               std::int64_t window_height, std::int64_t window_width,
                               nn::Size2D strides, const Edges& edges, nn::Size2D dilations = 1);

// TensorFlow's attributes.

/// Reads "padding", "VALID" by default, and "explicit_paddings". Refuses any "data_format" but
/// "NHWC".
Edges edges_attribute(const Call& call);
/// Reads [1, height, width, 1], [height, width] or one number. It is 1 if absent.
nn::Size2D size_attribute(const Call& call, const char* name);

Attr attribute_of(nn::Size2D size);

}  // namespace xtape::detail
