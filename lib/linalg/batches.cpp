#include "linalg/batches.hpp"

#include <cmath>

#include "linalg/blocked.hpp"
#include "ops/casts.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"

namespace xtape::detail {

void check_matrices(const char* function, const Tensor& a) {
  if (a.rank() < 2) {
    fail<ShapeError>(function, "expected a matrix or a batch of them, got shape ", a.shape());
  }
}

std::int64_t square_side(const char* function, const Tensor& a) {
  const Shape& shape = a.shape();
  if (shape.size() < 2 || shape[shape.size() - 2] != shape.back()) {
    fail<ShapeError>(function, "expected a square matrix or a batch of them, got shape ", shape);
  }
  return shape.back();
}

std::string matrix_name(const Tensor& a, std::int64_t index) {
  Shape position = batch_shape(a);
  if (position.empty()) return "the matrix";
  if (position.size() == 1) return text("the matrix at batch index ", index);
  for (std::size_t axis = position.size(); axis-- > 0;) {
    const std::int64_t length = position[axis];
    position[axis] = index % length;
    index /= length;
  }
  return text("the matrix at batch index ", position);
}

void throw_not_finite(const char* function, const Tensor& a, std::int64_t index) {
  fail<ValueError>(function, "expected finite elements, but ", matrix_name(a, index),
                   " has a NaN or an infinity");
}

void throw_not_converged(const char* function, const Tensor& a, std::int64_t index) {
  fail<ValueError>(function, "the iteration did not converge for ", matrix_name(a, index));
}

void check_finite(const char* function, const Tensor& a) {
  if (a.size() == 0) return;
  const Tensor matrices = packed(a);
  const std::int64_t count = batch_size(a);
  const std::int64_t size = a.size() / count * (is_complex(a.dtype()) ? 2 : 1);
  visit<wide_floats>(real_dtype(a.dtype()), [&](auto zero) {
    for (std::int64_t index = 0; index < count; ++index) {
      const auto* matrix = data_of<decltype(zero)>(matrices) + index * size;
      if (std::isnan(largest_magnitude(matrix, size, 1, size)))
        throw_not_finite(function, a, index);
    }
  });
}

MatrixBatch::MatrixBatch(const Tensor& a, const Shape& batch)
    : data_(data_of(a)),
      batch_(batch),
      strides_(broadcast_strides(a, joined(batch, {a.dim(-2), a.dim(-1)}))) {}

Tensor adjoint_of(const Tensor& a) { return linalg::matrix_transpose(conjugated(a)); }

Tensor symmetric_part(const Tensor& a) { return (a + adjoint_of(a)) * 0.5; }

Tensor mirrored_lower(const Tensor& a) {
  const Tensor lower = linalg::band_part(a, -1, 0);
  return lower + linalg::matrix_transpose(lower - linalg::band_part(a, 0, 0));
}

}  // namespace xtape::detail
