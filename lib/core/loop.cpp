#include "core/loop.hpp"

#include <algorithm>
#include <cstring>

#include "core/arithmetic.hpp"
#include "core/check.hpp"
#include "core/parallel.hpp"
#include "kernels/copy.hpp"

namespace xtape::detail {
namespace {

std::int64_t pieces(std::int64_t length, std::int64_t piece) {
  return length <= piece ? 1 : divide_up(length, piece);
}

}  // namespace

Loop::Loop(const Shape& shape, Span<const Strides> arrays) {
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    bool continues = rank_ > 0;
    for (std::size_t i = 0; i < arrays.size() && continues; ++i) {
      continues = arrays[i][axis] == dims_[rank_ - 1].strides[i] * dims_[rank_ - 1].length;
    }
    if (continues) {
      dims_[rank_ - 1].length *= shape[axis];
    } else {
      Dimension& dim = dims_[rank_++] = {shape[axis], {}};
      for (std::size_t i = 0; i < arrays.size(); ++i) dim.strides[i] = arrays[i][axis];
    }
  }
  while (rank_ < 2) dims_[rank_++] = {1, {}};
}

void Loop::take_rows_along_contiguous(std::size_t array) {
  for (std::size_t axis = 2; axis < rank_; ++axis) {
    if (dims_[axis].strides[array] == 1) return std::swap(dims_[axis], dims_[1]);
  }
}

std::int64_t Loop::count_tiles(std::int64_t tile_rows, std::int64_t tile_columns) const {
  std::int64_t count = pieces(rows(), tile_rows) * pieces(columns(), tile_columns);
  for (std::size_t axis = 2; axis < rank_; ++axis) count *= dims_[axis].length;
  return count;
}

void Loop::visit_tiles(std::int64_t tile_rows, std::int64_t tile_columns, std::int64_t begin,
                       std::int64_t end, FunctionRef<void(const Tile&)> visit) const {
  const auto step = [&](std::size_t axis) {
    return axis == 0 ? tile_columns : axis == 1 ? tile_rows : 1;
  };
  Tile tile{};
  std::int64_t position[Shape::max_rank];
  const auto move = [&](std::size_t axis, std::int64_t distance) {
    position[axis] += distance;
    for (std::size_t i = 0; i < most_arrays; ++i) {
      tile.offsets[i] += distance * dims_[axis].strides[i];
    }
  };
  std::int64_t rest = begin;
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    position[axis] = 0;
    if (rest == 0) continue;
    const std::int64_t count = pieces(dims_[axis].length, step(axis));
    move(axis, rest % count * step(axis));
    rest /= count;
  }
  for (std::int64_t index = begin;;) {
    tile.columns = std::min(tile_columns, columns() - position[0]);
    tile.rows = std::min(tile_rows, rows() - position[1]);
    visit(tile);
    if (++index >= end) return;
    std::size_t axis = 0;
    for (; position[axis] + step(axis) >= dims_[axis].length; ++axis) move(axis, -position[axis]);
    move(axis, step(axis));
  }
}

void copy_plane(Plane<char> to, Plane<const char> from, std::int64_t rows, std::int64_t columns,
                std::size_t element_size) {
  const kernels::CopyKernels& table = kernels::copy_kernels();
  table.plane[__builtin_ctzll(element_size)](to.data, to.row_stride, to.column_stride, from.data,
                                             from.row_stride, from.column_stride, rows, columns);
}

void copy_strided(void* to, const Strides& to_strides, const void* from,
                  const Strides& from_strides, const Shape& shape, std::size_t element_size) {
  const std::int64_t size = product(shape, 0, shape.size());
  if (size == 0) return;
  const auto width = static_cast<std::int64_t>(element_size);
  constexpr std::int64_t few = 1024;  // for which planning would take longer than copying
  if (const std::size_t rank = shape.size(); rank <= 2 && size <= few) {
    const auto back = [rank](const Shape& list, std::size_t axis, std::int64_t otherwise) {
      return axis <= rank ? list[rank - axis] : otherwise;
    };
    return copy_plane(
        {static_cast<char*>(to), back(to_strides, 2, 0), back(to_strides, 1, 1)},
        {static_cast<const char*>(from), back(from_strides, 2, 0), back(from_strides, 1, 1)},
        back(shape, 2, 1), back(shape, 1, 1), element_size);
  }
  const Strides strides[] = {to_strides, from_strides};
  Loop loop(shape, strides);
  if (loop.column_stride(1) != 1) loop.take_rows_along_contiguous(1);

  const auto copy_tile = [&](const Loop::Tile& tile) {
    copy_plane({static_cast<char*>(to) + tile.offsets[0] * width, loop.row_stride(0),
                loop.column_stride(0)},
               {static_cast<const char*>(from) + tile.offsets[1] * width, loop.row_stride(1),
                loop.column_stride(1)},
               tile.rows, tile.columns, element_size);
  };
  // A tile is a unit of work for a thread, and tall enough to use whole lines of a transposed
  // source.
  constexpr std::int64_t tile_size = 1 << 15, least_rows = 64;
  const std::int64_t columns =
      std::min(loop.columns(), loop.row_stride(1) == 1 ? tile_size / least_rows : tile_size);
  const std::int64_t rows = size <= tile_size ? loop.rows() : tile_size / columns;
  const std::int64_t tiles = loop.count_tiles(rows, columns);
  parallel_for(tiles, 0.03 * static_cast<double>(size * width) / static_cast<double>(tiles),
               [&](std::int64_t begin, std::int64_t end) {
                 loop.visit_tiles(rows, columns, begin, end, copy_tile);
               });
}

}  // namespace xtape::detail
