// How products are cut to fit the caches, and what they cost.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "kernels/gemm.hpp"

namespace xtape::detail {

template <class T>
const kernels::TileKernels<T>& tile_kernels() {
  return kernels::kernels_for<T>(kernels::gemm_kernels());
}

/// What is read again and again should fit this, which the first cache holds with room to spare.
inline constexpr std::int64_t near_bytes = 32 << 10;
/// A packed block of B takes at most this much of the second cache.
inline constexpr std::int64_t packed_bytes = 256 << 10;
/// The most steps of k that a tile takes before it is added to C.
template <class T>
inline constexpr std::int64_t most_depth = sizeof(T) == 4 ? 352 : 256;

inline std::int64_t divide_up(std::int64_t count, std::int64_t divisor) {
  return (count + divisor - 1) / divisor;
}

inline std::int64_t round_up(std::int64_t count, std::int64_t unit) {
  return divide_up(count, unit) * unit;
}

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

/// B as it lies, if its rows are contiguous and near, or else packed into `room`.
template <class T>
kernels::Panels<T> panels_of(kernels::Matrix<T> b, std::int64_t k, std::int64_t n, T* room) {
  const auto& tiles = tile_kernels<T>();
  if (b.column_stride != 1 || !is_near<T>(k, b.row_stride)) return tiles.pack(room, b, k, n);
  return {b.data, b.row_stride, tiles.width};
}

/// Whether choosing how to run a product would take as long as running it through the tiles.
inline bool is_tiny(std::int64_t m, std::int64_t n, std::int64_t k) {
  return m <= 32 && n <= 32 && k <= (n > 1 ? 32 : 15);
}

/// How many columns of B to pack at once, `depth` rows deep.
template <class T>
std::int64_t block_columns(std::int64_t n, std::int64_t depth) {
  constexpr std::int64_t elements = packed_bytes / sizeof(T);
  return n * depth <= elements ? n : even_piece(n, elements / depth, tile_kernels<T>().width);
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
