// The kernels under matmul, dense, convolution and attention.
//
// One register tile does nearly all the work. It broadcasts elements of A, so A may have any
// layout, and loads vectors along the rows of B, which must be contiguous. Each element of C is one
// chain of multiply-adds in the order of k, whichever tile it falls in.
#pragma once

#include <cstdint>

#include "kernels/dispatch.hpp"
#include "kernels/matrix.hpp"

namespace xtape::kernels {

/// The rows of a whole tile.
inline constexpr std::int64_t tile_rows = 6;

/// What is read again and again should fit this, which the first cache holds with room to spare.
inline constexpr std::int64_t near_bytes = 32 << 10;

/// B, cut into panels as wide as a tile. Element (p, j) is at
/// `data[j / width * panel_stride + p * row_stride + j % width]`. So a row-major matrix is one as
/// it lies, with a `panel_stride` of the width.
template <class T>
struct Panels {
  const T* data;
  std::int64_t row_stride, panel_stride;
};

/// Rows that will soon be read. They are fetched into the cache while the tiles are busy, `pace` of
/// them for each `tile_rows` rows of C.
template <class T>
struct Upcoming {
  const T* data = nullptr;
  std::int64_t stride = 0, rows = 0, length = 0, pace = 0;
};

/// A product that fits the caches: C, which is m by n, takes A B and then `bias`, if not null.
template <class T>
struct Block {
  std::int64_t m, n, k;
  Matrix<T> a;
  Panels<T> b;
  T* c;
  std::int64_t c_stride;
  Update update = Update::assign;
  const T* bias = nullptr;
  const Upcoming<T>* upcoming = nullptr;
};

/// Tables that take the place of a Block's strides: A(i, p) is `a.data[a_rows[i] + a_columns[p]]`,
/// and row i of C starts at `c + c_rows[i]`. They make an image's windows a matrix without a copy.
/// `a_columns` ascends strictly.
struct Offsets {
  const std::int64_t* a_rows;
  const std::int64_t* a_columns;
  const std::int64_t* c_rows;
};

template <class T>
struct TileKernels {
  std::int64_t lanes;  // of a vector
  std::int64_t width;  // of a whole tile, and so of a panel
  void (*multiply)(const Block<T>& block);
  void (*multiply_indexed)(const Block<T>& block, const Offsets& offsets);
  /// Column j of C takes, in place of A(i, p), the element j places after it. Loads bound it, so
  /// only the narrow table has it.
  void (*multiply_channels)(const Block<T>& block, const Offsets& offsets);
  /// Copies k contiguous rows into `count` whole panels that lie one after another.
  void (*pack)(T* to, const T* rows, std::int64_t stride, std::int64_t k, std::int64_t count);
};

/// C = A B with a few columns. Rows of A and columns of B are contiguous.
template <class T>
struct Dots {
  std::int64_t m, n, k;
  Matrix<T> a, b;
  T* c;
  std::int64_t c_row_stride, c_column_stride;
};

/// Products with a vector, which would leave most of a tile empty.
template <class T>
struct VectorKernels {
  void (*dots)(const Dots<T>& product);
  /// y = x B, for the k by n matrix B with contiguous rows.
  void (*combine_rows)(T* y, const T* x, std::int64_t x_stride, Matrix<T> b, std::int64_t k,
                       std::int64_t n);
};

/// The same as `combine_rows`, for integers that wrap.
template <class T>
using IntegerKernel = void (*)(T* y, const T* x, std::int64_t x_stride, Matrix<T> b, std::int64_t k,
                               std::int64_t n);

using GemmKernels = ByType<TileKernels>;

struct GemvKernels : ByType<VectorKernels> {
  IntegerKernel<std::uint32_t> combine_4_byte_rows;
  IntegerKernel<std::uint64_t> combine_8_byte_rows;
};

XTAPE_WIDE_KERNEL_TABLE(GemmKernels, gemm_kernels)
XTAPE_KERNEL_TABLE(GemvKernels, gemv_kernels)

}  // namespace xtape::kernels
