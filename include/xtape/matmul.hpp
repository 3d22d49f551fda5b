/// \file
/// Matrix products.
#pragma once

#include <string>

#include "xtape/tensor.hpp"

namespace xtape {

/// Which operands of `matmul` have their last two axes swapped first. It costs no copy.
struct MatMulOptions {
  bool transpose_a = false;  ///< Multiplies by the transpose of `a`. A vector is its own.
  bool transpose_b = false;  ///< Multiplies by the transpose of `b`. A vector is its own.
};

/// The product of [..., m, k] and [..., k, n]. Leading dimensions are batches, and broadcast.
///
/// As in NumPy, a vector is a row on the left and a column on the right, and that axis is left out
/// of the result. Takes every dtype but bool: integers wrap, and halves add up in float32.
XTAPE_API Tensor matmul(const Tensor& a, const Tensor& b, MatMulOptions options = {});

/// Einstein summation, in NumPy's notation: `einsum("ij,jk->ik", {a, b})`.
///
/// It takes ellipses, repeated labels, an implicit output and any number of operands, which it
/// contracts in a cheap order.
XTAPE_API Tensor einsum(const std::string& equation, const Tensors& operands);

}  // namespace xtape
