// How a layer calls its initializer.
#pragma once

#include "core/check.hpp"
#include "xtape/nn/initializers.hpp"

namespace xtape::detail {

/// What `initializer` makes, checked to be what the layer asked for.
inline Tensor initial_value(const char* layer, const nn::Initializer& initializer,
                            const Shape& shape, DType dtype) {
  checked_size(layer, shape);
  if (!initializer) fail<ValueError>(layer, "expected an initializer, got an empty function");
  Tensor value = initializer(shape, dtype);
  check_defined(layer, value);
  if (value.dtype() != dtype || value.shape() != shape) {
    fail<ValueError>(layer, "the initializer was asked for ", dtype, shape, ", and gave ",
                     value.dtype(), value.shape());
  }
  return value;
}

}  // namespace xtape::detail
