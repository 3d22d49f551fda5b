// Each product is a matrix product with the unfolded windows as A. The output is A times the
// filters, the input's gradient the same along the backward paths, and the filters' gradient A'
// times the output's, for which the two tables of offsets change places.
#include "nn/windows/correlation.hpp"

#include <algorithm>

#include "core/parallel.hpp"
#include "core/storage.hpp"
#include "nn/windows/unfolding.hpp"
#include "ops/product/blocking.hpp"
#include "ops/product/gemm.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

constexpr auto function = "nn::conv2d";

// How channels meet: in each group, `inputs` of them give `outputs`. A depthwise convolution is
// instead one group in which each output reads the channel in its own place.
struct Mixing {
  std::int64_t groups, inputs, outputs;
  bool depthwise;

  Mixing(std::int64_t from, std::int64_t to, std::int64_t count)
      : groups(count), inputs(from / count), outputs(to / count), depthwise(count > 1) {
    depthwise = depthwise && inputs == 1 && outputs == 1;
    if (depthwise) outputs = std::exchange(groups, 1);
  }

  template <class T>
  const TileKernels<T>& tiles(std::int64_t rows, std::int64_t depth) const {
    return depthwise ? tile_kernels<T>(Width::narrow) : tiles_for<T>(rows, outputs, depth);
  }

  // Updates the block of C at one group's output `column`; `block.a` and `block.c` come for the
  // first channel.
  template <class T>
  void multiply(const TileKernels<T>& tiles, kernels::Block<T> block,
                const kernels::Offsets& offsets, std::int64_t group, std::int64_t column) const {
    block.a.data += depthwise ? column : group * inputs;
    block.c += group * outputs + column;
    (depthwise ? tiles.multiply_channels : tiles.multiply_indexed)(block, offsets);
  }
};

// Where in the filters each tap's matrix starts, in the order of the unfolding.
template <class Visit>
void for_each_tap(const Unfolding& windows, const Shape& filter_shape, const Visit& visit) {
  const Path &rows = windows.rows(), &columns = windows.columns();
  for (std::int64_t y = 0; y < rows.taps; ++y) {
    for (std::int64_t x = 0; x < columns.taps; ++x) {
      const std::int64_t row = rows.first_tap + y * rows.tap_step;
      const std::int64_t column = columns.first_tap + x * columns.tap_step;
      visit(y * columns.taps + x,
            (row * filter_shape[1] + column) * filter_shape[2] * filter_shape[3]);
    }
  }
}

// Packs each group's matrices, or their transposes, one below another into panels.
template <class T>
void pack_filters(const TileKernels<T>& tiles, T* to, const Unfolding& windows,
                  const Mixing& mixing, const Tensor& filters, bool transposed) {
  const std::int64_t row_stride = panel_row_stride(tiles, mixing.outputs);
  const std::int64_t stride = filters.shape()[3], depth = windows.depth();
  const std::int64_t panels = divide_up(mixing.outputs, tiles.width);
  const auto pack = [&](std::int64_t begin, std::int64_t end) {
    for_each_tap(windows, filters.shape(), [&](std::int64_t tap, std::int64_t offset) {
      for (std::int64_t panel = begin; panel < end; ++panel) {
        const std::int64_t column = panel % panels * tiles.width;
        const Matrix<T> group = {
            data_of<T>(filters) + offset + panel / panels * (stride / mixing.groups), stride, 1};
        copy_matrix(to + (panel * depth + tap * mixing.inputs) * row_stride, row_stride,
                    (transposed && !mixing.depthwise ? group.transposed() : group).from(0, column),
                    mixing.inputs, std::min(tiles.width, mixing.outputs - column));
      }
    });
  };
  parallel_for(mixing.groups * panels, 2 * static_cast<double>(depth), pack);
}

