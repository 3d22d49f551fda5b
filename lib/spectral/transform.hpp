// Fourier transforms along one axis of a tensor. Nothing here is recorded by a tape.
#pragma once

#include <cstddef>
#include <cstdint>

#include "xtape/tensor.hpp"

namespace xtape::detail {

struct AxisTransform {
  const char* function;  // for errors
  std::size_t axis;
  std::int64_t length;  // of the signal, at least 1
  bool is_real;         // the signal is, and its spectrum has `length / 2 + 1` terms
  bool inverse;
  double scale;
};

/// The caller has checked that `x` has the dtype and the length that the transform takes.
Tensor transform_axis(const AxisTransform& transform, const Tensor& x);

}  // namespace xtape::detail
