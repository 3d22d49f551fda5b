// A *span* of halves fills one register, and widens to two. bfloat16 does so most cheaply as its
// even and its odd elements, so the float32 vector that meets it is kept in that order.
#include "kernels/half_gemv.hpp"

#include "kernels/half.hpp"
#include "kernels/simd/batch.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using std::int64_t;
using std::uint16_t;

constexpr int64_t width = lanes<float>, span = 2 * width;
constexpr int64_t strip = 2048;  // columns whose float32 vectors stay in the first cache

struct Widened {
  Batch<float> first, second;
};

struct BFloat16s {
  static int64_t place(int64_t j) { return j / span * span + j % 2 * width + j % span / 2; }

  static XTAPE_INLINE Widened widen(const uint16_t* from) {
    Batch<std::uint32_t> pairs;
    std::memcpy(&pairs.data, from, sizeof pairs.data);
    return {bit_cast<float>(pairs << 16),
            bit_cast<float>(pairs & Batch<std::uint32_t>(0xFFFF0000))};
  }
};

struct Float16s {
  static int64_t place(int64_t j) { return j; }

  static XTAPE_INLINE __attribute__((flatten)) Widened widen(const uint16_t* from) {
#ifdef __F16C__
    const auto* halves = reinterpret_cast<const __m128i*>(from);
    return {_mm256_cvtph_ps(_mm_loadu_si128(halves)), _mm256_cvtph_ps(_mm_loadu_si128(halves + 1))};
#else
    float values[span];
    for (int64_t j = 0; j < span; ++j) {
      values[j] = static_cast<float>(detail::same_bits<detail::Half>(from[j]));
    }
    return {load(values), load(values + width)};
#endif
  }
};

// Calls `visit(j, read)` for each span of `rows` rows, where `read(i)` widens that of row i. It
// asks for rows that come soon, which the processor would not foresee among so many streams.
template <class Format, int rows, class Visit>
XTAPE_INLINE void for_each_span(const uint16_t* matrix, int64_t stride, int64_t columns,
                                const Visit& visit) {
  const uint16_t* ahead = matrix + 2 * rows * stride;
  const bool is_one_run = stride == columns;  // which is fetched fastest in order
  const int64_t row_step = is_one_run ? span : stride, column_step = is_one_run ? rows : 1;
  int64_t j = 0;
  for (; j + span <= columns; j += span) {
    visit(j, [&](int i) {
      __builtin_prefetch(ahead + i * row_step + j * column_step);
      return Format::widen(matrix + i * stride + j);
    });
  }
  if (j == columns) return;
  visit(j, [&](int i) {
    uint16_t padded[span] = {};
    std::memcpy(padded, matrix + i * stride + j, (columns - j) * sizeof *padded);
    return Format::widen(padded);
  });
}

template <class Format, int rows>
XTAPE_INLINE void add_rows(float* sums, const float* x, const uint16_t* matrix, int64_t stride,
                           int64_t columns) {
  Batch<float> factors[rows];
  for (int i = 0; i < rows; ++i) factors[i] = Batch<float>(x[i]);
  for_each_span<Format, rows>(matrix, stride, columns, [&](int64_t j, const auto& read) {
    Batch<float> first = load(sums + j), second = load(sums + j + width);
#pragma GCC unroll 8
    for (int i = 0; i < rows; ++i) {
      const Widened values = read(i);
      first = mul_add(factors[i], values.first, first);
      second = mul_add(factors[i], values.second, second);
    }
    store(sums + j, first);
    store(sums + j + width, second);
  });
}

template <class Format>
__attribute__((flatten)) void combine_rows(const HalfProduct& p) {
  alignas(64) float sums[most_half_vectors][strip];
  for (int64_t column = 0; column < p.columns; column += strip) {
    const int64_t columns = smaller(strip, p.columns - column);
    for (int64_t v = 0; v < p.count; ++v) {
      std::memset(sums[v], 0, (columns + span - 1) / span * span * sizeof(float));
    }
    for (int64_t i = 0; i < p.rows;) {
      const bool is_whole = i + 8 <= p.rows;
      const uint16_t* rows = p.matrix + i * p.stride + column;
      for (int64_t v = 0; v < p.count; ++v) {
        const float* x = p.x + v * p.x_stride + i;
        is_whole ? add_rows<Format, 8>(sums[v], x, rows, p.stride, columns)
                 : add_rows<Format, 1>(sums[v], x, rows, p.stride, columns);
      }
      i += is_whole ? 8 : 1;
    }
    for (int64_t v = 0; v < p.count; ++v) {
      float* y = p.y + v * p.y_stride + column;
      for (int64_t j = 0; j < columns; ++j) y[j] = sums[v][Format::place(j)];
    }
  }
}

template <class Format, int rows>
XTAPE_INLINE void add_dots(float* y, const float* x, const uint16_t* matrix, int64_t stride,
                           int64_t columns) {
  Widened sums[rows];
  for (Widened& sum : sums) sum = {Batch<float>(0.0F), Batch<float>(0.0F)};
  for_each_span<Format, rows>(matrix, stride, columns, [&](int64_t j, const auto& read) {
    const Batch<float> first = load(x + j), second = load(x + j + width);
#pragma GCC unroll 4
    for (int i = 0; i < rows; ++i) {
      const Widened values = read(i);
      sums[i] = {mul_add(values.first, first, sums[i].first),
                 mul_add(values.second, second, sums[i].second)};
    }
  });
  for (int i = 0; i < rows; ++i) y[i] += sum_lanes(sums[i].first + sums[i].second);
}

template <class Format>
__attribute__((flatten)) void dot_rows(const HalfProduct& p) {
  alignas(64) float arranged[most_half_vectors][strip];
  for (int64_t v = 0; v < p.count; ++v)
    std::memset(p.y + v * p.y_stride, 0, p.rows * sizeof(float));
  for (int64_t column = 0; column < p.columns; column += strip) {
    const int64_t columns = smaller(strip, p.columns - column);
    for (int64_t v = 0; v < p.count; ++v) {
      const float* x = p.x + v * p.x_stride + column;
      std::memset(arranged[v] + (columns - 1) / span * span, 0, span * sizeof(float));
      for (int64_t j = 0; j < columns; ++j) arranged[v][Format::place(j)] = x[j];
    }
    for (int64_t i = 0; i < p.rows;) {
      const bool is_whole = i + 4 <= p.rows;
      const uint16_t* rows = p.matrix + i * p.stride + column;
      for (int64_t v = 0; v < p.count; ++v) {
        float* y = p.y + v * p.y_stride + i;
        is_whole ? add_dots<Format, 4>(y, arranged[v], rows, p.stride, columns)
                 : add_dots<Format, 1>(y, arranged[v], rows, p.stride, columns);
      }
      i += is_whole ? 4 : 1;
    }
  }
}

}  // namespace

const HalfGemvKernels& half_gemv_kernels() {
  static constexpr HalfGemvKernels table = {{combine_rows<Float16s>, dot_rows<Float16s>},
                                            {combine_rows<BFloat16s>, dot_rows<BFloat16s>}};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
