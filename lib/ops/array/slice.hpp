// Slices along one axis, for ops and rules whose bounds are known to be good. Tapes record them.
#pragma once

#include <cstdint>

#include "xtape/tensor.hpp"

namespace xtape::detail {

/// A view of `length` positions along `axis`, from `start`.
Tensor narrow(const Tensor& x, std::size_t axis, std::int64_t start, std::int64_t length);

/// A view of one position along `axis`, without that dimension.
Tensor at_position(const Tensor& x, std::size_t axis, std::int64_t position);

/// A view of the box of shape `lengths` whose first corner is `starts`.
Tensor crop(const Tensor& x, const Shape& starts, const Shape& lengths);

}  // namespace xtape::detail
