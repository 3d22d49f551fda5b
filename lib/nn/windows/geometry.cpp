#include "nn/windows/geometry.hpp"

#include <algorithm>
#include <limits>

#include "core/check.hpp"

namespace xtape::detail {
namespace {

constexpr const char* padding_names[] = {"VALID", "SAME", "CENTERED"};

WindowAxis window_axis(const char* function, const char* axis, std::int64_t input,
                       std::int64_t window, std::int64_t stride, std::int64_t dilation,
                       nn::Padding padding, std::int64_t before, std::int64_t after) {
  if (window < 1 || stride < 1 || dilation < 1) {
    fail<ValueError>(function, "the window, stride and dilation must be positive, got ", window,
                     ", ", stride, " and ", dilation, " for the ", axis);
  }
  if (window > std::numeric_limits<int>::max()) {
    fail<ShapeError>(function, "a window's ", axis, " of ", window, " is too large");
  }
  if (before < 0 || after < 0 || (before + after > 0 && padding != nn::Padding::valid)) {
    fail<ValueError>(function, "margins must not be negative, and go with Padding::valid, got ",
                     before, " and ", after, " for the ", axis);
  }
  WindowAxis result{input, 0, window, stride, dilation, 0};
  if (input == 0) return result;
  const std::int64_t reach = (window - 1) * dilation + 1;
  if (padding == nn::Padding::centered) before = after = reach / 2;
  if (padding == nn::Padding::same) {
    result.output = (input - 1) / stride + 1;
    result.before = std::max<std::int64_t>((result.output - 1) * stride - input + reach, 0) / 2;
  } else if (reach <= before + input + after) {
    result.output = (before + input + after - reach) / stride + 1;
    result.before = before;
  } else {
    fail<ShapeError>(function, "a window of ", axis, " ", reach, " does not fit an image of ", axis,
                     " ", input, "; use Padding::same");
  }
  return result;
}

}  // namespace

WindowGeometry window_geometry(const char* function, const Shape& images,
                               std::int64_t window_height, std::int64_t window_width,
                               nn::Size2D strides, const Edges& edges, nn::Size2D dilations) {
  if (images.size() != 4) {
    fail<ShapeError>(function, "expected images of shape [batch, height, width, channels], got ",
                     images);
  }
  return {images[0], images[3],
          window_axis(function, "height", images[1], window_height, strides.height,
                      dilations.height, edges.padding, edges.margins.top, edges.margins.bottom),
          window_axis(function, "width", images[2], window_width, strides.width, dilations.width,
                      edges.padding, edges.margins.left, edges.margins.right)};
}

Edges edges_attribute(const Call& call) {
  const std::string format = call.string("data_format", "NHWC");
  if (format != "NHWC") fail<ValueError>(call.op(), "data_format must be NHWC, got ", format);
  const std::string padding = call.string("padding", "VALID");
  for (std::size_t i = 0; i < std::size(padding_names); ++i) {
    if (padding == padding_names[i]) return {static_cast<nn::Padding>(i), {}};
  }
  if (padding != "EXPLICIT") {
    fail<ValueError>(call.op(), "padding must be VALID, SAME or EXPLICIT, got ", padding);
  }
  const Call::Integers pads = call.integers("explicit_paddings", Call::Integers{});
  const auto fits = [](std::int64_t pad) {
    return pad >= 0 && pad <= std::numeric_limits<int>::max();
  };
  if (pads.size() != 8 || !std::all_of(pads.begin(), pads.end(), fits) ||
      pads[0] + pads[1] + pads[6] + pads[7] != 0) {
    fail<ValueError>(call.op(), "explicit_paddings must be [0, 0, top, bottom, left, right, 0, 0],",
                     " with none negative, unless the padding is VALID or SAME");
  }
  const auto at = [&](std::size_t i) { return static_cast<int>(pads[i]); };
  return {nn::Padding::valid, {at(2), at(3), at(4), at(5)}};
}

void Edges::fields(Fields& field) const {
  const auto [top, bottom, left, right] = margins;
  const bool is_explicit = (top | bottom | left | right) != 0;
  field.derived("padding",
                std::string(is_explicit ? "EXPLICIT" : padding_names[static_cast<int>(padding)]));
  if (is_explicit) {
    field.derived("explicit_paddings", Call::Integers{0, 0, top, bottom, left, right, 0, 0});
  }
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

Attr attribute_of(nn::Size2D size) { return Call::Integers{1, size.height, size.width, 1}; }

}  // namespace xtape::detail