// Writes the target pixels that the two paths lead to.
template <class T>
void slide(const Tensor& target, const Tensor& source, const Tensor& filters, bool transposed,
           std::int64_t groups, const Path& rows, const Path& columns) {
  const ImagePair images = {source.shape()[0], source.shape()[3], target.shape()[3], sizeof(T)};
  const Mixing mixing(images.source_channels, images.target_channels, groups);
  const Unfolding windows(images, rows, columns, mixing.inputs);
  const std::int64_t k = windows.depth();
  const auto& tiles = mixing.tiles<T>(windows.piece_count() * windows.piece_windows(), k);
  const std::int64_t width = panel_row_stride(tiles, mixing.outputs);
  const std::int64_t padded_outputs = round_up(mixing.outputs, width);
  const Scratch<T> panels(mixing.groups * padded_outputs * k);
  pack_filters(tiles, panels.data(), windows, mixing, filters, transposed);

  const std::int64_t depth = std::max<std::int64_t>(even_piece(k, most_depth<T>), 1);
  const std::int64_t n = block_columns(tiles, mixing.outputs, depth);
  const std::int64_t blocks = divide_up(mixing.outputs, n), parts = mixing.groups * blocks;
  const auto multiply_parts = [&](std::int64_t begin, std::int64_t end) {
    Unfolding::Reader reader(windows, data_of(source));
    Unfolding::Piece piece{};
    for (std::int64_t item = begin; item < end; ++item) {
      if (item == begin || item % parts == 0) piece = reader.read(item / parts);
      const std::int64_t group = item % parts / blocks, column = item % blocks * n;
      const T* b = panels.data() + (group * padded_outputs + column) * k;
      // With no taps it still runs once, and writes zeros.
      for (std::int64_t first = 0; first == 0 || first < k; first += depth) {
        mixing.multiply<T>(
            tiles,
            {piece.windows,
             std::min(n, mixing.outputs - column),
             std::min(depth, k - first),
             {static_cast<const T*>(piece.source), 0, 0},
             {b + first * width, width, k * width},
             mutable_data<T>(target) + piece.target,
             0,
             first == 0 ? Update::assign : Update::add},
            {windows.window_sources(), windows.tap_sources() + first, windows.window_targets()},
            group, column);
      }
    }
  };
  parallel_for(windows.piece_count() * parts,
               product_nanoseconds<T>(windows.piece_windows(), std::max(n, width), k),
               multiply_parts);
}

// Adds up the filters' gradient. The batch is cut into a number of shares that its shape decides,
// each with a sum of its own, so the bits do not depend on the threads.
template <class T>
void sum_over_windows(const Tensor& out, const Convolution& conv, const Tensor& x,
                      const Tensor& grad) {
  const ImagePair images = {conv.geometry.batch, x.shape()[3], conv.output_channels, sizeof(T)};
  const Mixing mixing(images.source_channels, images.target_channels, conv.groups);
  const Unfolding windows(images, forward_path(conv.geometry.rows),
                          forward_path(conv.geometry.columns), mixing.inputs);
  const std::int64_t stride = conv.output_channels, size = out.size(), taps = windows.depth();
  if (taps == 0) return;
  const Scratch<std::int64_t> filter_rows(taps);
  for_each_tap(windows, out.shape(), [&](std::int64_t tap, std::int64_t offset) {
    for (std::int64_t i = 0; i < mixing.inputs; ++i) {
      filter_rows[tap * mixing.inputs + i] = offset + i * stride;
    }
  });

  const std::int64_t pieces = windows.piece_count();
  const std::int64_t shares =
      std::min(pieces, std::clamp<std::int64_t>((std::int64_t{1} << 18) / size, 1, 32));
  const Scratch<T> partial(shares > 1 ? shares * size : 0);
  if (shares > 1) std::fill_n(partial.data(), shares * size, T{0});
  T* sums = shares > 1 ? partial.data() : mutable_data<T>(out);

  // A depthwise tile uses one cache line of each pixel, so it is short, and the next finds the
  // rest. With few outputs, a shorter tile keeps its part of `grad` in the first cache.
  const std::int64_t longest = mixing.outputs * sizeof(T) <= 192 ? 112 : most_depth<T>;
  const std::int64_t depth = even_piece(windows.piece_windows(), mixing.depthwise ? 64 : longest);
  const std::int64_t m = even_piece(taps, 100 * kernels::tile_rows, kernels::tile_rows);
  const auto& tiles = mixing.tiles<T>(taps, pieces * windows.piece_windows());
  const std::int64_t n = block_columns(tiles, mixing.outputs, depth);
  const std::int64_t down = divide_up(taps, m), across = divide_up(mixing.outputs, n);
  const std::int64_t parts = mixing.groups * across * down;
  const auto add_part = [&](std::int64_t part, const Unfolding::Piece& piece, T* sum, T* room) {
    const std::int64_t row = part % down * m, column = part / down % across * n;
    const std::int64_t group = part / down / across, columns = std::min(n, mixing.outputs - column);
    const Matrix<T> b = {data_of<T>(grad) + piece.target + group * mixing.outputs, stride, 1};
    for (std::int64_t first = 0; first < piece.windows; first += depth) {
      const std::int64_t k = std::min(depth, piece.windows - first);
      // With few taps each element is read once or twice, which does not repay packing.
      const kernels::Panels<T> panels =
          m <= 2 * kernels::tile_rows
              ? kernels::Panels<T>{b.from(first, column).data, stride, tiles.width}
              : panels_of(tiles, b.from(first, column), k, columns, room);
      mixing.multiply<T>(
          tiles,
          {std::min(m, taps - row),
           columns,
           k,
           {static_cast<const T*>(piece.source), 0, 0},
           panels,
           sum,
           0,
           Update::add},
          {windows.tap_sources() + row, windows.window_sources() + first, filter_rows.data() + row},
          group, column);
    }
  };
  const auto add_parts = [&](std::int64_t begin, std::int64_t end) {
    Unfolding::Reader reader(windows, data_of(x));
    const Scratch<T> room(depth * round_up(n, tiles.width));
    for (std::int64_t share = begin / parts; share * parts < end; ++share) {
      const std::int64_t first = std::max(begin, share * parts);
      const std::int64_t last = std::min(end, (share + 1) * parts);
      for (std::int64_t i = share * pieces / shares; i < (share + 1) * pieces / shares; ++i) {
        const Unfolding::Piece piece = reader.read(i);
        for (std::int64_t item = first; item < last; ++item) {
          add_part(item % parts, piece, sums + share * size, room.data());
        }
      }
    }
  };
  parallel_for(shares * parts,
               product_nanoseconds<T>(m, n, windows.piece_windows() * (pieces / shares)),
               add_parts);
  const T one = 1;
  if (shares > 1)
    gemm<T>(1, size, shares, {&one, 0, 0}, {sums, size, 1}, mutable_data<T>(out), size);
}

