#include "kernels/pooling.hpp"

#include "kernels/simd/floats.hpp"
#include "kernels/simd/lines.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using std::int64_t;

template <class T>
XTAPE_INLINE void store_as_bytes(std::uint8_t* to, Batch<T> x) {
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 4) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtepi32_epi8(_mm512_cvttps_epi32(x)));
  } else {
    _mm_storeu_si64(to, _mm256_cvtepi32_epi8(_mm512_cvttpd_epi32(x)));
  }
#elif defined(__AVX2__)
  __m128i words;
  if constexpr (sizeof(T) == 4) {
    const __m256i whole = _mm256_cvttps_epi32(x);
    words = _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
  } else {
    words = _mm_packs_epi32(_mm256_cvttpd_epi32(x), _mm_setzero_si128());
  }
  _mm_storeu_si64(to, _mm_packus_epi16(words, words));
#else
  T values[lanes<T>];
  store(values, x);
  for (int64_t i = 0; i < lanes<T>; ++i) to[i] = static_cast<std::uint8_t>(values[i]);
#endif
}

template <class T>
XTAPE_INLINE Batch<T> load_bytes(const std::uint8_t* from) {
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 4) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(bytes));
  } else {
    return _mm512_cvtepi32_pd(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
  }
#elif defined(__AVX2__)
  const __m128i bytes = _mm_loadu_si64(from);
  if constexpr (sizeof(T) == 4) return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes));
  if constexpr (sizeof(T) == 8) return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(bytes));
#else
  T values[lanes<T>];
  for (int64_t i = 0; i < lanes<T>; ++i) values[i] = from[i];
  return load(values);
#endif
}

// The part of a window that lies on the image. Positions are those of channel 0.
struct Window {
  int64_t corner, height, width;
  int64_t row_step, column_step;
  int64_t pooled, winner;
  // How far below the next row of windows lies. Its rows are short and interleaved, which defeats
  // the processor's own prefetching.
  int64_t ahead;

  // Calls `visit(position)` in row-major order. A window is never empty.
  template <class Visit>
  XTAPE_INLINE void for_each_tap(const Visit& visit) const {
    if (height == 2 && width == 2) {  // the commonest window, whose loops would outweigh its work
      visit(corner);
      visit(corner + column_step);
      visit(corner + row_step);
      return visit(corner + row_step + column_step);
    }
    int64_t row = corner, rows_left = height;
    do {
      int64_t at = row, columns_left = width;
      do {
        visit(at);
        at += column_step;
      } while (--columns_left > 0);
      row += row_step;
    } while (--rows_left > 0);
  }
};

// Calls `body(window, batch)` for each batch of channels of each window.
template <class T, class Body>
XTAPE_INLINE void for_each_window(const PoolJob job, const Body& body) {
  const PoolAxis rows = job.rows, columns = job.columns;
  Window window{};
  window.column_step = job.channels;
  window.row_step = columns.input * job.channels;
  window.ahead = smaller(rows.stride, rows.input) * window.row_step;
  for (int64_t line = job.begin; line < job.end; ++line) {
    const int64_t top = line % rows.output * rows.stride - rows.before;
    const int64_t first_row = larger<int64_t>(top, 0);
    const int64_t row_start = (line / rows.output * rows.input + first_row) * window.row_step;
    window.height = smaller(top + rows.window, rows.input) - first_row;
    window.pooled = line * columns.output * job.channels;
    window.winner = window.pooled + line * winners_padding;
    for (int64_t column = 0; column < columns.output; ++column) {
      const int64_t left = column * columns.stride - columns.before;
      const int64_t first_column = larger<int64_t>(left, 0);
      window.width = smaller(left + columns.window, columns.input) - first_column;
      window.corner = row_start + first_column * job.channels;
      for_each_batch<T>(job.channels, [&](auto at) { body(window, at); });
      window.pooled += job.channels;
      window.winner += job.channels;
    }
  }
}

template <class T>
XTAPE_INLINE Batch<T> read_winners(const PoolJob& job, int64_t at) {
  return job.narrow_winners ? load_bytes<T>(static_cast<const std::uint8_t*>(job.winners) + at)
                            : load(static_cast<const T*>(job.winners) + at);
}

