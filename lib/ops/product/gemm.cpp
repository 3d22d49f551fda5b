// Chooses how to run a product. Whatever changes the order of a sum depends on the shapes and
// layouts alone; the number of threads only decides who computes which part of C.
#include "ops/product/gemm.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "ops/product/blas.hpp"
#include "ops/product/blocking.hpp"
#include "xtape/runtime.hpp"

namespace xtape::detail {
namespace {

using kernels::tile_rows;

// With at most this many rows or columns, a product is a few products with a vector.
constexpr std::int64_t few = 4;

template <class T>
struct Product {
  std::int64_t m, n, k;
  Matrix<T> a, b;
  T* c;
  std::int64_t c_stride;
  Update update;
  const T* bias;

  double nanoseconds() const { return product_nanoseconds<T>(m, n, k); }

  Product part(std::int64_t row, std::int64_t rows, std::int64_t column,
               std::int64_t columns) const {
    return {std::min(rows, m - row),
            std::min(columns, n - column),
            k,
            a.from(row, 0),
            b.from(0, column),
            c + row * c_stride + column,
            c_stride,
            update,
            bias == nullptr ? nullptr : bias + column};
  }

  // Updates C with A B, which was computed elsewhere.
  void finish(Matrix<T> result) const {
    for (std::int64_t i = 0; i < m; ++i) {
      T* row = c + i * c_stride;
      for (std::int64_t j = 0; j < n; ++j) {
        const T value = *result.from(i, j).data;
        if (update == Update::assign) {
          row[j] = bias == nullptr ? value : value + bias[j];
        } else {
          row[j] += update == Update::add ? value : -value;
        }
      }
    }
  }
};

// Whether `count` elements, `stride` apart, would crowd the first cache. Each takes a line, and a
// stride with many factors of 2 puts those lines in few of its 64 sets.
template <class T>
bool is_crowded(std::int64_t count, std::int64_t stride) {
  if (is_near<T>(count, stride)) return false;
  const std::int64_t bytes = stride * std::int64_t{sizeof(T)};
  return count * std::clamp<std::int64_t>(bytes & -bytes, 64, 4096) > near_bytes / 2;
}

// Runs one block. If the columns of A would crowd the cache, it is copied into rows, a band at a
// time.
template <class T>
void multiply_block(const TileKernels<T>& tiles, kernels::Block<T> block) {
  const std::int64_t m = block.m, k = block.k;
  const Matrix<T> a = block.a;
  kernels::Upcoming<T> upcoming;
  if (m <= tile_rows) return tiles.multiply(block);
  if (!is_crowded<T>(k, a.column_stride)) {
    if (a.column_stride == 1 && !is_near<T>(m, a.row_stride)) {
      upcoming = {a.from(tile_rows, 0).data, a.row_stride, m - tile_rows, k, tile_rows};
      block.upcoming = &upcoming;
    }
    return tiles.multiply(block);
  }
  constexpr std::int64_t panels = 8, band = panels * tile_rows;
  const std::int64_t stride = round_up(k, 16) | 16;  // an odd number of cache lines
  const Scratch<T> rows(band * stride);
  block.a = {rows.data(), stride, 1};
  T* const c = block.c;
  for (std::int64_t first = 0; first < m; first += band) {
    block.m = std::min(band, m - first);
    block.c = c + first * block.c_stride;
    const std::int64_t next = std::min(band, m - first - band);
    block.upcoming = next > 0 && a.row_stride == 1 ? &upcoming : nullptr;
    if (next > 0) {
      upcoming = {a.from(first + band, 0).data, a.column_stride, k, next, divide_up(k, panels)};
    }
    copy_matrix(rows.data(), stride, a.from(first, 0), block.m, k);
    tiles.multiply(block);
  }
}

// One thread's part, in blocks of B that are `depth` deep and are packed or not.
template <class T>
void multiply_blocks(const TileKernels<T>& tiles, const Product<T>& p, std::int64_t depth,
                     bool packs) {
  const std::int64_t columns = block_columns(tiles, p.n, depth);
  std::optional<Scratch<T>> panels;
  if (packs) panels.emplace(depth * (columns + tiles.width));
  for (std::int64_t j = 0; j < p.n; j += columns) {
    const std::int64_t n = std::min(columns, p.n - j);
    for (std::int64_t first = 0; first < p.k; first += depth) {
      const std::int64_t k = std::min(depth, p.k - first);
      const Matrix<T> b = p.b.from(first, j);
      multiply_block<T>(tiles, {p.m, n, k, p.a.from(0, first),
                                packs ? pack_panels(tiles, b, k, n, panels->data())
                                      : kernels::Panels<T>{b.data, b.row_stride, tiles.width},
                                p.c + j, p.c_stride,
                                first > 0 && p.update == Update::assign ? Update::add : p.update,
                                p.bias != nullptr && first + k == p.k ? p.bias + j : nullptr});
    }
  }
}

// Gives each thread a rectangle of C. Threads that share columns each pack them, and threads that
// share rows each read them, so the grid with the shortest sides wins.
template <class T>
void share_out(const Product<T>& p, std::int64_t width,
               FunctionRef<void(const Product<T>&)> multiply) {
  const std::int64_t threads = num_threads();
  std::int64_t rows = p.m, columns = p.n;
  const auto cost = [](std::int64_t height, std::int64_t breadth) {
    return (height + 8) * (breadth + 4);
  };
  for (std::int64_t down = 1; down <= threads; ++down) {
    const std::int64_t height = std::min(p.m, round_up(divide_up(p.m, down), 2));
    const std::int64_t breadth = std::min(p.n, round_up(divide_up(p.n, threads / down), width));
    if (cost(height, breadth) < cost(rows, columns)) {
      rows = height;
      columns = breadth;
    }
  }
  const std::int64_t across = divide_up(p.n, columns), count = across * divide_up(p.m, rows);
  parallel_for(count, p.nanoseconds() / static_cast<double>(count),
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t i = begin; i < end; ++i) {
                   multiply(p.part(i / across * rows, rows, i % across * columns, columns));
                 }
               });
}

