// For arguments that are vectors or matrices along their last axes, and batches along the rest.
#pragma once

#include "core/check.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"

namespace xtape::detail {

inline Shape batch_of(const Tensor& x, std::size_t event_axes) {
  return subshape(x.shape(), 0, x.shape().size() - event_axes);
}

/// The length of the last axis, or a ShapeError if there is none or it is empty.
inline std::int64_t last_length(const char* function, const char* what, const Tensor& x) {
  if (x.rank() == 0 || x.shape().back() == 0)
    fail<ShapeError>(function, what, " needs a last axis that is not empty, got ", x.shape());
  return x.shape().back();
}

/// The same, of matrices that must be square.
inline std::int64_t square_side(const char* function, const char* what, const Tensor& x) {
  const std::int64_t side = last_length(function, what, x);
  if (x.rank() < 2 || x.shape()[x.rank() - 2] != side)
    fail<ShapeError>(function, what, " must be square, got ", x.shape());
  return side;
}

/// What lies below the diagonal of `matrix`, with `diagonal` on it and zeros above.
inline Tensor lower_triangle(const Tensor& matrix, const Tensor& diagonal) {
  const Tensor steps = range(diagonal.shape().back());
  return where(expand_dims(steps, 1) > steps, matrix, linalg::diag(diagonal));
}

}  // namespace xtape::detail
