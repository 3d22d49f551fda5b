// Folds of floats, along rows and down columns.
#include "kernels/fold.hpp"

#include <limits>

#include "kernels/simd/lines.hpp"
#include "kernels/simd/math.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using std::int64_t;

// A term is what an element contributes.

struct Itself {
  template <class B>
  XTAPE_INLINE static B of(B x, B /*center*/, B /*scale*/) {
    return x;
  }
};

struct Deviation {
  template <class B>
  XTAPE_INLINE static B of(B x, B center, B scale) {
    return mul_add(x, scale, negated(center));
  }
};

struct Square {
  template <class B>
  XTAPE_INLINE static B of(B x, B center, B scale) {
    const B deviation = Deviation::of(x, center, scale);
    return deviation * deviation;
  }
};

struct Exponential {
  template <class B>
  XTAPE_INLINE static B of(B x, B center, B /*scale*/) {
    return math::exp(x - center);
  }
};

// The bits of a float, read as a fixed-point number, are its logarithm with straight lines between
// the powers of two. Shifting them into the mantissa of 1.0 reads them so.
struct RoughLogarithm {
  template <class T>
  XTAPE_INLINE static Batch<T> of(Batch<T> x, Batch<T> /*center*/, Batch<T> /*scale*/) {
    using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    constexpr int exponent_bits = sizeof(T) == 4 ? 8 : 11;
    constexpr T exponents = 1 << exponent_bits;
    constexpr T least_normal = std::numeric_limits<T>::min();
    const Batch<T> magnitude = xsimd::max(xsimd::abs(x), Batch<T>(least_normal));
    const Batch<T> fixed = bit_cast<T>(bit_cast<Bits>(magnitude) >> exponent_bits) | Batch<T>(T{1});
    const Batch<T> logarithm = mul_add(fixed, exponents, -(exponents + exponents / 2 - 1));
    return xsimd::select(x == Batch<T>(T{0}), identity_of<Greatest, T>(), logarithm);
  }
};

// Along a row, lane w of a batch folds elements w, w + lanes, w + 2 * lanes, ... of the line. Down
// columns, that lane is a row of running totals, called a way.

// The columns whose ways stay in the first-level cache.
template <class T>
constexpr int64_t panel = 4096 / sizeof(T);

// Folds the ways w, w + distance, w + 2 * distance, ... as `fold_lanes` does the lanes.
template <class T, class Combining, int64_t w, int64_t distance, class Read>
XTAPE_INLINE Batch<T> fold_ways(int64_t rows, const Read& read) {
  if constexpr (distance == lanes<T>) {
    Batch<T> way = Combining::combine(identity_of<Combining, T>(), read(w));
#pragma GCC unroll 1
    for (int64_t row = w + lanes<T>; row < rows; row += lanes<T>) {
      way = Combining::combine(way, read(row));
    }
    return way;
  } else {
    const Batch<T> even = fold_ways<T, Combining, w, 2 * distance>(rows, read);
    if (w + distance >= rows) return even;
    return Combining::combine(even,
                              fold_ways<T, Combining, w + distance, 2 * distance>(rows, read));
  }
}

// Folds fewer than 4 * lanes rows, with the ways in registers.
template <class T, class Combining>
__attribute__((noinline, flatten)) void fold_few_rows(T* out, const T* first, int64_t stride,
                                                      int64_t rows, int64_t width) {
  if (rows == 0) {
    return for_each_batch<T>(width, [=](auto at) { at.write(out, identity_of<Combining, T>()); });
  }
  for_each_batch<T>(width, [=](auto at) {
    const auto read = [=](int64_t row) { return at.read(first + row * stride); };
    at.write(out, fold_ways<T, Combining, 0, 1>(rows, read));
  });
}

// Folds `fours` groups of four rows, and then `singles` rows, into `totals`.
template <class T, class Combining, class Term>
__attribute__((noinline, flatten)) void accumulate(T* totals, const T* row, int64_t stride,
                                                   int64_t fours, int64_t singles, int64_t width,
                                                   const T* centers, T scale) {
  const auto term = [=](auto at, const T* from) {
    return Term::of(at.read(from), at.read(centers), Batch<T>(scale));
  };
  for (; fours > 0; --fours, row += 4 * stride) {
    for_each_batch<T>(width, [=](auto at) {
      const Batch<T> four =
          combine_four<Combining>(term(at, row), term(at, row + stride), term(at, row + 2 * stride),
                                  term(at, row + 3 * stride));
      at.write(totals, Combining::combine(at.read(totals), four));
    });
  }
  for (; singles > 0; --singles, row += stride) {
    for_each_batch<T>(width, [=](auto at) {
      at.write(totals, Combining::combine(at.read(totals), term(at, row)));
    });
  }
}

template <class T>
__attribute__((noinline)) void fill(T* to, int64_t count, T value) {
  for (int64_t at = 0; at < count; at += lanes<T>) store(to + at, Batch<T>(value));
}

template <class T>
__attribute__((noinline)) void repeat_centers(T* to, const T* centers, int64_t width,
                                              int64_t times) {
  if (centers == nullptr) return fill(to, width * times, T{0});
  for (; times > 0; --times, to += width) std::memcpy(to, centers, width * sizeof(T));
}

