// The arithmetic of the searches, which steer in doubles whatever the dtype.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/doubles.hpp"

namespace xtape::detail {

inline double dot(const Doubles& a, const Doubles& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

inline double length_of(const Doubles& v) { return std::sqrt(dot(v, v)); }

inline double largest_of(const Doubles& values) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

inline void add_multiple(Doubles& to, double weight, const Doubles& from) {
  for (std::size_t i = 0; i < to.size(); ++i) to[i] += weight * from[i];
}

/// Element by element.
inline Doubles weighted(Doubles v, const Doubles& weights) {
  for (std::size_t i = 0; i < v.size(); ++i) v[i] *= weights[i];
  return v;
}

/// The nearest float32 or float64.
inline double rounded_to(DType dtype, double x) {
  return dtype == float32 ? static_cast<float>(x) : x;
}

/// The relative error of a decomposition, in float64, of a matrix that was rounded to `dtype`.
inline double spectrum_noise(DType dtype) {
  return 2 * epsilon_of(dtype) + 14 * epsilon_of(float64);
}

inline Tensor vector_of(const Doubles& values, DType dtype) {
  return tensor_of("solver", values, dtype, {static_cast<std::int64_t>(values.size())});
}

}  // namespace xtape::detail
