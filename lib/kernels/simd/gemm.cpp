// Covers a block of a product with tiles.
#include "kernels/gemm.hpp"

#include "kernels/simd/tile.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

// Fetches one row of tiles' share of what is upcoming, a few cache lines before each tile.
template <class T>
class Fetcher {
 public:
  XTAPE_INLINE Fetcher(const Upcoming<T>* upcoming, std::int64_t row_of_c) : of_(upcoming) {
    if (upcoming == nullptr) return;
    row_ = row_of_c / tile_rows * upcoming->pace;
    end_ = smaller(row_ + upcoming->pace, upcoming->rows);
  }

  XTAPE_INLINE void advance() {
    for (int lines = 0; row_ < end_ && lines < 14; ++lines) {
      __builtin_prefetch(of_->data + row_ * of_->stride + column_, 0, 2);
      column_ += 64 / sizeof(T);
      if (column_ < of_->length) continue;
      column_ = 0;
      ++row_;
    }
  }

 private:
  const Upcoming<T>* of_;
  std::int64_t row_ = 0, end_ = 0, column_ = 0;
};

// Rows [first, last), `rows` at a time: in all the whole tiles, or else in the one at the edge. The
// rows' part of A stays in the first cache while B streams. Each kind of tile has a function to
// itself, or the compiler runs out of registers for their loops.
template <class T, Access access, int rows, int vectors, bool ragged>
__attribute__((noinline, flatten)) void multiply_tiles(const Block<T>& block,
                                                       const Offsets* offsets, std::int64_t first,
                                                       std::int64_t last) {
  using Kind = Tile<T, access, rows, vectors, ragged>;
  const std::int64_t panels = block.n / width<T>;
  for (; first < last; first += rows) {
    Rows<T, rows> at;
#pragma GCC unroll 8
    for (int i = 0; i < rows; ++i) {
      const bool is_there = i == 0 || (rows == tile_rows && i < rows - 1);
      const std::int64_t row = is_there ? first + i : smaller(first + i, last - 1);
      constexpr bool strided = access == Access::strided;
      at.a[i] = block.a.data + (strided ? row * block.a.row_stride : offsets->a_rows[row]);
      at.c[i] = block.c + (strided ? row * block.c_stride : offsets->c_rows[row]);
    }
    const auto run = [&](std::int64_t panel) {
      Kind::run(block, offsets, at, block.b.data + panel * block.b.panel_stride, panel * width<T>);
    };
    if constexpr (vectors == tile_vectors && !ragged) {
      Fetcher<T> fetcher(access == Access::strided ? block.upcoming : nullptr, first);
      for (std::int64_t panel = 0; panel < panels; ++panel) {
        fetcher.advance();
        run(panel);
      }
    } else {
      run(panels);
    }
  }
}

// The `left` columns that fill no whole tile, in as few vectors as hold them.
template <class T, Access access, int rows, int vectors = 1>
XTAPE_INLINE void multiply_edge(const Block<T>& block, const Offsets* offsets, std::int64_t first,
                                std::int64_t last, std::int64_t left) {
  if constexpr (vectors < tile_vectors) {
    if (left > vectors * lanes<T>) {
      return multiply_edge<T, access, rows, vectors + 1>(block, offsets, first, last, left);
    }
    // Masking a wide load takes the place of a multiply-add.
    if constexpr (is_wide) {
      if (left == vectors * lanes<T>) {
        return multiply_tiles<T, access, rows, vectors, false>(block, offsets, first, last);
      }
    }
  }
  multiply_tiles<T, access, rows, vectors, true>(block, offsets, first, last);
}

// A band of rows at a time, so that the edge finds their part of A still in the cache.
template <class T, Access access, int rows>
XTAPE_INLINE void multiply_rows(const Block<T>& block, const Offsets* offsets, std::int64_t first,
                                std::int64_t last) {
  constexpr std::int64_t band = 4 * tile_rows;
  const std::int64_t left = block.n % width<T>;
  for (; first < last; first += band) {
    const std::int64_t end = smaller(first + band, last);
    if (block.n > left)
      multiply_tiles<T, access, rows, tile_vectors, false>(block, offsets, first, end);
    if (left > 0) multiply_edge<T, access, rows>(block, offsets, first, end, left);
  }
}

template <class T, Access access>
XTAPE_INLINE void multiply_block(const Block<T>& block, const Offsets* offsets) {
  const std::int64_t m = block.m;
  if (m <= 2) return multiply_rows<T, access, (is_wide ? 4 : 2)>(block, offsets, 0, m);
  if constexpr (is_wide) {
    if (block.n <= lanes<T> && m > 2 * tile_rows && block.k >= 32) {
      const std::int64_t in_tall = m % tall_rows > 4 ? m : m - m % tall_rows;
      multiply_tiles<T, access, tall_rows, 1, true>(block, offsets, 0, in_tall);
      return multiply_tiles<T, access, 4, 1, true>(block, offsets, in_tall, m);
    }
  }
  // Two rows have too few sums to hide the latency of a multiply-add, so 6 + 2 runs as 4 + 4.
  const std::int64_t left_over = (m + m % 2) % tile_rows;
  const std::int64_t in_sixes = left_over == 0 ? m : m + m % 2 - (left_over == 2 ? 8 : 4);
  if (in_sixes > 0) multiply_rows<T, access, tile_rows>(block, offsets, 0, in_sixes);
  if (in_sixes < m) multiply_rows<T, access, 4>(block, offsets, in_sixes, m);
}

template <class T>
void multiply(const Block<T>& block) {
  multiply_block<T, Access::strided>(block, nullptr);
}

template <class T, Access access>
void multiply_by_tables(const Block<T>& block, const Offsets& offsets) {
  multiply_block<T, access>(block, &offsets);
}

// A few rows at a time across all panels: both the reads and the writes run in streams.
template <class T>
void pack(T* to, const T* rows, std::int64_t stride, std::int64_t k, std::int64_t count) {
  constexpr std::int64_t band = 8;
  for (std::int64_t first = 0; first < k; first += band) {
    const std::int64_t last = smaller(first + band, k);
    for (std::int64_t j = 0; j < count * width<T>; j += width<T>) {
      for (std::int64_t p = first; p < last; ++p) {
        const T* row = rows + p * stride + j;
        T* packed = to + j * k + p * width<T>;
        for (std::int64_t at = 0; at < width<T>; at += lanes<T>) store(packed + at, load(row + at));
      }
    }
  }
}

template <class T>
constexpr TileKernels<T> make_kernels() {
  TileKernels<T> table = {lanes<T>, width<T>, multiply<T>, multiply_by_tables<T, Access::indexed>,
                          nullptr,  pack<T>};
  if constexpr (!is_wide) table.multiply_channels = multiply_by_tables<T, Access::channels>;
  return table;
}

}  // namespace

const GemmKernels& gemm_kernels() {
  static constexpr GemmKernels table = {make_kernels<float>(), make_kernels<double>()};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
