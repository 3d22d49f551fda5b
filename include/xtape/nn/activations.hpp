/// \file
/// Elementwise activation functions. `sigmoid` and `tanh` are in elementwise.hpp.
#pragma once

#include "xtape/tensor.hpp"

namespace xtape::nn {

/// max(x, 0). NaN stays NaN, and the gradient at 0 is 0.
XTAPE_API Tensor relu(const Tensor& x);
/// x limited to [0, 6]. The gradient at either bound is 0.
XTAPE_API Tensor relu6(const Tensor& x);
/// x where it is positive, and exp(x) - 1 elsewhere.
XTAPE_API Tensor elu(const Tensor& x);
/// x * sigmoid(x), also known as swish.
XTAPE_API Tensor silu(const Tensor& x);
/// log(1 + exp(x)), which does not overflow.
XTAPE_API Tensor softplus(const Tensor& x);
/// x where it is positive, and alpha * x elsewhere.
XTAPE_API Tensor leaky_relu(const Tensor& x, double alpha = 0.2);
/// x times the standard normal distribution function at x or, if `approximate`, its tanh form.
XTAPE_API Tensor gelu(const Tensor& x, bool approximate = false);

}  // namespace xtape::nn
