// A batch's windows as the rows of a matrix that is never written out.
//
// The element under a window's tap lies at the sum of two offsets, the window's and the tap's, so
// two tables describe the whole matrix. The batch is taken a piece at a time, and only a piece is
// ever copied, to surround it with zeros.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/pool.hpp"
#include "nn/windows/geometry.hpp"

namespace xtape::detail {

/// Evenly spaced windows along one axis. Tap t of window w reads the source at
/// `origin + w * step + t * spacing`, and is weighed by the filter at `first_tap + t * tap_step`.
/// The window's sum goes to the target at `first_target + w * target_step`.
struct Path {
  std::int64_t source, target;  // lengths
  std::int64_t windows, taps;
  std::int64_t origin, step, spacing;
  std::int64_t first_tap, tap_step;
  std::int64_t first_target, target_step;

  /// How much of the source, padding included, lies under `count` windows.
  std::int64_t span(std::int64_t count) const {
    return taps == 0 ? 0 : (count - 1) * step + (taps - 1) * spacing + 1;
  }
};

/// From a convolution's input to its output. Taps that only ever meet padding are left out.
Path forward_path(const WindowAxis& axis);

/// From the output back to the input positions `phase + i * stride`, which share their taps.
Path backward_path(const WindowAxis& axis, std::int64_t phase);

/// The source and target images, which are contiguous NHWC.
struct ImagePair {
  std::int64_t batch, source_channels, target_channels;
  std::size_t element_size;
};

class Unfolding {
 public:
  /// A run of windows. Offsets are in elements.
  struct Piece {
    std::int64_t windows;
    const void* source;   // what `window_sources` count from
    std::int64_t target;  // what `window_targets` count from
  };

  /// One thread's access to the pieces.
  class Reader {
   public:
    Reader(const Unfolding& unfolding, const void* source);
    /// Valid until the next call.
    Piece read(std::int64_t index);

   private:
    const Unfolding& of_;
    const char* source_;
    Scratch<char> padded_;
    std::array<std::int64_t, 4> frame_ = {-1};  // the edges in `padded_` outside which it is zero
  };

  /// Each tap reads `tap_channels` neighbouring channels. No path is without windows.
  Unfolding(const ImagePair& images, const Path& rows, const Path& columns,
            std::int64_t tap_channels);

  const Path& rows() const { return rows_; }
  const Path& columns() const { return columns_; }
  std::int64_t piece_count() const { return pieces_.images * pieces_.rows * pieces_.columns; }
  /// The most windows in a piece.
  std::int64_t piece_windows() const { return piece_.images * piece_.rows * piece_.columns; }
  /// The elements under a window, ordered by row, column and channel.
  std::int64_t depth() const { return depth_; }

  const std::int64_t* window_sources() const { return tables_.data(); }
  const std::int64_t* window_targets() const { return window_sources() + piece_windows(); }
  const std::int64_t* tap_sources() const { return window_targets() + piece_windows(); }

 private:
  struct Extent {
    std::int64_t images, rows, columns;
  };
  static Extent piece_extent(const ImagePair& images, const Path& rows, const Path& columns);

  ImagePair images_;
  Path rows_, columns_;
  std::int64_t depth_;
  Extent piece_, pieces_;  // the windows in a piece, and the pieces in the batch
  bool pads_;
  std::int64_t height_, width_;  // of what the tables index: the padded copy, or else the source
  Scratch<std::int64_t> tables_;
};

}  // namespace xtape::detail
