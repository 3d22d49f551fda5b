// Seeded and literal operands, in float64 unless they say otherwise.
#pragma once

#include "xtape/creation.hpp"
#include "xtape/random.hpp"

namespace xtape::testing {

inline Tensor normal(const Shape& shape, std::uint64_t seed = 1, DType dtype = float64) {
  return random::Generator(seed).normal(shape, dtype);
}

inline Tensor matrix(const Literal& values, DType dtype = float64) {
  return constant(values, dtype);
}

}  // namespace xtape::testing
