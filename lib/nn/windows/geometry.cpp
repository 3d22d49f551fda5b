#include "nn/windows/geometry.hpp"

#include <algorithm>
#include <limits>

#include "core/check.hpp"

namespace xtape::detail {
namespace {

WindowAxis window_axis(const char* function, const char* axis, std::int64_t input,
                       std::int64_t window, std::int64_t stride, std::int64_t dilation,
                       nn::Padding padding) {
  if (window < 1 || stride < 1 || dilation < 1) {
    fail<ValueError>(function, "the window, stride and dilation must be positive, got ", window,
                     ", ", stride, " and ", dilation, " for the ", axis);
  }
  if (window > std::numeric_limits<int>::max()) {
    fail<ShapeError>(function, "a window's ", axis, " of ", window, " is too large");
  }
  WindowAxis result{input, 0, window, stride, dilation, 0};
  if (input == 0) return result;
  const std::int64_t reach = (window - 1) * dilation + 1;
  if (padding == nn::Padding::same) {
    result.output = (input - 1) / stride + 1;
    result.before = std::max<std::int64_t>((result.output - 1) * stride - input + reach, 0) / 2;
  } else if (reach <= input) {
    result.output = (input - reach) / stride + 1;
  } else {
    fail<ShapeError>(function, "a window of ", axis, " ", reach, " does not fit an image of ", axis,
                     " ", input, "; use Padding::same");
  }
  return result;
}

}  // namespace

WindowGeometry window_geometry(const char* function, const Shape& images,
                               std::int64_t window_height, std::int64_t window_width,
                               nn::Size2D strides, nn::Padding padding, nn::Size2D dilations) {
  if (images.size() != 4) {
    fail<ShapeError>(function, "expected images of shape [batch, height, width, channels], got ",
                     images);
  }
  return {images[0], images[3],
          window_axis(function, "height", images[1], window_height, strides.height,
                      dilations.height, padding),
          window_axis(function, "width", images[2], window_width, strides.width, dilations.width,
                      padding)};
}

nn::Padding padding_attribute(const Call& call) {
  const std::string format = call.string("data_format", "NHWC");
  if (format != "NHWC") fail<ValueError>(call.op(), "data_format must be NHWC, got ", format);
  const std::string padding = call.string("padding", "VALID");
  if (padding == "VALID") return nn::Padding::valid;
  if (padding == "SAME") return nn::Padding::same;
  fail<ValueError>(call.op(), "padding must be VALID or SAME, got ", padding);
}

nn::Size2D size_attribute(const Call& call, const char* name) {
  Call::Integers sizes = call.integers(name, Call::Integers{1});
  if (sizes.size() == 4 && sizes[0] == 1 && sizes[3] == 1) sizes = {sizes[1], sizes[2]};
  if (sizes.empty() || sizes.size() > 2) {
    fail<ValueError>(call.op(), name, " must be [1, height, width, 1]");
  }
  for (const std::int64_t size : sizes) {
    if (size < 1 || size > std::numeric_limits<int>::max()) {
      fail<ValueError>(call.op(), name, " must be positive and fit an int32, got ", size);
    }
  }
  return {static_cast<int>(sizes.front()), static_cast<int>(sizes.back())};
}

Attr attribute_of(nn::Padding padding) {
  return std::string(padding == nn::Padding::same ? "SAME" : "VALID");
}

Attr attribute_of(nn::Size2D size) { return Call::Integers{1, size.height, size.width, 1}; }

}  // namespace xtape::detail
