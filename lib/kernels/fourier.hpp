// The kernels of the Fourier transforms. A complex number is two Ts, and strides count Ts.
//
// All arithmetic is done on a panel: as many sequences as a register has lanes, side by side, with
// real and imaginary parts in separate registers. So a butterfly needs no shuffle at any radix.
#pragma once

#include <cstdint>

#include "kernels/dispatch.hpp"

namespace xtape::kernels {

/// The greatest prime that a panel's length may have as a factor.
inline constexpr int greatest_radix = 61;

/// One pass of butterflies, which cuts blocks of `radix * span` into `radix` blocks of `span`.
template <class T>
struct Pass {
  int radix;  // 2, 4, 8 or an odd prime
  std::int64_t span;
  const T* roots;     // the radix-th roots of unity
  const T* twiddles;  // for each place in a span, one for each output but the first
};

/// How to transform a panel in place.
template <class T>
struct Passes {
  std::int64_t length;
  const Pass<T>* first;        // the last has a span of 1
  const std::int32_t* places;  // where they leave each frequency
};

/// Sequences to transform. `out` may be `in`, if the strides agree.
template <class T>
struct Sequences {
  T* out;
  const T* in;
  std::int64_t out_stride, in_stride;
  std::int64_t count;
  bool inverse;  // the sign of the exponent is +
  T scale;
};

/// A long sequence seen as a matrix: its columns are transformed, each element is turned by the
/// root of unity for its row times its column, and its rows are transformed into columns.
template <class T>
struct Split {
  Passes<T> columns, rows;
  const T* lane_twiddles;  // for each row, the real and then the imaginary parts of the first panel
  const T* panel_twiddles;  // for each panel and row, that of the first lane
  /// Between the two halves: panels of rows, each padded to whole squares of `lanes`.
  std::int64_t middle_stride;
};

/// `panel` is aligned working space, of `2 * lanes` Ts for each element, and `lanes * lanes` more.
template <class T>
struct FourierKernels {
  std::int64_t lanes;
  /// Contiguous sequences, whose strides lead from one to the next. Given the twiddles of
  /// `untangle`, it does that too.
  void (*rows)(const Passes<T>& passes, const Sequences<T>& rows, const T* real_twiddles, T* panel);
  /// Sequences side by side, whose strides lead from one element to the next.
  void (*columns)(const Passes<T>& passes, const Sequences<T>& columns, T* panel);
  /// Panels [begin, end) of each half of one split transform.
  void (*first_half)(const Split<T>& split, const Sequences<T>& one, T* middle, std::int64_t begin,
                     std::int64_t end, T* panel);
  void (*second_half)(const Split<T>& split, const Sequences<T>& one, T* middle, std::int64_t begin,
                      std::int64_t end);
  /// From the transforms of `half` pairs of reals, taken as complex numbers, to the `half + 1`
  /// terms of those of the reals; or back. `twiddles` is -i w^k for k up to `half / 2`.
  void (*untangle)(const Sequences<T>& rows, std::int64_t half, const T* twiddles);
  /// out = scale * in * factors, for `count` elements. An inverse transform is a forward one
  /// between two exchanges of real and imaginary parts, so either side can be asked for one.
  void (*modulate)(T* out, bool exchange_out, const T* in, bool exchange_in, const T* factors,
                   std::int64_t count, T scale);
};

using FourierTable = ByType<FourierKernels>;

XTAPE_WIDE_KERNEL_TABLE(FourierTable, fourier_kernels)

}  // namespace xtape::kernels
