#include "kernels/gemm.hpp"

#include "kernels/copy.hpp"
#include "kernels/simd/prefix.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

// Six rows of two vectors, two vectors of B and a broadcast fill fifteen of sixteen registers.
template <class T>
constexpr std::int64_t width = 2 * lanes<T>;

enum class Access { strided, indexed, channels };

// Where a tile's rows start in A and C. An odd number of rows runs with its last one doubled.
template <class T, int rows>
struct Rows {
  const T* a[rows];
  T* c[rows];
  int count;
};

template <class T, int rows, int vectors>
struct Tile {
  Batch<T> sums[rows][vectors];

  // If `ragged`, the last vector of each row is as long as `edge`.
  template <Access access, bool ragged>
  XTAPE_INLINE void accumulate(const Block<T>& block, const Offsets* offsets,
                               const Rows<T, rows>& at, const T* b, std::int64_t column,
                               const Prefix<T>& edge) {
    for (auto& row : sums) {
      for (Batch<T>& sum : row) sum = Batch<T>(T{0});
    }
    const std::int64_t k = block.k, a_step = block.a.column_stride, b_step = block.b.row_stride;
    if constexpr (access == Access::strided) {
      std::int64_t offset = 0;
      for (std::int64_t left = k; left > 0; --left, offset += a_step, b += b_step) {
        step<access, ragged>(at, offset, b, edge);
      }
    } else {
      const std::int64_t shift = access == Access::channels ? column : 0;
      const std::int64_t* next = offsets->a_columns;
      for (const std::int64_t* end = next + k; next != end; ++next, b += b_step) {
        step<access, ragged>(at, *next + shift, b, edge);
      }
    }
  }

  template <Access access, bool ragged>
  XTAPE_INLINE void step(const Rows<T, rows>& at, std::int64_t offset, const T* b,
                         const Prefix<T>& edge) {
    Batch<T> right[vectors];
    for (int v = 0; v < vectors; ++v) right[v] = vector<ragged>(b, v, edge);
#pragma GCC unroll 6
    for (int i = 0; i < rows; ++i) {
      const T* a = at.a[i] + offset;
      for (int v = 0; v < vectors; ++v) {
        const Batch<T> left =
            access == Access::channels ? vector<ragged>(a, v, edge) : Batch<T>(*a);
        sums[i][v] = xsimd::fma(left, right[v], sums[i][v]);
      }
    }
  }

  template <bool ragged>
  XTAPE_INLINE static Batch<T> vector(const T* row, int index, const Prefix<T>& edge) {
    const T* from = row + index * lanes<T>;
    return ragged && index == vectors - 1 ? edge.read(from) : load(from);
  }

  template <class F>
  XTAPE_INLINE void for_each(const F& f) {
#pragma GCC unroll 6
    for (int i = 0; i < rows; ++i) {
#pragma GCC unroll 2
      for (int v = 0; v < vectors; ++v) f(sums[i][v], i, v * lanes<T>);
    }
  }
};

template <class T>
XTAPE_INLINE Batch<T> sign_of(Update update) {
  return Batch<T>(update == Update::subtract ? T{-1} : T{1});
}

template <class T, Access access, int rows>
XTAPE_INLINE void whole_tile(const Block<T>& block, const Offsets* offsets, const Rows<T, rows>& at,
                             const T* b, std::int64_t column) {
  for (T* c : at.c) __builtin_prefetch(c + column + width<T> - 1, 1);
  Tile<T, rows, 2> tile;
  tile.template accumulate<access, false>(block, offsets, at, b, column, Prefix<T>(lanes<T>));
  // All of C is read before any is written, so a doubled row is only stored twice.
  if (block.update != Update::assign) {
    const Batch<T> sign = sign_of<T>(block.update);
    tile.for_each([&](Batch<T>& sum, int i, std::int64_t j) {
      sum = xsimd::fma(sum, sign, load(at.c[i] + column + j));
    });
  }
  if (const T* bias = block.bias) {
    tile.for_each([&](Batch<T>& sum, int, std::int64_t j) { sum += load(bias + column + j); });
  }
  tile.for_each([&](Batch<T>& sum, int i, std::int64_t j) { store(at.c[i] + column + j, sum); });
}

// Writes the columns of C from `column` on, from sums that are `width` to a row.
template <class T>
__attribute__((noinline)) void write_edge(const Block<T>& block, T* const* c, int rows,
                                          const T* sums, std::int64_t column) {
  const Update update = block.update;
  const T* bias = block.bias;
  for (; column < block.n; column += lanes<T>, sums += lanes<T>) {
    const Prefix<T> part(smaller(block.n - column, lanes<T>));
    for (int i = 0; i < rows; ++i) {
      Batch<T> sum = load(sums + i * width<T>);
      if (update != Update::assign) {
        sum = xsimd::fma(sum, sign_of<T>(update), part.read(c[i] + column));
      }
      if (bias != nullptr) sum += part.read(bias + column);
      part.write(c[i] + column, sum);
    }
  }
}

