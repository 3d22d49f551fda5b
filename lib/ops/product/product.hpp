// The product of two tensors, unrecorded.
#pragma once

#include "xtape/matmul.hpp"

namespace xtape::detail {

/// `matmul` of any number dtype but the halves. `bias`, if not null, is a contiguous element for
/// each column, and is for float32 and float64 only.
Tensor matrix_product(const char* function, const Tensor& a, const Tensor& b, MatMulOptions options,
                      const void* bias = nullptr);

}  // namespace xtape::detail