template <class T>
void multiply_tiled(const Product<T>& p) {
  const TileKernels<T>& tiles = tiles_for<T>(p.m, p.n, p.k);
  std::int64_t depth = even_piece(p.k, most_depth<T>, 8);
  bool packs = p.b.column_stride != 1;
  if (!packs && !is_near<T>(depth, p.b.row_stride)) {
    // Too few rows to repay packing sweep across B in place, in no more streams than are
    // prefetched.
    packs = p.m > 2 * tile_rows;
    if (!packs) depth = std::min<std::int64_t>(depth, 16);
  }
  const auto multiply = [&](const Product<T>& part) { multiply_blocks(tiles, part, depth, packs); };
  if (p.nanoseconds() < least_parallel_nanoseconds) return multiply(p);
  share_out<T>(p, tiles.width, multiply);
}

// Has `compute(c, row_stride)` write the plain product, into C itself if nothing else is asked for.
template <class T, class Compute>
void assign_or_finish(const Product<T>& p, const Compute& compute) {
  if (p.update == Update::assign) {
    compute(p.c, p.c_stride);
    if (p.bias != nullptr) p.finish({p.c, p.c_stride, 1});
    return;
  }
  const Scratch<T> result(p.m * p.n);
  compute(result.data(), p.n);
  p.finish({result.data(), p.n, 1});
}

// A has contiguous rows, and B few columns.
template <class T>
void multiply_by_dots(kernels::Dots<T> dots) {
  std::optional<Scratch<T>> columns;
  if (dots.b.row_stride != 1) {
    columns.emplace(dots.n * dots.k);
    copy_matrix(columns->data(), dots.k, dots.b.transposed(), dots.n, dots.k);
    dots.b = {columns->data(), 1, dots.k};
  }
  const double each = product_nanoseconds<T>(dots.m, dots.n, dots.k) / static_cast<double>(dots.m);
  parallel_for(dots.m, each, [&](std::int64_t begin, std::int64_t end) {
    kernels::Dots<T> part = dots;
    part.m = end - begin;
    part.a = dots.a.from(begin, 0);
    part.c += begin * dots.c_row_stride;
    kernels::gemv_kernels().of<T>().dots(part);
  });
}

// A is one row, and B has contiguous rows.
template <class T>
void combine_rows(const Product<T>& p, T* y) {
  constexpr std::int64_t strip = 128;
  const std::int64_t strips = divide_up(p.n, strip);
  parallel_for(strips, p.nanoseconds() / static_cast<double>(strips),
               [&](std::int64_t begin, std::int64_t end) {
                 const std::int64_t first = begin * strip, last = std::min(end * strip, p.n);
                 kernels::gemv_kernels().of<T>().combine_rows(
                     y + first, p.a.data, p.a.column_stride, p.b.from(0, first), p.k, last - first);
               });
}

// C' = B' A', which turns a few columns into a few rows.
template <class T>
void multiply_transposed(const Product<T>& p) {
  if (p.n == 1 && p.c_stride == 1 && p.bias == nullptr) {
    return gemm(p.n, p.m, p.k, p.b.transposed(), p.a.transposed(), p.c, p.m, p.update);
  }
  const Scratch<T> result(p.n * p.m);
  gemm(p.n, p.m, p.k, p.b.transposed(), p.a.transposed(), result.data(), p.m);
  p.finish({result.data(), 1, p.m});
}

