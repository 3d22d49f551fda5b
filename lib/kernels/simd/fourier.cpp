// Moves sequences into panels and out again, around the butterflies.
#include "kernels/fourier.hpp"

#include "kernels/simd/butterflies.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using std::int64_t;

template <class T>
XTAPE_INLINE Complexes<T>* as_panel(T* space) {
  return reinterpret_cast<Complexes<T>*>(space);
}

template <class T>
XTAPE_INLINE Complexes<T> exchanged_if(bool exchange, Complexes<T> z) {
  return exchange ? Complexes<T>{z.imag, z.real} : z;
}

// In each pair of rows `gap` apart, trades the first's odd runs of `gap` lanes for the second's
// even.
template <int gap, class T>
XTAPE_INLINE void trade_runs(Batch<T>* rows) {
  constexpr int width = lanes<T>;
#pragma GCC unroll 16
  for (int i = 0; i < width; ++i) {
    if ((i & gap) != 0) continue;
    const Batch<T> a = rows[i], b = rows[i + gap];
    rows[i] = shuffle(a, b, [](int j) { return (j & gap) != 0 ? width + j - gap : j; });
    rows[i + gap] = shuffle(a, b, [](int j) { return (j & gap) != 0 ? width + j : j + gap; });
  }
  if constexpr (2 * gap < width) trade_runs<2 * gap>(rows);
}

// Transposes the squares of four floats each way, with shuffles that stay inside 16 bytes.
XTAPE_INLINE void transpose_fours(Batch<float>* rows) {
  constexpr int width = lanes<float>;
  constexpr auto low = [](int j) { return j / 4 * 4 + j % 4 / 2 + j % 2 * width; };
  constexpr auto high = [](int j) { return j / 4 * 4 + j % 4 / 2 + j % 2 * width + 2; };
#pragma GCC unroll 4
  for (Batch<float>* four = rows; four < rows + width; four += 4) {
    const Batch<float> a = shuffle(four[0], four[2], low), b = shuffle(four[0], four[2], high);
    const Batch<float> c = shuffle(four[1], four[3], low), d = shuffle(four[1], four[3], high);
    four[0] = shuffle(a, c, low), four[1] = shuffle(a, c, high);
    four[2] = shuffle(b, d, low), four[3] = shuffle(b, d, high);
  }
}

// A square of lanes<T> each way, which may be its own destination.
template <class T>
__attribute__((noinline)) void transpose(T* to, int64_t to_stride, const T* from,
                                         int64_t from_stride) {
  Batch<T> rows[lanes<T>];
#pragma GCC unroll 16
  for (int i = 0; i < lanes<T>; ++i) rows[i] = load(from + i * from_stride);
  if constexpr (sizeof(T) == 4) {
    transpose_fours(rows);
    if constexpr (lanes < T >> 4) trade_runs<4>(rows);
  } else {
    trade_runs<1>(rows);
  }
#pragma GCC unroll 16
  for (int i = 0; i < lanes<T>; ++i) store(to + i * to_stride, rows[i]);
}

template <class T>
void load_rows(T* panel, const T* from, int64_t stride, int64_t count, int64_t terms) {
  constexpr int64_t width = lanes<T>;
  if (count == 1) {
    for (int64_t j = 0; j < terms; ++j) as_panel(panel)[j] = repeat_complex(from + 2 * j);
    return;
  }
  for (int64_t at = 0; at < 2 * terms; at += width) {
    const int64_t parts = smaller(width, 2 * terms - at);
    T* square = panel + at * width;
    if (count == width && parts == width) {
      transpose(square, width, from + at, stride);
      continue;
    }
    for (int64_t i = 0; i < width; ++i) {
      const T* row = from + smaller(i, count - 1) * stride + at;
      store(square + i * width, parts == width ? load(row) : load_partial(row, parts));
    }
    transpose(square, width, square, width);
  }
}

// `term(k)` gives element k of each row.
template <class T, class Term>
XTAPE_INLINE void store_rows(T* to, int64_t stride, int64_t count, int64_t terms,
                             const Term& term) {
  constexpr int64_t width = lanes<T>;
  if (count == 1) {
    for (int64_t k = 0; k < terms; ++k) {
      const Complexes<T> z = term(k);
      to[2 * k] = z.real.data[0], to[2 * k + 1] = z.imag.data[0];
    }
    return;
  }
  alignas(64) T square[width * width];
  for (int64_t first = 0; first < terms; first += width / 2, to += width) {
    for (int64_t i = 0; i < width / 2; ++i)
      as_panel(square)[i] = term(smaller(first + i, terms - 1));
    const int64_t parts = smaller(width, 2 * (terms - first));
    if (count == width && parts == width) {
      transpose(to, stride, square, width);
      continue;
    }
    transpose(square, width, square, width);
    for (int64_t i = 0; i < count; ++i) {
      const Batch<T> row = load(square + i * width);
      parts == width ? store(to + i * stride, row) : store_partial(to + i * stride, row, parts);
    }
  }
}

