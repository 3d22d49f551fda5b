/// \file
/// Random starting values for kernels, whose last two axes are inputs and outputs. Any others are a
/// filter's window, and count towards both fans. They draw on this thread's generator.
#pragma once

#include <functional>

#include "xtape/tensor.hpp"

namespace xtape::nn {

/// Makes a variable's first value. `zeros` and `ones` serve too.
using Initializer = std::function<Tensor(const Shape&, DType)>;

/// Uniform, with variance 2 / (fan_in + fan_out).
XTAPE_API Tensor glorot_uniform(const Shape& shape, DType dtype = float32);

/// Normal, with variance 2 / (fan_in + fan_out).
XTAPE_API Tensor glorot_normal(const Shape& shape, DType dtype = float32);

/// Uniform, with variance 2 / fan_in, which suits `relu`.
XTAPE_API Tensor he_uniform(const Shape& shape, DType dtype = float32);

/// Normal, with variance 2 / fan_in, which suits `relu`.
XTAPE_API Tensor he_normal(const Shape& shape, DType dtype = float32);

}  // namespace xtape::nn
