// The measures of spread that other ops are built on.
#pragma once

#include "ops/reduction/fold.hpp"

namespace xtape::detail {

/// All but `unit` keep the measured axes, at length 1.
struct Standardized {
  Tensor unit;     // (x - mean) * inverse
  Tensor inverse;  // 1 / sqrt(variance + epsilon)
  Tensor mean, variance;
};

/// Standardizes float32 or float64 elements of any size, even if their variance overflows. Equal
/// ones give zeros. It is recordable.
Standardized standardize(const Tensor& x, AxisSet axes, double epsilon);

/// log(sum(exp(x - shifts))), in the folding dtype, and not recorded. `shifts` holds the greatest
/// elements as a fold lays them out, or is undefined if those are 0.
Tensor shifted_log_sum_exp(const char* function, const Tensor& x, Reduction reduction,
                           const Tensor& shifts);

}  // namespace xtape::detail
