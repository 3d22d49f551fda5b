// Pictures as PNG files, for TensorBoard and for notebooks.
#pragma once

#include <cstdint>
#include <string>

namespace xtape::detail {

/// A whole PNG file. `pixels` is row-major [height, width, channels], and the caller has checked
/// that both sides are in [1, 2^31) and that `channels` is 1 (grey), 3 (RGB) or 4 (RGBA).
std::string encode_png(const std::uint8_t* pixels, std::int64_t height, std::int64_t width,
                       int channels);

}  // namespace xtape::detail
