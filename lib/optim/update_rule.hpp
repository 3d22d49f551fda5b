// What sets one optimizer apart from another, and the pass that applies it to a variable.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/update.hpp"
#include "xtape/variable.hpp"

namespace xtape::detail {

struct UpdateRule {
  const char* name;
  kernels::UpdateKernelPair kernel;
  /// As the options give them. A moment is kept if its share is not 0.
  kernels::UpdateFactors factors;
  /// Adapts the factors, which hold the current rate, to a variable's `step`, counted from 1.
  void (*adapt)(kernels::UpdateFactors& factors, std::int64_t step);
};

/// A variable's moments, undefined where the rule keeps none.
using Moments = std::array<Tensor, kernels::moment_kinds>;

/// Steps a variable and its moments. The gradient has been checked to fit.
void apply_update(const kernels::UpdateKernelPair& kernel, const kernels::UpdateFactors& factors,
                  const Variable& variable, const Tensor& gradient, Moments& moments);

}  // namespace xtape::detail
