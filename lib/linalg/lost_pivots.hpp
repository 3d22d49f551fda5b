// Tells the pivots of an LU that are small from those that are nothing but rounding error.
#pragma once

#include <cstdint>

namespace xtape::detail {

/// Whether any pivot is small enough, beside the matrix's `largest` element, to be doubted. It
/// takes O(n) time, and clears nearly every matrix that is well conditioned and evenly scaled.
template <class T>
bool has_small_pivot(const T* lu, std::int64_t stride, std::int64_t n, T largest);

/// Zeros pivots that the rounding of the elimination can account for, and says whether any pivot
/// is now 0. It takes O(n^2) time.
template <class T>
bool zero_lost_pivots(T* lu, std::int64_t stride, std::int64_t n, T largest);

}  // namespace xtape::detail