// Terms k and half - k hold the same two terms of the even and the odd elements' transforms.
template <class Part>
XTAPE_INLINE void untangle_pair(Complex<Part>& low, Complex<Part>& high, Complex<Part> twiddle,
                                Part sign, Part scale) {
  const Complex<Part> sum = {low.real + high.real, low.imag - high.imag};
  const Complex<Part> difference = {low.real - high.real, low.imag + high.imag};
  const Complex<Part> turned = difference * Complex<Part>{twiddle.real, twiddle.imag * sign};
  low = (sum + turned) * scale;
  high = Complex<Part>{sum.real - turned.real, turned.imag - sum.imag} * scale;
}

// `untangle` on a panel, with no scale: before the butterflies of an inverse, or else after them.
template <class T>
void untangle_panel(Complexes<T>* panel, const Passes<T>& passes, const T* twiddles, bool inverse) {
  const int64_t half = passes.length;
  const Batch<T> zero = T{0}, first = panel[0].real;
  const Batch<T> second = inverse ? panel[half].real : panel[0].imag;
  panel[0] = {first + second, inverse ? first - second : zero};
  panel[half] = {first - second, zero};
  for (int64_t k = 1; k <= half / 2; ++k) {
    untangle_pair<Batch<T>>(
        panel[inverse ? k : passes.places[k]], panel[inverse ? half - k : passes.places[half - k]],
        repeat_complex(twiddles + 2 * k), T(inverse ? -1 : 1), T(inverse ? 1 : 0.5));
  }
}

template <class T>
void transform_rows(const Passes<T>& given, const Sequences<T>& rows, const T* real_twiddles,
                    T* space) {
  const Passes<T> passes = given;
  const int64_t length = passes.length;
  const bool inverse = rows.inverse;
  const bool tangles = real_twiddles != nullptr && inverse;
  const bool untangles = real_twiddles != nullptr && !inverse;
  const Batch<T> scale = rows.scale;
  Complexes<T>* panel = as_panel(space);
  // The inverse transform is the forward one at the negated frequency.
  const auto term = [&](int64_t k) __attribute__((always_inline)) {
    return panel[k == length ? k : passes.places[inverse && k != 0 ? length - k : k]] * scale;
  };
  for (int64_t first = 0; first < rows.count; first += lanes<T>) {
    const int64_t count = smaller(lanes<T>, rows.count - first);
    load_rows(space, rows.in + first * rows.in_stride, rows.in_stride, count, length + tangles);
    if (tangles) untangle_panel(panel, passes, real_twiddles, true);
    butterflies::transform(passes, panel);
    if (untangles) untangle_panel(panel, passes, real_twiddles, false);
    store_rows(rows.out + first * rows.out_stride, rows.out_stride, count, length + untangles,
               term);
  }
}

// The hardware does not foresee a walk down columns. This asks for the same place in the next
// matrix if matrices are small, and else for the next panel.
template <class T>
XTAPE_INLINE void fetch_next(const T* place, int64_t matrix_size) {
  const T* next = place + (matrix_size * sizeof(T) <= 32768 ? matrix_size : 2 * lanes<T>);
  for (int64_t at = 0; at < 2 * lanes<T>; at += cache_line<T>) __builtin_prefetch(next + at, 0, 2);
}

// Takes the panel of columns that begins at `first`.
template <class T>
__attribute__((noinline)) void load_columns(Complexes<T>* panel, const Sequences<T> columns,
                                            int64_t first, int64_t length) {
  const int64_t count = smaller(lanes<T>, columns.count - first);
  const T* from = columns.in + 2 * first;
  for (int64_t i = 0; i < length; ++i, from += columns.in_stride) {
    fetch_next(from, length * columns.in_stride);
    panel[i] = exchanged_if(columns.inverse, load_complex(from, count));
  }
}

template <class T>
__attribute__((noinline)) void store_columns(const Sequences<T> columns, int64_t first,
                                             const Passes<T> passes, const Complexes<T>* panel) {
  const int64_t count = smaller(lanes<T>, columns.count - first);
  T* to = columns.out + 2 * first;
  for (int64_t k = 0; k < passes.length; ++k, to += columns.out_stride) {
    fetch_next(to, passes.length * columns.out_stride);
    const Complexes<T> term = panel[passes.places[k]] * Batch<T>(columns.scale);
    store_complex(to, exchanged_if(columns.inverse, term), count);
  }
}

template <class T>
void transform_columns(const Passes<T>& passes, const Sequences<T>& columns, T* panel) {
  for (int64_t first = 0; first < columns.count; first += lanes<T>) {
    load_columns(as_panel(panel), columns, first, passes.length);
    butterflies::transform(passes, as_panel(panel));
    store_columns(columns, first, passes, as_panel(panel));
  }
}

