#include "kernels/factor.hpp"

#include "kernels/simd/batch.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

template <class T>
XTAPE_INLINE T largest_lane(Batch<T> x) {
  T values[lanes<T>];
  store(values, x);
  T largest = values[0];
  for (std::int64_t i = 1; i < lanes<T>; ++i) largest = larger(largest, values[i]);
  return largest;
}

template <class T>
T largest_magnitude(const T* x, std::int64_t count) {
  Batch<T> largest(T{0});
  Batch<T> poison(T{0});  // stays 0 unless an element is infinite or NaN
  const auto take = [&](Batch<T> values) {
    largest = xsimd::max(largest, xsimd::abs(values));
    poison = poison | xsimd::abs(values * Batch<T>(T{0}));
  };
  std::int64_t i = 0;
  for (; i + lanes<T> <= count; i += lanes<T>) take(load(x + i));
  if (i < count) take(load_partial(x + i, count - i));
  return largest_lane(largest) + sum_lanes(poison);
}

// Solves for `vectors` whole batches of columns or, if `partial`, for the first `count` lanes of
// one. Solved rows are kept side by side, since B's own may all fall in one set of the cache.
template <int vectors, bool partial, class T>
XTAPE_INLINE void substitute_strip(Matrix<T> lower, std::int64_t n, bool unit, T* b,
                                   std::int64_t b_stride, std::int64_t count = 0) {
  alignas(64) T solved[most_substituted_rows][vectors * lanes<T>];
  for (std::int64_t i = 0; i < n; ++i) {
    T* row = b + i * b_stride;
    const T* weights = lower.data + i * lower.row_stride;
    Batch<T> rest[vectors];
    for (int v = 0; v < vectors; ++v) {
      rest[v] = partial ? load_partial(row, count) : load(row + v * lanes<T>);
    }
    for (std::int64_t j = 0; j < i; ++j) {
      const Batch<T> weight(weights[j * lower.column_stride]);
      for (int v = 0; v < vectors; ++v) {
        rest[v] = mul_add(negated(weight), load(solved[j] + v * lanes<T>), rest[v]);
      }
    }
    if (!unit) {
      const Batch<T> pivot(weights[i * lower.column_stride]);
      for (int v = 0; v < vectors; ++v) rest[v] /= pivot;
    }
    for (int v = 0; v < vectors; ++v) {
      store(solved[i] + v * lanes<T>, rest[v]);
      if constexpr (partial) {
        store_partial(row, rest[v], count);
      } else {
        store(row + v * lanes<T>, rest[v]);
      }
    }
  }
}

template <class T>
void substitute(Matrix<T> lower, std::int64_t n, bool unit, T* b, std::int64_t b_stride,
                std::int64_t columns) {
  std::int64_t done = 0;
  for (; done + 8 * lanes<T> <= columns; done += 8 * lanes<T>) {
    substitute_strip<8, false>(lower, n, unit, b + done, b_stride);
  }
  for (; done + 2 * lanes<T> <= columns; done += 2 * lanes<T>) {
    substitute_strip<2, false>(lower, n, unit, b + done, b_stride);
  }
  if (done + lanes<T> <= columns) {
    substitute_strip<1, false>(lower, n, unit, b + done, b_stride);
    done += lanes<T>;
  }
  if (done < columns) substitute_strip<1, true>(lower, n, unit, b + done, b_stride, columns - done);
}

// Subtracts from column j, at and below the diagonal, what the columns before it account for.
// Returns the largest magnitude that is left.
template <class T>
XTAPE_INLINE T reduce_column(T* panel, std::int64_t stride, std::int64_t height, std::int64_t j) {
  constexpr int vectors = 4;
  static_assert(vectors * lanes<T> <= panel_padding);
  T* column = panel + j * stride;
  Batch<T> largest(T{0});
  for (std::int64_t row = j; row < height; row += vectors * lanes<T>) {
    Batch<T> rest[vectors];
    for (int v = 0; v < vectors; ++v) rest[v] = load(column + row + v * lanes<T>);
    for (std::int64_t k = 0; k < j; ++k) {
      const Batch<T> weight(column[k]);
      for (int v = 0; v < vectors; ++v) {
        rest[v] = mul_add(negated(weight), load(panel + k * stride + row + v * lanes<T>), rest[v]);
      }
    }
    for (int v = 0; v < vectors; ++v) {
      store(column + row + v * lanes<T>, rest[v]);
      largest = xsimd::max(largest, xsimd::abs(rest[v]));
    }
  }
  return largest_lane(largest);
}

template <class T>
void factor_panel(T* panel, std::int64_t stride, std::int64_t height, std::int64_t width,
                  std::int32_t* pivots) {
  for (std::int64_t j = 0; j < width; ++j) {
    T* column = panel + j * stride;
    for (std::int64_t k = 0; k < j; ++k) {
      for (std::int64_t i = k + 1; i < j; ++i) column[i] -= panel[k * stride + i] * column[k];
    }
    const Batch<T> largest(reduce_column(panel, stride, height, j));
    std::int64_t best = j;
    while (best < height && !xsimd::any(xsimd::abs(load(column + best)) == largest)) {
      best += lanes<T>;
    }
    while (best < height && !xsimd::any(xsimd::abs(Batch<T>(column[best])) == largest)) ++best;
    if (best >= height) best = j;  // an overflow has left a NaN

    pivots[j] = static_cast<std::int32_t>(best);
    for (std::int64_t k = 0; k < width; ++k) {
      const T kept = panel[k * stride + j];
      panel[k * stride + j] = panel[k * stride + best];
      panel[k * stride + best] = kept;
    }
    if (column[j] == 0) continue;
    const Batch<T> pivot(column[j]);
    for (std::int64_t row = j + 1; row < height; row += lanes<T>) {
      store(column + row, load(column + row) / pivot);
    }
  }
}

template <class T>
constexpr FactorKernelsOf<T> kernels_of = {largest_magnitude<T>, substitute<T>, factor_panel<T>};

}  // namespace

const FactorKernels& factor_kernels() {
  static constexpr FactorKernels table = {kernels_of<float>, kernels_of<double>};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
