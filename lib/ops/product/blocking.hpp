// How products are cut to fit the caches, and what they cost.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "core/arithmetic.hpp"
#include "kernels/copy.hpp"
#include "kernels/gemm.hpp"

namespace xtape::detail {

using kernels::copy_matrix;
using kernels::near_bytes;
using kernels::TileKernels;
using kernels::Width;

template <class T>
const TileKernels<T>& tile_kernels(Width width) {
  return kernels::gemm_kernels(width).of<T>();
}

/// The tiles for an m by k by n product. Either kind gives the same bits.
template <class T>
const TileKernels<T>& tiles_for(std::int64_t m, std::int64_t n, std::int64_t k) {
  constexpr double least_wide_work = 1 << 16;
  const double work = static_cast<double>(m * n) * static_cast<double>(k);
  const bool fills_wide = m > 2 && n * sizeof(T) > 32 && work >= least_wide_work;
  return tile_kernels<T>(fills_wide ? Width::wide : Width::narrow);
}

/// The most that a packed block of B takes: half of the second cache. No sum's order depends on it.
std::int64_t packed_bytes();

/// The most steps of k that a tile takes before it is added to C.
template <class T>
inline constexpr std::int64_t most_depth = sizeof(T) == 4 ? 352 : 256;

/// The length that cuts `count` into the fewest near-equal pieces of about `most` or less. It is a
/// multiple of `unit` unless it is all of `count`.
inline std::int64_t even_piece(std::int64_t count, std::int64_t most, std::int64_t unit = 1) {
  return count <= most ? count : round_up(divide_up(count, divide_up(count, most)), unit);
}

/// Whether so many rows, `stride` elements apart, can be read in place again and again.
template <class T>
bool is_near(std::int64_t rows, std::int64_t stride) {
  return rows * std::abs(stride) <= near_bytes / std::int64_t{sizeof(T)};
}

/// The distance between the rows of a panel, when B has n columns in all.
template <class T>
std::int64_t panel_row_stride(const TileKernels<T>& tiles, std::int64_t n) {
  return std::min(tiles.width, round_up(n, tiles.lanes));
}

/// Copies the k by n matrix B into `room`, which holds k rows of whole panels.
template <class T>
kernels::Panels<T> pack_panels(const TileKernels<T>& tiles, kernels::Matrix<T> b, std::int64_t k,
                               std::int64_t n, T* room) {
  const std::int64_t stride = panel_row_stride(tiles, n);
  const std::int64_t whole = b.column_stride == 1 ? n / tiles.width : 0;
  if (whole > 0) tiles.pack(room, b.data, b.row_stride, k, whole);
  for (std::int64_t j = whole * tiles.width; j < n; j += tiles.width) {
    copy_matrix(room + j * k, stride, b.from(0, j), k, std::min(tiles.width, n - j));
  }
  return {room, stride, k * tiles.width};
}

/// B as it lies, if its rows are contiguous and near, or else packed into `room`.
template <class T>
kernels::Panels<T> panels_of(const TileKernels<T>& tiles, kernels::Matrix<T> b, std::int64_t k,
                             std::int64_t n, T* room) {
  const bool is_one_panel = b.row_stride == n && n <= tiles.width;
  if (b.column_stride == 1 && (is_one_panel || is_near<T>(k, b.row_stride))) {
    return {b.data, b.row_stride, tiles.width};
  }
  return pack_panels(tiles, b, k, n, room);
}

/// Whether choosing how to run a product would take as long as running it through the tiles.
inline bool is_tiny(std::int64_t m, std::int64_t n, std::int64_t k) {
  return m <= 32 && n <= 32 && k <= (n > 1 ? 32 : 15);
}

/// How many columns of B to pack at once, `depth` rows deep.
template <class T>
std::int64_t block_columns(const TileKernels<T>& tiles, std::int64_t n, std::int64_t depth) {
  const std::int64_t elements = packed_bytes() / std::int64_t{sizeof(T)};
  return n * depth <= elements ? n : even_piece(n, elements / depth, tiles.width);
}

/// A guess at the time of an m by k by n product, which tells when threads pay.
template <class T>
double product_nanoseconds(std::int64_t m, std::int64_t n, std::int64_t k) {
  const auto rows = static_cast<double>(m), columns = static_cast<double>(n);
  const auto depth = static_cast<double>(k);
  const double elements = (rows + columns) * depth + rows * columns;
  return 20 + (0.005 * rows * columns * depth + 0.012 * elements) * sizeof(T);
}

}  // namespace xtape::detail
