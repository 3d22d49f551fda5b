// The scatters, as `at` uses them.
#pragma once

#include "xtape/tensor.hpp"

namespace xtape::detail {

/// `tensor_scatter_nd_add` or `tensor_scatter_nd_update`, by `run_over`.
void scatter_over(Tensor& x, const Tensor& indices, const Tensor& updates, bool adds);

/// An op that is a ValueError if one of these coordinates lies outside `shape` or, if they must be
/// `distinct`, if two are the same.
void check_rows(const Shape& shape, const Tensor& indices, bool distinct);

}  // namespace xtape::detail
