// What a kernel's values should be, by the eager ops.
#pragma once

#include <vector>

#include "compile/scalar/kernel.hpp"
#include "xtape/tensor.hpp"

namespace xtape::detail::scalar {

/// The language has two freedoms. Following where they could act lets all else be compared exactly.
enum class Trust : std::uint8_t {
  exact,
  rounded_product,  // exact, but a sum may take it unrounded
  unsigned_zero,
  unknown
};

/// A value in every iteration, in row-major order.
struct Expected {
  explicit Expected(Tensor elements);

  Tensor tensor;
  std::vector<double> numbers;
  std::vector<Trust> trust;
};

using Operands = std::vector<const Expected*>;

Expected expect_applied(Opcode opcode, const Operands& operands);

/// For a result that depends on the operands, and perhaps on the signs of their zeros.
Expected expect_derived(Tensor result, const Operands& operands);

/// A reduction, in any order.
class ExpectedTotal {
 public:
  ExpectedTotal(Reduction reduction, DType type, double start);

  void take(double term, Trust trust);
  bool is_known() const;
  bool admits(double total) const;

 private:
  Reduction reduction_;
  double epsilon_, total_, terms_ = 0;
  double magnitudes_ = 0, growth_ = 1, shrinkage_ = 1;  // bound what a partial result can reach
  bool is_trusted_ = true;
};

}  // namespace xtape::detail::scalar
