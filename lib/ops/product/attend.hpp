// Attention a tile of scores at a time, unrecorded, for float32 and float64.
#pragma once

#include <array>
#include <cstdint>

#include "xtape/tensor.hpp"

namespace xtape::detail {

inline constexpr auto attention_function = "nn::attention";

/// Operands that have been checked. The bias and the mask may be undefined.
struct AttentionInputs {
  Tensor q, k, v, bias, mask;
  bool causal;
  std::int64_t offset;
  Shape batch;  // what all their leading dimensions broadcast to
};

struct Attended {
  Tensor output;
  Tensor softmaxes;  // [..., 2, queries]: the greatest scores and totals, which give the weights
};

/// Something for each of q, k, v and the bias, or an undefined tensor.
using AttentionParts = std::array<Tensor, 4>;
using NeededParts = std::array<bool, 4>;
inline constexpr int bias_part = 3;

/// 1 / sqrt(depth).
double attention_scale(std::int64_t depth);

/// False if an element is NaN or infinite. `x` fills its memory without gaps, in any order.
bool has_finite_sum(const Tensor& x);

Attended attend(const AttentionInputs& inputs);

/// Each has the whole batch's leading dimensions.
AttentionParts attention_gradients(const AttentionInputs& inputs, const Attended& attended,
                                   const Tensor& grad, NeededParts needed);

}  // namespace xtape::detail
