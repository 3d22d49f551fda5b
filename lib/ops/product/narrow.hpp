// Products of halves and of narrow integers, which are summed in 32 bits.
#pragma once

#include "ops/product/stack.hpp"

namespace xtape::detail {

/// The dtype in which a narrow one is multiplied.
constexpr DType product_dtype(DType dtype) { return is_half(dtype) ? float32 : int32; }

/// Fills the contiguous `out` with a b. Blocks are widened to 32 bits one at a time, and each sum
/// is rounded once. The caller has checked the shapes.
void multiply_narrow(const char* function, const MatrixStack& a, const MatrixStack& b,
                     const Tensor& out);

/// The float32 product of a few vectors and one matrix of halves, which is read as it is
/// stored, with a row for each vector. Undefined if the operands are not like that.
Tensor few_times_halves(const char* function, const MatrixStack& a, const MatrixStack& b);

}  // namespace xtape::detail
