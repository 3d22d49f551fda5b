// Matrices that the tests of this folder share.
#pragma once

#include "support/shorthands.hpp"
#include "xtape/sparse.hpp"

namespace xtape::testing {

/// A dense matrix with about this share of its elements not 0.
inline Tensor thinned(const Shape& shape, double share) {
  return where(random::uniform(shape) < share, random::normal(shape, float64), 0);
}

/// The differences along the edges of a square grid.
inline sparse::Matrix grid_differences(std::int64_t side) {
  const Tensor nodes = reshape(range(side * side), {side, side});
  const auto ends = [&](Slice part) {
    return concat({reshape(nodes(part, all), {-1}), reshape(nodes(all, part), {-1})}, 0);
  };
  const std::int64_t count = 2 * side * (side - 1);
  const Tensor one = ones({count}, float64);
  return {tile(range(count), {2}),
          concat({ends({1, none}), ends({none, -1})}, 0),
          concat({one, -one}, 0),
          {count, side * side}};
}

/// The grid's Laplacian, which is singular, plus `shift` on its diagonal.
inline sparse::Matrix laplacian(std::int64_t side, double shift) {
  const sparse::Matrix d = grid_differences(side);
  return matmul(transpose(d), d) + shift * sparse::diag(ones({side * side}, float64));
}

}  // namespace xtape::testing
