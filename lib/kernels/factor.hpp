// The base cases of LU and of triangular solves. Recursion hands the rest to matrix products.
#pragma once

#include <cstdint>

#include "kernels/dispatch.hpp"
#include "kernels/matrix.hpp"

namespace xtape::kernels {

/// The largest triangle that `substitute` takes.
inline constexpr std::int64_t most_substituted_rows = 32;

/// How many zeros follow each column of a panel, so that its loops need no tails.
inline constexpr std::int64_t panel_padding = 64;

template <class T>
struct FactorKernelsOf {
  /// The largest absolute value, or NaN if any element is not finite.
  T (*largest_magnitude)(const T* x, std::int64_t count);

  /// Overwrites B, n rows that are `b_stride` apart, with the X of `lower` X = B. With `unit`, the
  /// diagonal counts as ones.
  void (*substitute)(Matrix<T> lower, std::int64_t n, bool unit, T* b, std::int64_t b_stride,
                     std::int64_t columns);

  /// LU with partial pivoting, in place, of `width` columns that are `stride` apart. Step j swaps
  /// rows j and `pivots[j]`.
  void (*factor_panel)(T* panel, std::int64_t stride, std::int64_t height, std::int64_t width,
                       std::int32_t* pivots);
};

using FactorKernels = ByType<FactorKernelsOf>;
XTAPE_KERNEL_TABLE(FactorKernels, factor_kernels)

}  // namespace xtape::kernels
