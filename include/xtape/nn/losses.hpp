/// \file
/// Losses. Each takes the labels first, and all but `cross_entropy` give one loss an example.
#pragma once

#include <cstdint>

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

/// How `cross_entropy` counts the examples.
struct CrossEntropyOptions {
  std::int64_t ignored_label = -100;  ///< An example with it, such as padding, has a loss of 0.
  bool average = true;  ///< Whether to give the mean of the others, or else each loss.
};

/// `sparse_softmax_cross_entropy_with_logits`, averaged over the examples that are not ignored. It
/// is 0 if all are.
XTAPE_API Tensor cross_entropy(const Tensor& labels, const Tensor& logits,
                               CrossEntropyOptions options = {});

/// For each error e, `e^2 / 2` up to `delta`, and `delta * (|e| - delta / 2)` beyond. The two
/// broadcast.
XTAPE_API Tensor huber_loss(const Tensor& labels, const Tensor& predictions, double delta = 1);

}  // namespace xtape::nn
