// What the gradients of decompositions into values and vectors share, in recordable ops.
#pragma once

#include "linalg/decompositions.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {

inline Tensor as_row(const Tensor& values) { return expand_dims(values, -2); }
inline Tensor as_column(const Tensor& values) { return expand_dims(values, -1); }

/// Divides by gaps between the values of a spectrum. One within their rounding counts as a repeated
/// value, whose vectors are free to turn, and gives 0.
class GapDivider {
 public:
  /// `working` is the dtype that the values were computed in.
  GapDivider(const Tensor& values, DType working) {
    const Tensor largest = reduce_max(abs(stop_gradient(values)), -1, true);
    noise_ = as_row(largest * decomposition_noise(largest.dtype(), working));
  }
  explicit GapDivider(const Tensor& values)
      : GapDivider(values, decomposing_dtype(values.dtype(), values.dim(-1), values.dim(-1))) {}

  Tensor operator()(const Tensor& x, const Tensor& gaps) const {
    return div_no_nan(x, where(abs(stop_gradient(gaps)) > noise_, gaps, 0));
  }

 private:
  Tensor noise_;
};

}  // namespace xtape::detail