// A depthwise convolution with a few filters for each channel runs as one with a single filter
// each, on an input whose channels are repeated that many times.
std::int64_t repeats(const Convolution& conv) {
  const std::int64_t each = conv.output_channels / conv.groups;
  return conv.groups > 1 && conv.groups == conv.geometry.channels && each < 8 ? each : 1;
}

Convolution with_repeated_channels(Convolution conv) {
  conv.groups = conv.geometry.channels = conv.output_channels;
  return conv;
}

Tensor repeat_channels(const Convolution& conv, const Tensor& x) {
  const Tensor copies = packed(view(packed(x), {x.size(), repeats(conv)}, {1, 0}));
  return contiguous_view(copies, with_repeated_channels(conv).input_shape());
}

}  // namespace

Tensor convolve(const Convolution& conv, const Tensor& x, const Tensor& filters) {
  if (x.size() == 0 || filters.size() == 0) {
    return allocate_zeros(function, x.dtype(), conv.output_shape());
  }
  if (repeats(conv) > 1) {
    return convolve(with_repeated_channels(conv), repeat_channels(conv, x), filters);
  }
  Tensor out = allocate(function, x.dtype(), conv.output_shape());
  visit<wide_floats>(x.dtype(), [&](auto element) {
    slide<decltype(element)>(out, packed(x), packed(filters), false, conv.groups,
                             forward_path(conv.geometry.rows), forward_path(conv.geometry.columns));
  });
  return out;
}

Tensor input_gradient(const Convolution& conv, const Tensor& filters, const Tensor& grad) {
  if (grad.size() == 0 || filters.size() == 0) {
    return allocate_zeros(function, grad.dtype(), conv.input_shape());
  }
  if (const std::int64_t count = repeats(conv); count > 1) {
    const Tensor copies = input_gradient(with_repeated_channels(conv), filters, grad);
    const Tensor sums = reduce_sum(contiguous_view(copies, {copies.size() / count, count}), 1);
    return contiguous_view(packed(sums), conv.input_shape());
  }
  Tensor out = allocate(function, grad.dtype(), conv.input_shape());
  const Tensor source = packed(grad), weights = packed(filters);
  const WindowAxis &rows = conv.geometry.rows, &columns = conv.geometry.columns;
  for (std::int64_t y = 0; y < std::min(rows.stride, rows.input); ++y) {
    for (std::int64_t x = 0; x < std::min(columns.stride, columns.input); ++x) {
      visit<wide_floats>(grad.dtype(), [&](auto element) {
        slide<decltype(element)>(out, source, weights, true, conv.groups, backward_path(rows, y),
                                 backward_path(columns, x));
      });
    }
  }
  return out;
}

Tensor filter_gradient(const Convolution& conv, const Tensor& x, const Tensor& grad) {
  const bool empty = x.size() == 0 || grad.size() == 0;
  if (!empty && repeats(conv) > 1) {
    return filter_gradient(with_repeated_channels(conv), repeat_channels(conv, x), grad);
  }
  Tensor out = allocate_zeros(function, x.dtype(), conv.filter_shape());
  if (empty) return out;
  visit<wide_floats>(x.dtype(), [&](auto element) {
    sum_over_windows<decltype(element)>(out, conv, packed(x), packed(grad));
  });
  return out;
}

}  // namespace xtape::detail
