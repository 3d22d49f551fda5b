// Elements as doubles, for algorithms that steer by them. Tracers notice these reads, and no tape.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/storage.hpp"

namespace xtape::detail {

using Doubles = std::vector<double>;

/// The elements of a real tensor, in row-major order.
inline Doubles doubles_of(const Tensor& x) {
  const Tensor wide = packed(converted(x, float64));
  return {data_of<double>(wide), data_of<double>(wide) + wide.size()};
}

/// A constant tensor of `values`, rounded to `dtype`. They are as many as `shape` holds.
inline Tensor tensor_of(const char* function, const Doubles& values, DType dtype,
                        const Shape& shape) {
  Tensor x = allocate(function, dtype, shape);
  if (x.size() > 0) convert(mutable_data(x), dtype, values.data(), float64, x.size());
  return x;
}

inline bool all_finite(const Doubles& values) {
  return std::all_of(values.begin(), values.end(), [](double x) { return std::isfinite(x); });
}

/// The spacing of float32 or float64 at 1.
inline double epsilon_of(DType dtype) {
  return dtype == float32 ? std::numeric_limits<float>::epsilon()
                          : std::numeric_limits<double>::epsilon();
}

}  // namespace xtape::detail
