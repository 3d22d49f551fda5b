// Seeded random functions of tensors, whose results rounding cannot change by much.
//
// Half of them are exact: they keep to small whole numbers, and so may compare, round and branch.
// The rest are smooth. Sizes lie on both sides of each length at which the compiler changes its
// way.
#pragma once

#include "xtape/derivatives.hpp"

namespace xtape::testing {

class RandomProgram {
 public:
  explicit RandomProgram(unsigned seed);

  Tensors operator()(const Tensors& inputs) const;

  /// From the second draw on they are in other layouts too, and from the third they hold NaNs and
  /// infinities.
  Tensors inputs(unsigned draw) const;

  /// By how much results may differ, relative to the largest element or to 1.
  double tolerance() const { return dtype_ == float32 ? 1e-3 : 1e-10; }

 private:
  enum class Transform : std::uint8_t { plain, gradient, tangent, jacobian, hessian };

  Tensors run_row(const Tensors& inputs) const;

  unsigned seed_;
  bool is_exact_;
  DType dtype_;
  Transform transform_;
  std::int64_t rows_ = 0;  // of a `vmap`, if there is one
  std::vector<Shape> shapes_;
};

}  // namespace xtape::testing
