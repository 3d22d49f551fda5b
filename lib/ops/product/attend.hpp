// Attention a tile of scores at a time, unrecorded, for float32 and float64.
#pragma once

#include <cstdint>

#include "xtape/tensor.hpp"

namespace xtape::detail {

/// Operands that have been checked. The mask may be undefined.
struct AttentionInputs {
  Tensor q, k, v, mask;
  bool causal;
  Shape batch;  // what all their leading dimensions broadcast to
};

struct Attended {
  Tensor output;
  Tensor softmaxes;  // each query's greatest score and total, from which its weights follow
};

/// Each has the whole batch's leading dimensions, or is undefined.
struct AttentionGradients {
  Tensor of[3];  // q, k and v
};

/// 1 / sqrt(depth).
double attention_scale(std::int64_t depth);

Attended attend(const AttentionInputs& inputs);

/// The rows of `attended.output` must be contiguous, as `attend` leaves them.
AttentionGradients attention_gradients(const AttentionInputs& inputs, const Attended& attended,
                                       const Tensor& grad, const bool (&needed)[3]);

}  // namespace xtape::detail