template <class T, bool keeps_winners>
XTAPE_INLINE void max_of_windows(const PoolJob job) {
  const T* images = static_cast<const T*>(job.in);
  for_each_window<T>(job, [=](const Window& window, auto at) {
    Batch<T> best = identity_of<Greatest, T>(), winner(T{0}), tap(T{0});
    window.for_each_tap([&](int64_t position) {
      __builtin_prefetch(images + position + at.at + window.ahead);
      const Batch<T> x = at.read(images + position);
      // A NaN in `best` stays, since nothing is greater.
      const math::Mask<T> wins =
          ~(x <= best) & (best == best);  // NOLINT(misc-redundant-expression)
      best = math::pick(wins, x, best);
      winner = math::pick(wins, tap, winner);
      tap += T{1};
    });
    at.write(static_cast<T*>(job.out) + window.pooled, best);
    if (!keeps_winners) return;
    if (job.narrow_winners) {
      store_as_bytes(static_cast<std::uint8_t*>(job.winners) + window.winner + at.at, winner);
    } else {
      store(static_cast<T*>(job.winners) + window.winner + at.at, winner);
    }
  });
}

template <class T>
XTAPE_FLATTEN void max(const PoolJob& job) {
  job.winners != nullptr ? max_of_windows<T, true>(job) : max_of_windows<T, false>(job);
}

template <class T>
XTAPE_FLATTEN void pick(const PoolJob& job) {
  for_each_window<T>(job, [job](const Window& window, auto at) {
    const Batch<T> winner = read_winners<T>(job, window.winner + at.at);
    Batch<T> picked(T{0}), tap(T{0});
    window.for_each_tap([&](int64_t position) {
      picked = math::pick(tap == winner, at.read(static_cast<const T*>(job.in) + position), picked);
      tap += T{1};
    });
    at.write(static_cast<T*>(job.out) + window.pooled, picked);
  });
}

template <class T>
XTAPE_FLATTEN void average(const PoolJob& job) {
  // Scaling by a power of two is exact, and keeps the sum from overflowing.
  const int64_t most_taps =
      smaller(job.rows.window, job.rows.input) * smaller(job.columns.window, job.columns.input);
  const T* images = static_cast<const T*>(job.in);
  T shrink = 1;
  while (shrink * static_cast<T>(most_taps) > 1) shrink /= 2;
  for_each_window<T>(job, [=](const Window& window, auto at) {
    Batch<T> total(T{0});
    Window row = window;
    row.height = 1;
    for (int64_t i = 0; i < window.height; ++i, row.corner += row.row_step) {
      Batch<T> row_total(T{0});
      row.for_each_tap([&](int64_t position) {
        __builtin_prefetch(images + position + at.at + window.ahead);
        row_total = mul_add(at.read(images + position), shrink, row_total);
      });
      total += row_total;
    }
    at.write(static_cast<T*>(job.out) + window.pooled,
             total / (static_cast<T>(window.height * window.width) * shrink));
  });
}

// Whether each position along the axis lies in exactly one window.
XTAPE_INLINE bool tiles(const PoolAxis& axis) {
  return (axis.window == axis.stride || axis.output == 1) &&
         axis.output * axis.window - axis.before >= axis.input;
}

template <class T, bool to_winners>
XTAPE_FLATTEN void spread(const PoolJob& whole) {
  PoolJob job = whole;
  T* images = static_cast<T*>(job.out);
  const bool adds = !tiles(job.rows) || !tiles(job.columns);
  const int64_t image_size = job.rows.input * job.columns.input * job.channels;
  for (; job.begin < whole.end; job.begin = job.end) {
    job.end = job.begin + job.rows.output;
    if (adds) {
      std::memset(images + job.begin / job.rows.output * image_size, 0, image_size * sizeof(T));
    }
    for_each_window<T>(job, [=](const Window& window, auto at) {
      Batch<T> grad = at.read(static_cast<const T*>(job.in) + window.pooled);
      Batch<T> winner(T{0}), tap(T{0});
      if (to_winners) winner = read_winners<T>(job, window.winner + at.at);
      if (!to_winners) grad /= static_cast<T>(window.height * window.width);
      window.for_each_tap([&](int64_t position) {
        __builtin_prefetch(images + position + at.at + window.ahead, 1);
        const Batch<T> share = to_winners ? math::keep(tap == winner, grad) : grad;
        at.write(images + position, adds ? at.read(images + position) + share : share);
        tap += T{1};
      });
    });
  }
}

template <class T>
constexpr PoolKernels kernels_of = {max<T>, pick<T>, average<T>, spread<T, true>, spread<T, false>};

}  // namespace

const PoolTable& pool_table() {
  static constexpr PoolTable table = {kernels_of<float>, kernels_of<double>};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
