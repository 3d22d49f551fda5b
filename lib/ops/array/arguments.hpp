// Between the array ops' own arguments and the forms that TensorFlow gives them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/check.hpp"

namespace xtape::detail {

inline std::vector<std::int64_t> list_of(const Shape& shape) {
  return {shape.begin(), shape.end()};
}

/// The axis counted from the front of `x`.
inline std::size_t axis_of(const char* function, const Tensor& x, std::int64_t axis) {
  return static_cast<std::size_t>(normalize_axis(function, axis, x.rank()));
}

inline constexpr AxisSet bit(std::size_t axis) { return AxisSet{1} << axis; }

inline bool starts_with(const Shape& shape, const Shape& front) {
  return front.size() <= shape.size() && std::equal(front.begin(), front.end(), shape.begin());
}

/// `shape` without one dimension.
inline Shape without(const Shape& shape, std::size_t axis) {
  Shape result;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (i != axis) result.push_back(shape[i]);
  }
  return result;
}

/// `shape` with one more dimension, at `axis`.
inline Shape with_inserted(const char* function, const Shape& shape, std::size_t axis,
                           std::int64_t length) {
  if (shape.size() == Shape::max_rank) {
    fail<ShapeError>(function, "the rank is at most ", Shape::max_rank, ", got ", shape.size() + 1);
  }
  Shape result;
  for (std::size_t i = 0; i <= shape.size(); ++i) {
    result.push_back(i == axis ? length : shape[i - (i > axis ? 1 : 0)]);
  }
  return result;
}

/// The only element of an input that stands for a number.
inline Scalar only_number(const char* function, const char* argument, const Tensor& x) {
  if (x.size() != 1) {
    fail<ShapeError>(function, argument, " must be one number, got shape ", x.shape());
  }
  if (is_complex(x.dtype())) return x.item<std::complex<double>>();
  if (is_float(x.dtype())) return x.item<double>();
  return x.item<std::int64_t>();
}

}  // namespace xtape::detail