template <class T, class Combining, class Term>
void fold_panel(T* out, const T* first, int64_t width, const T* line_centers, const Lines& lines) {
  constexpr bool is_plain = std::is_same_v<Term, Itself>;
  constexpr auto add_rows = accumulate<T, Combining, Term>;
  const int64_t length = lines.length, stride = lines.stride;
  // Many wide rows at once would evict each other from the cache.
  if (is_plain && length < (width <= panel<T> / 4 ? 4 * lanes<T> : lanes<T> + 1)) {
    return fold_few_rows<T, Combining>(out, first, stride, length, width);
  }
  alignas(64) T ways[lanes<T> * panel<T>];
  alignas(64) T repeated[panel<T>];
  const T* centers = is_plain ? ways : repeated;  // a plain term ignores them
  const int64_t way_count = smaller(length, lanes<T>);
  const int64_t rounds = length / lanes<T>, extra = length % lanes<T>;
  const auto scale = static_cast<T>(lines.scale);
  // Narrow rows with no gap between them are read as one long row for all the ways.
  const bool joins = stride == width && width * lanes<T> <= panel<T>;
  fill(ways, way_count * width, static_cast<T>(Combining::identity));
  if (!is_plain) repeat_centers(repeated, line_centers, width, joins ? way_count : 1);
  const int64_t leap = lanes<T> * stride;
  if (joins) {
    add_rows(ways, first, leap, rounds / 4, rounds % 4, leap, centers, scale);
    add_rows(ways, first + rounds * leap, leap, 0, 1, extra * width, centers, scale);
  } else {
    for (int64_t w = 0; w < way_count; ++w) {
      add_rows(ways + w * width, first + w * stride, leap, rounds / 4, rounds % 4 + (w < extra),
               width, centers, scale);
    }
  }
  fold_few_rows<T, Combining>(out, ways, width, way_count, width);
}

template <class T, class Combining, class Term>
__attribute__((noinline)) void fold_columns(void* out, const Lines& lines) {
  const T* centers = static_cast<const T*>(lines.centers);
  for (int64_t at = 0; at < lines.count; at += panel<T>) {
    fold_panel<T, Combining, Term>(
        static_cast<T*>(out) + at, static_cast<const T*>(lines.first) + at,
        smaller(panel<T>, lines.count - at), centers != nullptr ? centers + at : nullptr, lines);
  }
}

template <class T, class Combining, class Term>
__attribute__((noinline, flatten)) void fold_each_row(void* out, const Lines& lines) {
  const T* row = static_cast<const T*>(lines.first);
  const T* centers = static_cast<const T*>(lines.centers);
  const Batch<T> scale(static_cast<T>(lines.scale));
  const int64_t count = lines.count, length = lines.length, stride = lines.stride;
  // The hardware fetches neither across pages nor over the gap to the next row.
  const int64_t ahead = stride > length ? stride : int64_t{2048 / sizeof(T)};
  for (int64_t i = 0; i < count; ++i, row += stride) {
    const Batch<T> center(centers != nullptr ? centers[i] : T{0});
    static_cast<T*>(out)[i] = fold_line<Combining, T>(0, length, [=](auto at) {
      if ((at.at & (64 / sizeof(T) - 1)) == 0) __builtin_prefetch(row + at.at + ahead);
      return Term::of(at.read(row), center, scale);
    });
  }
}

template <class T, class Combining, class Term>
void fold_rows(void* out, const Lines& lines) {
  if (lines.length >= short_row<T> || lines.count < lanes<T>) {
    return fold_each_row<T, Combining, Term>(out, lines);
  }
  constexpr int64_t tile = 128;
  const T* centers = static_cast<const T*>(lines.centers);
  alignas(64) T columns[short_row<T> * tile];
  for (int64_t at = 0; at < lines.count; at += tile) {
    const int64_t count = smaller(tile, lines.count - at);
    rows_to_lanes(columns, tile, static_cast<const T*>(lines.first) + at * lines.stride,
                  lines.stride, count, lines.length);
    fold_columns<T, Combining, Term>(static_cast<T*>(out) + at,
                                     {columns, count, lines.length, tile,
                                      centers != nullptr ? centers + at : nullptr, lines.scale});
  }
}

template <class T, class Combining, class Term = Itself>
constexpr FoldKernels batched = {fold_rows<T, Combining, Term>, fold_columns<T, Combining, Term>};

template <class T>
XTAPE_FLATTEN bool divide(void* values, int64_t count, double divisor) {
  T* line = static_cast<T*>(values);
  Batch<T> poison(T{0});  // stays 0 unless it meets inf or NaN
  for_each_batch<T>(count, [&](auto at) {
    const Batch<T> quotient = at.read(line) / Batch<T>(static_cast<T>(divisor));
    poison += quotient * Batch<T>(T{0});
    at.write(line, quotient);
  });
  return xsimd::all(poison == Batch<T>(T{0}));
}

template <class T>
constexpr FloatFolds folds = {
    {batched<T, Adding>, batched<T, Multiplying>, batched<T, Greatest>, batched<T, Least>,
     batched<T, Adding, Deviation>, batched<T, Adding, Square>, batched<T, Adding, Exponential>,
     batched<T, Adding, RoughLogarithm>},
    divide<T>};

}  // namespace

const ByDType<FloatFolds>& float_folds() {
  static constexpr ByDType<FloatFolds> table = {folds<float>, folds<double>};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
