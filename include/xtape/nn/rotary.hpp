/// \file
/// Rotary position embedding.
#pragma once

#include "xtape/tensor.hpp"

namespace xtape::nn {

/// How `rotary_embedding` turns its pairs.
struct RotaryOptions {
  double base = 10000;  ///< Pair i of n turns by `base^(-i / n)` radians a position.
  /// Whether pair i is elements 2i and 2i + 1, as in GPT-J, or else i and n + i, as in Llama.
  bool interleaved = false;
  /// A vector of the n pairs' rates, in place of `base`. Elements past the first 2n do not turn.
  Tensor frequencies = {};
};

/// Turns pairs of elements along the last axis of `x` by angles that grow with `positions`, which
/// broadcast to its other axes: [time] for [..., time, depth]. The angles are worked out in
/// float64.
XTAPE_API Tensor rotary_embedding(const Tensor& x, const Tensor& positions,
                                  const RotaryOptions& options = {});

}  // namespace xtape::nn
