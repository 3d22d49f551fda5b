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
  /// Whether a step leaves alone a row whose gradient is all zeros: by its nature, or as it is
  /// told.
  enum class IdleRows : std::uint8_t { move, stay, are_skipped } idle_rows = IdleRows::move;
};

/// A variable's moments, undefined where the rule keeps none.
using Moments = std::array<Tensor, kernels::moment_kinds>;

/// Gives a variable and its moments buffers that nothing else sees, and changes no value.
void prepare_update(const Variable& variable, Moments& moments);

/// Steps a prepared variable and its moments by a contiguous gradient: of all of it or, if `rows`
/// is defined, of the distinct rows that this int64 vector lists. It takes memory only if another
/// thread has read the variable since, and still holds the value.
void apply_update(const kernels::UpdateKernelPair& kernel, const kernels::UpdateFactors& factors,
                  const Variable& variable, const Tensor& gradient, const Tensor& rows,
                  const Moments& moments);

}  // namespace xtape::detail
