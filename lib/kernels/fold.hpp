// Kernels that fold lines of elements into one value each.
//
// A line may lie along a row or down a column. Both kernels combine its elements in the same order,
// so the bits of a result do not depend on the layout.
#pragma once

#include <cstdint>

#include "kernels/dispatch.hpp"

namespace xtape::kernels {

/// The longest line. Longer ones are folded in blocks of this length, whose results are folded.
inline constexpr std::int64_t fold_block = 2048;

enum class Fold : std::uint8_t {
  sum,
  product,
  max,           // NaN if there is one; `or` for bools
  min,           // NaN if there is one; `and` for bools
  deviations,    // the sum of x * scale - center
  squares,       // the sum of (x * scale - center)^2
  exponentials,  // the sum of exp(x - center)
  logarithms     // the sum of log2|x|, each too low by up to `logarithm_error`
};
inline constexpr int fold_kinds = 8;

/// It holds for normal numbers. A subnormal one counts as the least normal one, and 0 gives -inf.
inline constexpr double logarithm_error = 0.0875;

struct Lines {
  const void* first;
  std::int64_t count, length;
  std::int64_t stride;  // between rows, in elements
  const void* centers;  // one a line, or null for zeros
  double scale;
};

struct FoldKernels {
  /// Element k of line i is first[i * stride + k].
  void (*rows)(void* out, const Lines& lines);
  /// Element k of line i is first[i + k * stride].
  void (*columns)(void* out, const Lines& lines);
};

struct FloatFolds {
  FoldKernels of_kind[fold_kinds];
  /// Divides in place, and tells whether all the quotients are finite.
  bool (*divide)(void* values, std::int64_t count, double divisor);
};

/// These combine elements in the order of their indices.
struct OrderedFolds {
  FoldKernels boolean[4], int32[4], int64[4];  // up to Fold::min
  FoldKernels complex_product;                 // of complex128
  /// The product of pairs of doubles (m, e), which stand for m * 2^e and so cannot overflow.
  FoldKernels unbounded_product;
};

/// Finds in each line the first element that is NaN or equals the line's center. There is one.
struct FindKernels {
  void (*rows)(std::int64_t* positions, const Lines& lines);
  void (*columns)(std::int64_t* positions, const Lines& lines);
};

struct FindTable {
  ByDType<FindKernels> floats;
  FindKernels int32, int64;
};

XTAPE_KERNEL_TABLE(ByDType<FloatFolds>, float_folds)
XTAPE_KERNEL_TABLE(OrderedFolds, ordered_folds)
XTAPE_KERNEL_TABLE(FindTable, find_table)

}  // namespace xtape::kernels
