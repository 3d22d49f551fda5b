/// \file
/// The fully connected layer's op.
#pragma once

#include "xtape/tensor.hpp"

namespace xtape::nn {

/// `matmul(x, kernel) + bias` in one pass. `x` is [..., in], `kernel` [in, out] and `bias` [out].
XTAPE_API Tensor dense(const Tensor& x, const Tensor& kernel, const Tensor& bias);

}  // namespace xtape::nn
