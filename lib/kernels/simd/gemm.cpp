#include "kernels/gemm.hpp"

#include "kernels/simd/prefix.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

constexpr bool is_wide = register_bytes == 64;

// Six rows of two vectors, two vectors of B and a broadcast fill 15 of 16 registers. With four
// vectors, they fill 29 of AVX-512's 32.
constexpr int tile_vectors = is_wide ? 4 : 2;

template <class T>
constexpr std::int64_t width = tile_vectors* lanes<T>;

enum class Access { strided, indexed, channels };

// Where a tile's rows start in A and C. If there are too few, the last one is repeated.
template <class T, int rows>
struct Rows {
  const T* a[rows];
  T* c[rows];
};

// The part of C in these rows that starts at `column`. If `ragged`, its last vector ends at n.
template <class T, Access access, int rows, int vectors, bool ragged>
class Tile {
 public:
  XTAPE_INLINE static void run(const Block<T>& block, const Offsets* offsets,
                               const Rows<T, rows>& at, const T* b, std::int64_t column) {
    if constexpr (is_wide && access == Access::strided && vectors == tile_vectors) {
      // A wide tile uses up B faster than the hardware alone brings it from the second cache.
      if (block.b.row_stride == width<T> &&
          block.k * block.n > near_bytes / std::int64_t{sizeof(T)}) {
        return block.a.column_stride == 1 ? run_fetching<true>(block, at, b, column)
                                          : run_fetching<false>(block, at, b, column);
      }
    }
    Tile tile(block, at, column);
    tile.accumulate(block, offsets, at, b, column);
    tile.write(block, at, column);
  }

 private:
  XTAPE_INLINE Tile(const Block<T>& block, const Rows<T, rows>& at, std::int64_t column)
      : edge_(ragged ? block.n - column - (vectors - 1) * lanes<T> : lanes<T>) {
    for_each([](Batch<T>& sum, int, int) { sum = Batch<T>(T{0}); });
    if constexpr (vectors == tile_vectors && !ragged) {
      for (T* c : at.c) {
        for (int last = width<T> - 1; last > 0; last -= cache_line<T>) {
          __builtin_prefetch(c + column + last, 1);
        }
      }
    }
  }

  // In a function of its own, the loop keeps the rows of A in registers.
  template <bool has_rows_of_a>
  __attribute__((noinline, flatten)) static void run_fetching(const Block<T>& block,
                                                              const Rows<T, rows>& at, const T* b,
                                                              std::int64_t column) {
    Tile tile(block, at, column);
    const std::int64_t a_step = has_rows_of_a ? 1 : block.a.column_stride;
    const T* const later_a = at.a[rows - 1] + 6 * a_step;
    std::int64_t offset = 0;
#pragma GCC unroll 2
    for (const T* end = b + block.k * width<T>; b != end; offset += a_step, b += width<T>) {
      for (int v = 0; v < vectors; ++v) fetch_ahead(b + v * lanes<T>);
      if (!has_rows_of_a) __builtin_prefetch(later_a + offset);
      tile.step(at, offset, b);
    }
    tile.write(block, at, column);
  }

  XTAPE_INLINE void accumulate(const Block<T>& block, const Offsets* offsets,
                               const Rows<T, rows>& at, const T* b, std::int64_t column) {
    const std::int64_t k = block.k, a_step = block.a.column_stride, b_step = block.b.row_stride;
    if constexpr (access == Access::strided) {
      std::int64_t offset = 0;
      if (!is_wide && vectors == tile_vectors && !ragged && a_step == 1 && b_step == width<T>) {
        // The commonest strides, as constants, leave the loop no counting to do.
#pragma GCC unroll 4
        for (std::int64_t p = 0; p < k; ++p) step(at, p, b + p * width<T>);
        return;
      }
      for (std::int64_t left = k; left > 0; --left, offset += a_step, b += b_step) {
        step(at, offset, b);
      }
    } else {
      const std::int64_t shift = access == Access::channels ? column : 0;
      const std::int64_t* next = offsets->a_columns;
      for (const std::int64_t* end = next + k; next != end; ++next, b += b_step) {
        step(at, *next + shift, b);
      }
    }
  }

  XTAPE_INLINE void step(const Rows<T, rows>& at, std::int64_t offset, const T* b) {
    Batch<T> right[vectors];
    for (int v = 0; v < vectors; ++v) right[v] = vector(b, v);
    for_each([&](Batch<T>& sum, int i, int v) {
      const T* a = at.a[i] + offset;
      sum = mul_add(access == Access::channels ? vector(a, v) : Batch<T>(*a), right[v], sum);
    });
  }

  // All of C is read before any is written, so a doubled row is only stored twice.
  XTAPE_INLINE void write(const Block<T>& block, const Rows<T, rows>& at, std::int64_t column) {
    if (block.update != Update::assign) {
      const Batch<T> sign(block.update == Update::subtract ? T{-1} : T{1});
      for_each([&](Batch<T>& sum, int i, int v) {
        sum = mul_add(sum, sign, vector(at.c[i] + column, v));
      });
    }
    if (const T* bias = block.bias) {
      for_each([&](Batch<T>& sum, int, int v) { sum += vector(bias + column, v); });
    }
    for_each([&](Batch<T>& sum, int i, int v) {
      if (!is_edge(v)) store(at.c[i] + column + v * lanes<T>, sum);
    });
    if constexpr (ragged) {
      edge_.write_rows(at.c, column + (vectors - 1) * lanes<T>, sums_[vectors - 1]);
    }
  }

  static constexpr bool is_edge(int v) { return ragged && v == vectors - 1; }

  XTAPE_INLINE Batch<T> vector(const T* row, int v) const {
    return is_edge(v) ? edge_.read(row + v * lanes<T>) : load(row + v * lanes<T>);
  }

  // A loop that stayed a loop would put the sums in memory.
  template <class F>
  XTAPE_INLINE void for_each(const F& f) {
#pragma GCC unroll 6
    for (int i = 0; i < rows; ++i) {
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) f(sums_[v][i], i, v);
    }
  }

  Prefix<T> edge_;
  Batch<T> sums_[vectors][rows];
};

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
#pragma GCC unroll 6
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
