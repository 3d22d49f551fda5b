// How a layer applies its matrix of weights.
#pragma once

#include "xtape/tensor.hpp"

namespace xtape::detail {

/// Whether `x` is float32 and the weights are halves, which a layer then multiplies in float32.
bool is_wider_than_weights(const Tensor& x, DType weights);

/// `x`, which is [..., in], times a matrix or its transpose. They have one dtype, unless
/// `is_wider_than_weights`.
Tensor times_weights(const Tensor& x, const Tensor& weights, bool transposed);

}  // namespace xtape::detail
