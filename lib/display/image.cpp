#include <algorithm>
#include <cmath>
#include <limits>

#include "core/check.hpp"
#include "core/print.hpp"
#include "core/span.hpp"
#include "core/storage.hpp"
#include "summary/png.hpp"
#include "xtape/display.hpp"

namespace xtape::display {
namespace {

using namespace detail;

Tensor as_bytes(const Tensor& x, bool normalize) {
  const Tensor wide = packed(converted(x, float64));
  const Span<const double> values(data_of<double>(wide), x.size());
  double black = 0, white = is_integer(x.dtype()) ? 255 : 1;
  if (normalize) {
    black = std::numeric_limits<double>::max();
    white = -black;
    for (const double value : values) {
      if (!std::isfinite(value)) continue;
      black = std::min(black, value);
      white = std::max(white, value);
    }
  }
  Tensor bytes = allocate_like(x, uint8);
  auto* out = mutable_data<std::uint8_t>(bytes);
  for (const double value : values) {
    const double level = (value / 2 - black / 2) / (white / 2 - black / 2);  // without overflow
    *out++ = level > 0 ? static_cast<std::uint8_t>(std::lround(255 * std::min(level, 1.0))) : 0;
  }
  return bytes;
}

}  // namespace

Document image(const Tensor& x, ImageOptions options) {
  check_defined("image", x);
  check_dtype("image", x.dtype(), reals | booleans);
  const std::int64_t channels = x.rank() == 3 ? x.dim(2) : 1;
  if ((x.rank() != 2 && x.rank() != 3) || x.size() == 0 || channels == 2 || channels > 4) {
    fail<ShapeError>("image", "expected shape [height, width] or [height, width, 1, 3 or 4], got ",
                     x.shape());
  }
  const std::int64_t height = x.dim(0), width = x.dim(1), zoom = options.zoom;
  constexpr std::int64_t longest_side = 1 << 15;
  if (zoom < 1 || std::max(height, width) > longest_side / zoom) {
    fail<ValueError>("image", "each side must have 1 to ", longest_side, " pixels, got shape ",
                     x.shape(), " at zoom ", zoom);
  }
  const Tensor pixels =
      packed(view(as_bytes(x, options.normalize), {height, zoom, width, zoom, channels},
                  {width * channels, 0, channels, 0, 1}));
  return {"image/png",
          encode_png(data_of<std::uint8_t>(pixels), height * zoom, width * zoom,
                     static_cast<int>(channels)),
          "image of " + heading(x)};
}

}  // namespace xtape::display
