// Where a search starts, and the bounds that it keeps to.
#pragma once

#include <algorithm>

#include "core/doubles.hpp"

namespace xtape::detail {

/// Vectors of one length and dtype.
struct Start {
  Tensor x, lower, upper;
};

/// A user's arguments, checked and flattened by ops, with `x` moved within the bounds. A bound that
/// is undefined becomes an infinite one. `name` is what the user calls `x`.
Start flat_start(const char* function, const char* name, const Tensor& x, const Tensor& lower,
                 const Tensor& upper);

/// The bounds on the host.
struct Bounds {
  Doubles lower, upper;

  /// Crossed bounds are a ValueError.
  Bounds(const char* function, const Start& start);

  double clipped(std::size_t i, double x) const { return std::clamp(x, lower[i], upper[i]); }
  /// Whether element `i`, at `x`, cannot move in this direction.
  bool blocks(std::size_t i, double x, double direction) const {
    return x == (direction < 0 ? lower[i] : upper[i]);
  }
};

}  // namespace xtape::detail