// A long k under a small C is cut into pieces, each summed apart and cut again if still long. That
// keeps rounding errors small, and gives threads something to share.
template <class T>
void multiply_in_pieces(const Product<T>& p, std::int64_t pieces) {
  const std::int64_t depth = round_up(divide_up(p.k, pieces), 64), size = p.m * p.n;
  pieces = divide_up(p.k, depth);
  const Scratch<T> sums(pieces * size);
  parallel_for(pieces, product_nanoseconds<T>(p.m, p.n, depth),
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t i = begin; i < end; ++i) {
                   gemm(p.m, p.n, std::min(depth, p.k - i * depth), p.a.from(0, i * depth),
                        p.b.from(i * depth, 0), sums.data() + i * size, p.n);
                 }
               });
  for (std::int64_t gap = 1; gap < pieces; gap *= 2) {
    for (std::int64_t i = 0; i + gap < pieces; i += 2 * gap) {
      for (std::int64_t e = i * size; e < (i + 1) * size; ++e) sums[e] += sums[e + gap * size];
    }
  }
  p.finish({sums.data(), p.n, 1});
}

// Runs a product that has few rows or columns, if a kernel for vectors suits its layout.
template <class T>
bool multiply_skinny(const Product<T>& p) {
  constexpr std::int64_t depth_per_dot = 32 / sizeof(T);  // repays adding up a vector's lanes
  const bool rows_of_a = p.a.column_stride == 1, columns_of_b = p.b.row_stride == 1;
  const bool dots_with_b = p.n <= few && rows_of_a && p.k >= 2 * depth_per_dot * p.n;
  const bool dots_with_a = p.m <= few && columns_of_b && p.k >= depth_per_dot * p.m;
  if (dots_with_b && (p.n <= p.m || !dots_with_a)) {
    assign_or_finish(p, [&](T* c, std::int64_t stride) {
      multiply_by_dots<T>({p.m, p.n, p.k, p.a, p.b, c, stride, 1});
    });
  } else if (dots_with_a) {
    assign_or_finish(p, [&](T* c, std::int64_t stride) {
      multiply_by_dots<T>({p.n, p.m, p.k, p.b.transposed(), p.a.transposed(), c, 1, stride});
    });
  } else if (p.m == 1 && p.b.column_stride == 1 && p.n >= 32) {
    assign_or_finish(p, [&](T* c, std::int64_t /*stride*/) { combine_rows(p, c); });
  } else if (p.n <= few && p.a.row_stride == 1 && p.m >= 32 && p.k >= 32) {
    multiply_transposed(p);
  } else {
    return false;
  }
  return true;
}

}  // namespace

std::int64_t packed_bytes() {
  constexpr std::int64_t least = 256 << 10;
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const auto bytes =
      std::clamp<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE) / 2, least, 2 * least);
  return bytes;
#else
  return least;
#endif
}

template <class T>
void gemm(std::int64_t m, std::int64_t n, std::int64_t k, Matrix<T> a, Matrix<T> b, T* c,
          std::int64_t c_stride, Update update, const T* bias) {
  if (m == 0 || n == 0) return;
  if (n == 1) b.column_stride = 1;  // a single column is contiguous rows, whatever its stride
  if (is_tiny(m, n, k) && b.column_stride == 1) {
    const auto& tiles = tile_kernels<T>(Width::narrow);
    return tiles.multiply({m,
                           n,
                           k,
                           {a.data, a.row_stride, a.column_stride},
                           {b.data, b.row_stride, tiles.width},
                           c,
                           c_stride,
                           update,
                           bias});
  }
  const Product<T> p = {m, n, k, a, b, c, c_stride, update, bias};
  if (k == 0) {
    const T zero = 0;
    return p.finish({&zero, 0, 0});
  }
  constexpr std::int64_t small_c = 128 * 128;
  const bool is_dot = m * n == 1 && a.column_stride == 1;  // which spreads its sum over many lanes
  const std::int64_t long_k = is_dot ? 32768 : 8192;
  if (k > long_k && m * n <= small_c) {
    return multiply_in_pieces(p, std::min<std::int64_t>(divide_up(k, long_k / 2), 32));
  }
  if ((m <= few || n <= few) && multiply_skinny(p)) return;
  if (std::min({m, n, k}) >= 128 && blas_gemm(m, n, k, a, b, c, c_stride, update, bias)) return;
  multiply_tiled(p);
}

template void gemm(std::int64_t, std::int64_t, std::int64_t, Matrix<float>, Matrix<float>, float*,
                   std::int64_t, Update, const float*);
template void gemm(std::int64_t, std::int64_t, std::int64_t, Matrix<double>, Matrix<double>,
                   double*, std::int64_t, Update, const double*);

}  // namespace xtape::detail