// The sequence as a matrix with so many columns.
template <class T>
XTAPE_INLINE Sequences<T> as_columns(const Sequences<T>& one, int64_t count) {
  return {one.out, one.in, 2 * count, 2 * count, count, one.inverse, one.scale};
}

template <class T>
void first_half(const Split<T>& given, const Sequences<T>& one, T* middle, int64_t begin,
                int64_t end, T* panel) {
  constexpr int64_t width = lanes<T>;
  const Split<T> split = given;
  const int64_t height = split.columns.length;
  for (int64_t index = begin; index < end; ++index) {
    load_columns(as_panel(panel), as_columns(one, split.rows.length), index * width, height);
    butterflies::transform(split.columns, as_panel(panel));
    const T* panel_twiddles = split.panel_twiddles + 2 * index * height;
    T* squares = middle + 2 * index * width * width;
    for (int64_t first = 0; first < height; first += width, squares += split.middle_stride) {
      for (int64_t i = 0; i < width; ++i) {
        const int64_t k = smaller(first + i, height - 1);
        const T* parts = split.lane_twiddles + 2 * width * k;
        Complexes<T> twiddle = {load(parts), load(parts + width)};
        if (index != 0) twiddle = twiddle * repeat_complex(panel_twiddles + 2 * k);
        as_panel(squares)[i] = as_panel(panel)[split.columns.places[k]] * twiddle;
      }
      transpose(squares, 2 * width, squares, 2 * width);
      transpose(squares + width, 2 * width, squares + width, 2 * width);
    }
  }
}

template <class T>
void second_half(const Split<T>& split, const Sequences<T>& one, T* middle, int64_t begin,
                 int64_t end) {
  for (int64_t index = begin; index < end; ++index) {
    Complexes<T>* panel = as_panel(middle + index * split.middle_stride);
    butterflies::transform(split.rows, panel);
    store_columns(as_columns(one, split.columns.length), index * lanes<T>, split.rows, panel);
  }
}

template <class T>
void untangle(const Sequences<T>& given, int64_t half, const T* twiddles) {
  constexpr int64_t width = lanes<T>;
  const Sequences<T> rows = given;
  const T sign = rows.inverse ? -1 : 1, scale = rows.inverse ? rows.scale : rows.scale / 2;
  for (int64_t row = 0; row < rows.count; ++row) {
    const T* in = rows.in + row * rows.in_stride;
    T* out = rows.out + row * rows.out_stride;
    const T first = in[0], second = rows.inverse ? in[2 * half] : in[1];
    out[0] = (first + second) * rows.scale;
    out[rows.inverse ? 1 : 2 * half] = (first - second) * rows.scale;
    if (!rows.inverse) out[1] = out[2 * half + 1] = 0;

    int64_t k = 1;
    for (; k + width - 1 <= half / 2; k += width) {
      const int64_t mirror = half - k - width + 1;
      Complexes<T> low = load_complex(in + 2 * k), high = load_complex(in + 2 * mirror);
      high = {reversed(high.real), reversed(high.imag)};
      untangle_pair<Batch<T>>(low, high, load_complex(twiddles + 2 * k), sign, scale);
      store_complex(out + 2 * k, low);
      store_complex<T>(out + 2 * mirror, {reversed(high.real), reversed(high.imag)});
    }
    for (; k <= half / 2; ++k) {
      const int64_t mirror = half - k;
      Complex<T> low = {in[2 * k], in[2 * k + 1]}, high = {in[2 * mirror], in[2 * mirror + 1]};
      untangle_pair<T>(low, high, {twiddles[2 * k], twiddles[2 * k + 1]}, sign, scale);
      out[2 * k] = low.real, out[2 * k + 1] = low.imag;
      out[2 * mirror] = high.real, out[2 * mirror + 1] = high.imag;
    }
  }
}

template <class T>
void modulate(T* out, bool exchange_out, const T* in, bool exchange_in, const T* factors,
              int64_t count, T scale) {
  for (int64_t at = 0; at < count; at += lanes<T>) {
    const int64_t some = smaller(lanes<T>, count - at);
    const Complexes<T> product = exchanged_if(exchange_in, load_complex(in + 2 * at, some)) *
                                 load_complex(factors + 2 * at, some);
    store_complex(out + 2 * at, exchanged_if(exchange_out, product * Batch<T>(scale)), some);
  }
}

template <class T>
constexpr FourierKernels<T> kernels_of = {lanes<T>,      transform_rows<T>, transform_columns<T>,
                                          first_half<T>, second_half<T>,    untangle<T>,
                                          modulate<T>};

}  // namespace

const FourierTable& fourier_kernels() {
  static constexpr FourierTable table = {kernels_of<float>, kernels_of<double>};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