template <class T, Access access, int rows, int vectors>
XTAPE_INLINE void edge_tile(const Block<T>& block, const Offsets* offsets, const Rows<T, rows>& at,
                            const T* b, std::int64_t column) {
  Tile<T, rows, vectors> tile;
  const Prefix<T> edge(block.n - column - (vectors - 1) * lanes<T>);
  tile.template accumulate<access, true>(block, offsets, at, b, column, edge);
  alignas(64) T sums[rows * width<T>];
  tile.for_each([&](Batch<T>& sum, int i, std::int64_t j) { store(sums + i * width<T> + j, sum); });
  T* c[rows];
  for (int i = 0; i < rows; ++i) c[i] = at.c[i];
  write_edge(block, c, at.count, sums, column);
}

// Rows [first, last), `rows` at a time. Their part of A stays in the first cache while B streams.
template <class T, Access access, int rows>
__attribute__((noinline)) void multiply_rows(const Block<T>& block, const Offsets* offsets,
                                             std::int64_t first, std::int64_t last) {
  for (; first < last; first += rows) {
    Rows<T, rows> at;
    at.count = static_cast<int>(smaller<std::int64_t>(rows, last - first));
#pragma GCC unroll 6
    for (int i = 0; i < rows; ++i) {
      const std::int64_t row = first + (i < rows - 1 ? i : at.count - 1);
      constexpr bool strided = access == Access::strided;
      at.a[i] = block.a.data + (strided ? row * block.a.row_stride : offsets->a_rows[row]);
      at.c[i] = block.c + (strided ? row * block.c_stride : offsets->c_rows[row]);
    }
    const T* b = block.b.data;
    std::int64_t column = 0;
    for (; column + width<T> <= block.n; column += width<T>, b += block.b.panel_stride) {
      whole_tile<T, access>(block, offsets, at, b, column);
    }
    if (block.n - column > lanes<T>) {
      edge_tile<T, access, rows, 2>(block, offsets, at, b, column);
    } else if (block.n > column) {
      edge_tile<T, access, rows, 1>(block, offsets, at, b, column);
    }
  }
}

template <class T, Access access>
XTAPE_INLINE void multiply_block(const Block<T>& block, const Offsets* offsets) {
  const std::int64_t m = block.m;
  if (m <= 2) return multiply_rows<T, access, 2>(block, offsets, 0, m);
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

template <class T>
__attribute__((noinline)) void copy(T* to, std::int64_t to_stride, Matrix<T> from,
                                    std::int64_t rows, std::int64_t columns) {
  if (from.column_stride == 1 && columns > 0) {
    const std::int64_t whole = (columns - 1) / lanes<T> * lanes<T>;
    const Prefix<T> edge(columns - whole);
    for (std::int64_t i = 0; i < rows; ++i, to += to_stride) {
      const T* row = from.from(i, 0).data;
      for (std::int64_t j = 0; j < whole; j += lanes<T>) store(to + j, load(row + j));
      edge.write(to + whole, edge.read(row + whole));
    }
  } else if (from.row_stride == 1) {
    const CopyKernels& copies = copy_kernels();
    (sizeof(T) == 4 ? copies.transpose_4_bytes : copies.transpose_8_bytes)(
        to, to_stride, from.data, from.column_stride, rows, columns);
  } else {
    for (std::int64_t i = 0; i < rows; ++i, to += to_stride) {
      for (std::int64_t j = 0; j < columns; ++j) to[j] = *from.from(i, j).data;
    }
  }
}

template <class T>
Panels<T> pack(T* to, Matrix<T> from, std::int64_t k, std::int64_t n) {
  std::int64_t done = 0;
  if (from.column_stride == 1) {
    // A few rows at a time across all panels: both the reads and the writes run in streams.
    constexpr std::int64_t band = 8;
    done = n / width<T> * width<T>;
    for (std::int64_t first = 0; first < k; first += band) {
      const std::int64_t last = smaller(first + band, k);
      for (std::int64_t j = 0; j < done; j += width<T>) {
        for (std::int64_t p = first; p < last; ++p) {
          const T* row = from.data + p * from.row_stride + j;
          T* packed = to + j * k + p * width<T>;
          store(packed, load(row));
          store(packed + lanes<T>, load(row + lanes<T>));
        }
      }
    }
  }
  for (std::int64_t j = done; j < n; j += width<T>) {
    copy(to + j * k, width<T>, from.from(0, j), k, smaller(width<T>, n - j));
  }
  return {to, width<T>, k * width<T>};
}

template <class T>
constexpr TileKernels<T> tile_kernels = {width<T>,
                                         multiply<T>,
                                         multiply_by_tables<T, Access::indexed>,
                                         multiply_by_tables<T, Access::channels>,
                                         pack<T>,
                                         copy<T>};

}  // namespace

const GemmKernels& gemm_kernels() {
  static constexpr GemmKernels table = {tile_kernels<float>, tile_kernels<double>};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
