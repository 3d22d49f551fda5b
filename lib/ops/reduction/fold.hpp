// Folds any axes of a tensor of any layout. Nothing here is recorded by a tape.
//
// The order in which elements are combined follows from the shape and the axes alone, so a view
// gives the bits of its contiguous copy, at any thread count.
#pragma once

#include <cstdint>

#include "core/check.hpp"
#include "core/storage.hpp"
#include "kernels/fold.hpp"

namespace xtape::detail {

using kernels::Fold;

/// Which axes go.
struct Reduction {
  AxisSet axes;
  bool keepdims;

  bool removes(std::size_t axis) const { return ((axes >> axis) & 1) != 0; }

  /// The shape of the result.
  Shape shape_from(const Shape& input) const {
    Shape result;
    for (std::size_t axis = 0; axis < input.size(); ++axis) {
      if (!removes(axis)) {
        result.push_back(input[axis]);
      } else if (keepdims) {
        result.push_back(1);
      }
    }
    return result;
  }

  /// How many elements make one of the result.
  double count_in(const Shape& input) const {
    double count = 1;
    for (std::size_t axis = 0; axis < input.size(); ++axis) {
      if (removes(axis)) count *= static_cast<double>(input[axis]);
    }
    return count;
  }
};

/// What a fold computes.
struct Folding {
  Fold kind;
  /// Of the result, and of the elements once they are converted: bool, int32, int64, float32,
  /// float64 or complex. A complex product needs complex128; other folds treat the parts apart.
  DType dtype;
  /// Laid out as the result, or null for zeros.
  const void* centers = nullptr;
  double scale = 1;
  /// If set, stands in for the kernels of `kind`.
  const kernels::FoldKernels* kernels = nullptr;
};

/// The narrowest dtype with fold kernels that holds every value of `dtype`.
constexpr DType folding_dtype(DType dtype) {
  return is_integer(dtype) && dtype != int64 ? int32 : working_dtype(dtype);
}

/// A contiguous tensor that nothing else sees.
Tensor fold(const char* function, const Tensor& x, Reduction reduction, const Folding& folding);

}  // namespace xtape::detail
