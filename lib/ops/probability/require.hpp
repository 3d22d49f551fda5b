// The check of a parameter's values. It is an op, so it holds under `vmap` and `compile`.
#pragma once

#include <cstdint>

#include "xtape/tensor.hpp"

namespace xtape::detail {

/// None holds NaN.
enum class Range : std::uint8_t {
  any_number,
  below_infinity,
  finite,
  positive,     // and finite
  nonnegative,  // and finite
  count,        // whole, too
  fraction,     // [0, 1]
  below_one,    // [0, 1)
  about_one     // to within `sum_tolerance`
};

/// What a Range allows in float32 or float64.
struct Bounds {
  double low, high;  // both allowed
  const char* description;
  bool whole = false;
};
Bounds bounds_of(Range range, DType dtype);

/// How far from 1 the sum of a vector of fractions may be.
inline double sum_tolerance(DType dtype) { return dtype == float64 ? 1e-6 : 1e-3; }

/// The float32 or float64 `x` itself, or a ValueError: "function: what must be ..., got ...". Both
/// texts are literals. The caller goes on with the result, which keeps the check in a program.
[[nodiscard]] Tensor require(const char* function, const char* what, Range range, const Tensor& x);

}  // namespace xtape::detail
