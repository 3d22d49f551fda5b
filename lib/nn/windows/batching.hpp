// How an op on images runs on all the rows of a `vmap` at once: as more images.
#pragma once

#include "dispatch/batch.hpp"
#include "xtape/array.hpp"

namespace xtape::detail {

/// An input with the images of all the rows in one batch. A shared one is repeated.
inline Tensor rows_into_images(const Batch& rows, std::size_t input) {
  Shape shape = rows.row_shape(input);
  shape[0] *= rows.count();
  return reshape(rows.mapped(input), shape);
}

/// A result for such a batch, as a mapped tensor.
inline Tensor rows_from_images(const Batch& rows, const Tensor& result) {
  Shape shape = result.shape();
  shape[0] /= rows.count();
  return reshape(result, rows.with_rows(shape));
}

}  // namespace xtape::detail
