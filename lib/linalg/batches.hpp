// A tensor as a batch of matrices: its checks, its shapes, and the way to each matrix.
#pragma once

#include <cstdint>
#include <string>

#include "core/check.hpp"
#include "core/storage.hpp"
#include "kernels/matrix.hpp"

namespace xtape::detail {

/// A ShapeError unless the rank is at least 2.
void check_matrices(const char* function, const Tensor& a);

/// The side of the matrices, or a ShapeError unless they are square.
std::int64_t square_side(const char* function, const Tensor& a);

/// The dimensions before the last two.
inline Shape batch_shape(const Tensor& a) { return subshape(a.shape(), 0, a.shape().size() - 2); }

/// How many matrices `a` holds.
inline std::int64_t batch_size(const Tensor& a) {
  return product(a.shape(), 0, a.shape().size() - 2);
}

/// For messages: "the matrix", or "the matrix at batch index 3".
std::string matrix_name(const Tensor& a, std::int64_t index);

[[noreturn]] void throw_not_finite(const char* function, const Tensor& a, std::int64_t index);

[[noreturn]] void throw_not_converged(const char* function, const Tensor& a, std::int64_t index);

/// A ValueError that names the first matrix with a NaN or an infinity.
void check_finite(const char* function, const Tensor& a);

/// A rough time for a factorisation or a solve, which decides when threads pay.
inline double factoring_nanoseconds(std::int64_t n, std::int64_t columns) {
  const auto side = static_cast<double>(n);
  return 15 * side + 0.05 * side * side * static_cast<double>(columns);
}

/// The matrices of a tensor in any layout, by their place in a batch that it broadcasts to.
class MatrixBatch {
 public:
  MatrixBatch(const Tensor& a, const Shape& batch);
  explicit MatrixBatch(const Tensor& a) : MatrixBatch(a, batch_shape(a)) {}

  template <class T>
  kernels::Matrix<T> at(std::int64_t index) const {
    const std::size_t rank = batch_.size();
    return {static_cast<const T*>(data_) + offset(index), strides_[rank], strides_[rank + 1]};
  }

 private:
  std::int64_t offset(std::int64_t index) const {
    if (batch_.empty()) return 0;
    std::int64_t result = 0;
    for (std::size_t axis = batch_.size() - 1; axis > 0; --axis) {
      result += index % batch_[axis] * strides_[axis];
      index /= batch_[axis];
    }
    return result + index * strides_[0];
  }

  const void* data_;
  Shape batch_;
  Strides strides_;
};

/// The conjugate transpose, in recordable ops.
Tensor adjoint_of(const Tensor& a);

/// Half the sum of `a` and its adjoint, in recordable ops.
Tensor symmetric_part(const Tensor& a);

/// The symmetric matrices that share their lower triangles with `a`, in recordable ops.
Tensor mirrored_lower(const Tensor& a);

}  // namespace xtape::detail
