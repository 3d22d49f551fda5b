// The order of real elements and bools, in which NaN is greatest and the two zeros are equal.
// Nothing here is recorded by a tape.
#pragma once

#include <cstdint>

#include "xtape/tensor.hpp"

namespace xtape::detail {

/// The int64 positions of the `count` least or greatest elements along `axis`, in that order. Ties
/// go to the first position.
Tensor ranked_positions(const char* function, const Tensor& x, int axis, std::int64_t count,
                        bool greatest_first);

/// For each value, how many elements of its row of `sorted` are less or, if `right`, not greater.
/// The two have one dtype, and the values divide evenly among the rows.
Tensor insertion_points(const Tensor& sorted, const Tensor& values, bool right);

}  // namespace xtape::detail
