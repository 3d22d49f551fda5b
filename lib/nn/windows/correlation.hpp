// The three products of a convolution, unrecorded. Each gives one of the images, the filters and
// the output from the other two, which are float32 or float64 and have been checked.
#pragma once

#include <cstdint>

#include "nn/windows/geometry.hpp"
#include "xtape/tensor.hpp"

namespace xtape::detail {

struct Convolution {
  WindowGeometry geometry;
  std::int64_t output_channels, groups;

  Shape input_shape() const {
    return {geometry.batch, geometry.rows.input, geometry.columns.input, geometry.channels};
  }
  Shape filter_shape() const {
    return {geometry.rows.window, geometry.columns.window, geometry.channels / groups,
            output_channels};
  }
  Shape output_shape() const { return geometry.output_shape(output_channels); }
};

Tensor convolve(const Convolution& conv, const Tensor& x, const Tensor& filters);
Tensor input_gradient(const Convolution& conv, const Tensor& filters, const Tensor& grad);
Tensor filter_gradient(const Convolution& conv, const Tensor& x, const Tensor& grad);

}  // namespace xtape::detail
