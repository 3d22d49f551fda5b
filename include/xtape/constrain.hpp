/// \file
/// Maps between free parameters, which a minimizer or a sampler may move anywhere, and the
/// constrained ones of a model. Leading axes are batches.
#pragma once

#include "xtape/tensor.hpp"
#include "xtape/variable.hpp"

namespace xtape {
namespace constrain {

/// A constrained parameter.
struct Constrained {
  Tensor value;  ///< What the model takes.
  /// The logarithm of the map's Jacobian determinant, for each number, vector or matrix. Adding it
  /// to a log-density of `value` gives one of the free parameters.
  Tensor log_jacobian;
};

/// exp(free).
XTAPE_API Constrained positive(const Tensor& free);
/// A sigmoid from `low` to `high`, which are finite.
XTAPE_API Constrained interval(const Tensor& free, const Operand& low, const Operand& high);
/// From n numbers, n + 1 fractions whose sum is 1: the softmax of `free` followed by a 0.
XTAPE_API Constrained simplex(const Tensor& free);
/// An increasing vector, from its first element and the logarithms of its steps.
XTAPE_API Constrained ordered(const Tensor& free);
/// From n (n + 1) / 2 numbers, row by row, a lower triangle whose diagonal is exponentiated.
XTAPE_API Constrained cholesky_factor(const Tensor& free);

}  // namespace constrain

/// The inverse maps, for starting values. A value that breaks the constraint is a ValueError.
namespace unconstrain {

/// The inverse of `constrain::positive`.
XTAPE_API Tensor positive(const Tensor& value);
/// The inverse of `constrain::interval`.
XTAPE_API Tensor interval(const Tensor& value, const Operand& low, const Operand& high);
/// The inverse of `constrain::simplex`.
XTAPE_API Tensor simplex(const Tensor& value);
/// The inverse of `constrain::ordered`.
XTAPE_API Tensor ordered(const Tensor& value);
/// The inverse of `constrain::cholesky_factor`. It reads the lower triangle.
XTAPE_API Tensor cholesky_factor(const Tensor& value);

}  // namespace unconstrain
}  // namespace xtape
