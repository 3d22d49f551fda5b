/// \file
/// From logits to probabilities.
#pragma once

#include "xtape/tensor.hpp"

namespace xtape::nn {

/// `exp(x)` over its sum along `axis`, without overflow. A logit of -inf gets 0. A row that holds
/// NaN or +inf, or only -inf, gives NaN.
XTAPE_API Tensor softmax(const Tensor& logits, int axis = -1);

/// `log(softmax(logits, axis))`, accurate where the softmax underflows.
XTAPE_API Tensor log_softmax(const Tensor& logits, int axis = -1);

}  // namespace xtape::nn
