/// \file
/// Cross-entropies. Each takes the labels first, and gives one loss an example.
#pragma once

#include "xtape/tensor.hpp"

namespace xtape::nn {

/// `-reduce_sum(labels * log_softmax(logits), -1)`, where a label of 0 adds nothing even at a logit
/// of -inf. The two broadcast. Labels need not sum to 1, and get a gradient too.
XTAPE_API Tensor softmax_cross_entropy_with_logits(const Tensor& labels, const Tensor& logits);

/// `-log_softmax(logits)` at each label. The integer `labels` have the shape of `logits` without
/// its last axis. A label outside [0, classes) is a ValueError.
XTAPE_API Tensor sparse_softmax_cross_entropy_with_logits(const Tensor& labels,
                                                          const Tensor& logits);

/// `-labels * log(sigmoid(logits)) - (1 - labels) * log(1 - sigmoid(logits))` for each element,
/// without overflow. The two broadcast.
XTAPE_API Tensor sigmoid_cross_entropy_with_logits(const Tensor& labels, const Tensor& logits);

}  // namespace xtape::nn
