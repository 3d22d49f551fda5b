// One register tile of a product: a few rows of C, by up to `tile_vectors` vectors.
#pragma once

#include "kernels/gemm.hpp"
#include "kernels/simd/prefix.hpp"

namespace xtape::kernels::XTAPE_ISA {

inline constexpr bool is_wide = register_bytes == 64;

// Six rows of two vectors, two vectors of B and a broadcast fill 15 of 16 registers. With four
// vectors, they fill 29 of AVX-512's 32.
inline constexpr int tile_vectors = is_wide ? 4 : 2;

template <class T>
inline constexpr std::int64_t width = tile_vectors* lanes<T>;

// With one vector a row, it takes this many rows to keep both multiply-add units busy.
inline constexpr int tall_rows = 8;

// For narrow rows that follow one another in memory, which a tile passes quickly.
XTAPE_INLINE void fetch_far_ahead(const void* place) {
  __builtin_prefetch(static_cast<const char*>(place) + 4096, 0, 2);
}

enum class Access { strided, indexed, channels };

// Where a tile's rows start in A and C. If there are too few, the last one is repeated.
template <class T, int rows>
struct Rows {
  const T* a[rows];
  T* c[rows];

  XTAPE_INLINE void advance(std::int64_t columns) {
#pragma GCC unroll 8
    for (int i = 0; i < rows; ++i) {
      const T* moved = a[i] + columns;
      asm("" : "+r"(moved));  // or the compiler would keep one index for all rows
      a[i] = moved;
    }
  }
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
    if constexpr (access == Access::strided) {
      tile.accumulate_strided(block, at, b);
    } else {
      tile.accumulate_indexed(block, at, b, offsets->a_columns,
                              access == Access::channels ? column : 0);
    }
    tile.write(block, at, column);
  }

 private:
  // A tall tile waits on the CPU's front end, where Intel's cores split a multiply-add in two if
  // its address has an index register. So it takes A in runs, at constant distances.
  static constexpr bool is_tall = rows == tall_rows;
  static constexpr int run_length = 8;

  XTAPE_INLINE Tile(const Block<T>& block, const Rows<T, rows>& at, std::int64_t column)
      : edge_(ragged ? block.n - column - (vectors - 1) * lanes<T> : lanes<T>) {
    for_each([](Batch<T>& sum, int, int) { sum = Batch<T>(T{0}); });
    if constexpr (is_wide && vectors <= 2) {
      for (T* c : at.c) fetch_far_ahead(c);
    }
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

  XTAPE_INLINE void accumulate_strided(const Block<T>& block, Rows<T, rows> at, const T* b) {
    const std::int64_t a_step = block.a.column_stride, b_step = block.b.row_stride;
    std::int64_t left = block.k;
    if (!is_wide && vectors == tile_vectors && !ragged && a_step == 1 && b_step == width<T>) {
      // The commonest strides, as constants, leave the loop no counting to do.
#pragma GCC unroll 4
      for (std::int64_t p = 0; p < left; ++p) step(at, p, b + p * width<T>);
      return;
    }
    for (; is_tall && a_step == 1 && left >= run_length; left -= run_length) {
      b = step_along(at, b, b_step);
      at.advance(run_length);
    }
    for (std::int64_t offset = 0; left > 0; --left, offset += a_step, b += b_step) {
      step(at, offset, b);
    }
  }

  // `next` is the table of A's columns, to each of which `shift` is added.
  XTAPE_INLINE void accumulate_indexed(const Block<T>& block, Rows<T, rows> at, const T* b,
                                       const std::int64_t* next, std::int64_t shift) {
    const std::int64_t b_step = block.b.row_stride;
    const std::int64_t* const end = next + block.k;
    if constexpr (is_tall) {
      std::int64_t passed = 0;
      for (; end - next >= run_length && next[run_length - 1] - *next == run_length - 1;
           next += run_length) {
        at.advance(*next - passed);
        passed = *next;
        b = step_along(at, b, b_step);
      }
      at.advance(-passed);
    }
    for (; next != end; ++next, b += b_step) {
      if constexpr (is_wide && vectors == 1 && !is_tall) fetch_far_ahead(b);
      step(at, *next + shift, b);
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

  // Steps through `run_length` neighbours in each row of A, and gives the next row of B.
  XTAPE_INLINE const T* step_along(const Rows<T, rows>& at, const T* b, std::int64_t b_step) {
#pragma GCC unroll 8
    for (int p = 0; p < run_length; ++p, b += b_step) step(at, p, b);
    return b;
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
#pragma GCC unroll 8
    for (int i = 0; i < rows; ++i) {
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) f(sums_[v][i], i, v);
    }
  }

  Prefix<T> edge_;
  Batch<T> sums_[vectors][rows];
};

}  // namespace xtape::kernels::XTAPE_ISA
