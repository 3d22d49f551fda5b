// Attention's forward and second derivatives, in recordable ops. They hold all the weights at once.
#pragma once

#include "ops/product/attend.hpp"

namespace xtape::detail {

/// How attention changes as q, k, v and the bias move in a direction.
class AttentionChange {
 public:
  /// At least one part of the direction is defined.
  AttentionChange(AttentionInputs inputs, AttentionParts direction);

  Tensor of_output() const;

  /// The change in the needed gradients, while `grad`, that of the output, stays as it is.
  AttentionParts of_gradients(const Tensor& grad, NeededParts needed) const;

 private:
  /// `x` less each query's weighted mean of it.
  Tensor centered(Tensor x) const;

  AttentionInputs in_;
  AttentionParts direction_;
  double scale_;
  Tensor weights_;
  Tensor of_log_weights_, of_weights_;  // undefined if only v moves
};

}  // namespace xtape::detail
