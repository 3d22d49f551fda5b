// Addition in place, for sums that nothing else can see yet.
#pragma once

#include "xtape/tensor.hpp"

namespace xtape::detail {

/// total += x, unrecorded. `total` is contiguous and may be written; `x` has its dtype and any
/// layout, and broadcasts to it.
void add_into(const Tensor& total, const Tensor& x);

}  // namespace xtape::detail
