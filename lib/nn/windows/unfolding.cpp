#include "nn/windows/unfolding.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "ops/product/blocking.hpp"

namespace xtape::detail {
namespace {

// Drops the taps at either end that never reach the source. However wide a dilation is, the padding
// is then no longer than the image.
Path trimmed(Path path) {
  while (path.taps > 0 && path.origin + (path.windows - 1) * path.step < 0) {
    path.origin += path.spacing;
    path.first_tap += path.tap_step;
    --path.taps;
  }
  while (path.taps > 0 && path.origin + (path.taps - 1) * path.spacing >= path.source) --path.taps;
  return path;
}

bool overhangs(const Path& path) {
  return path.taps == 0 || path.origin < 0 || path.origin + path.span(path.windows) > path.source;
}

// The part of `length` positions from `start` that lies in the source.
struct Overlap {
  std::int64_t first, last;

  Overlap(std::int64_t start, std::int64_t length, std::int64_t source)
      : first(std::max<std::int64_t>(start, 0)), last(std::min(start + length, source)) {}
};

}  // namespace

Path forward_path(const WindowAxis& axis) {
  return trimmed({axis.input, axis.output, axis.output, axis.window, -axis.before, axis.stride,
                  axis.dilation, 0, 1, 0, 1});
}

Path backward_path(const WindowAxis& axis, std::int64_t phase) {
  // Later taps come from earlier outputs, so the path takes them last to first.
  const auto reach = [&](std::int64_t tap) { return phase + axis.before - tap * axis.dilation; };
  std::int64_t last = axis.window - 1;
  while (last >= 0 && reach(last) % axis.stride != 0) --last;
  const std::int64_t common = std::gcd(axis.stride, axis.dilation), period = axis.stride / common;
  return trimmed({axis.output, axis.input, divide_up(axis.input - phase, axis.stride),
                  last < 0 ? 0 : last / period + 1, reach(last) / axis.stride, 1,
                  axis.dilation / common, last, -period, phase, axis.stride});
}

// A piece is whole images, whole rows of one image, or part of one row. So a short one's windows
// are the first of a full one's, and the same tables serve both.
Unfolding::Extent Unfolding::piece_extent(const ImagePair& images, const Path& rows,
                                          const Path& columns) {
  constexpr std::size_t piece_bytes = 128 << 10;  // leaves room in any second cache for the filters
  const auto pixels = static_cast<std::int64_t>(piece_bytes / images.element_size) /
                      std::max<std::int64_t>(images.source_channels, 1);
  const std::int64_t most = std::clamp<std::int64_t>(pixels / rows.step / columns.step, 200, 1024);
  if (columns.windows > 2 * most) return {1, 1, even_piece(columns.windows, most)};
  // A band is at least twice as tall as a window, or much of what it copies would be its
  // neighbours'.
  const std::int64_t band = std::max(most / columns.windows, 2 * rows.span(1) / rows.step + 1);
  if (band < rows.windows) return {1, even_piece(rows.windows, band), columns.windows};
  const std::int64_t whole = std::max<std::int64_t>(most / (rows.windows * columns.windows), 1);
  return {even_piece(images.batch, whole), rows.windows, columns.windows};
}

Unfolding::Unfolding(const ImagePair& images, const Path& rows, const Path& columns,
                     std::int64_t tap_channels)
    : images_(images),
      rows_(rows),
      columns_(columns),
      depth_(rows.taps * columns.taps * tap_channels),
      piece_(piece_extent(images, rows, columns)),
      pieces_{divide_up(images.batch, piece_.images), divide_up(rows.windows, piece_.rows),
              divide_up(columns.windows, piece_.columns)},
      pads_(overhangs(rows) || overhangs(columns)),
      height_(pads_ ? rows.span(piece_.rows) : rows.source),
      width_(pads_ ? columns.span(piece_.columns) : columns.source),
      tables_(2 * piece_windows() + depth_) {
  std::int64_t* source = tables_.data();
  std::int64_t* target = source + piece_windows();
  for (std::int64_t image = 0; image < piece_.images; ++image) {
    for (std::int64_t y = 0; y < piece_.rows; ++y) {
      const std::int64_t source_row = (image * height_ + y * rows.step) * width_;
      const std::int64_t target_row = (image * rows.target + y * rows.target_step) * columns.target;
      for (std::int64_t x = 0; x < piece_.columns; ++x) {
        *source++ = (source_row + x * columns.step) * images.source_channels;
        *target++ = (target_row + x * columns.target_step) * images.target_channels;
      }
    }
  }
  std::int64_t* tap = target;
  for (std::int64_t y = 0; y < rows.taps; ++y) {
    for (std::int64_t x = 0; x < columns.taps; ++x, tap += tap_channels) {
      const std::int64_t pixel = y * rows.spacing * width_ + x * columns.spacing;
      std::iota(tap, tap + tap_channels, pixel * images.source_channels);
    }
  }
}

Unfolding::Reader::Reader(const Unfolding& unfolding, const void* source)
    : of_(unfolding),
      source_(static_cast<const char*>(source)),
      padded_(!of_.pads_ ? 0
                         : of_.piece_.images * of_.height_ * of_.width_ *
                               of_.images_.source_channels * of_.images_.element_size) {}

Unfolding::Piece Unfolding::Reader::read(std::int64_t index) {
  const Path &rows = of_.rows_, &columns = of_.columns_;
  const std::int64_t places = of_.pieces_.rows * of_.pieces_.columns, place = index % places;
  const std::int64_t image = index / places * of_.piece_.images;
  const std::int64_t y = place / of_.pieces_.columns * of_.piece_.rows;
  const std::int64_t x = place % of_.pieces_.columns * of_.piece_.columns;
  const std::int64_t images = std::min(of_.piece_.images, of_.images_.batch - image);
  const std::int64_t windows = images * std::min(of_.piece_.rows, rows.windows - y) *
                               std::min(of_.piece_.columns, columns.windows - x);
  const std::int64_t target_row = image * rows.target + rows.first_target + y * rows.target_step;
  const std::int64_t target =
      (target_row * columns.target + columns.first_target + x * columns.target_step) *
      of_.images_.target_channels;

  const std::int64_t pixel = of_.images_.source_channels * of_.images_.element_size;
  const auto source_at = [&](std::int64_t i, std::int64_t row, std::int64_t column) {
    return source_ + (((image + i) * rows.source + row) * columns.source + column) * pixel;
  };
  const std::int64_t top = rows.origin + y * rows.step, left = columns.origin + x * columns.step;
  if (!of_.pads_) return {windows, source_at(0, top, left), target};

  const std::int64_t height = of_.height_, width = of_.width_;
  const Overlap down(top, height, rows.source), across(left, width, columns.source);
  const std::array<std::int64_t, 4> frame = {down.first - top, down.last - top, across.first - left,
                                             across.last - left};
  if (frame != frame_) std::memset(padded_.data(), 0, of_.piece_.images * height * width * pixel);
  frame_ = frame;
  for (std::int64_t i = 0; i < images && across.first < across.last; ++i) {
    for (std::int64_t row = down.first; row < down.last; ++row) {
      std::memcpy(padded_.data() + ((i * height + row - top) * width + across.first - left) * pixel,
                  source_at(i, row, across.first), (across.last - across.first) * pixel);
    }
  }
  return {windows, padded_.data(), target};
}

}  // namespace xtape::detail
