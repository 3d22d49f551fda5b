// From Operands to the Tensors that an op takes.
#pragma once

#include "core/span.hpp"
#include "xtape/variable.hpp"

namespace xtape::detail {

/// Reads the Variables, and makes each number a scalar of the first tensor's dtype or, if all are
/// numbers, of the widest of their types. A number that does not fit is a TypeError.
void resolve_operands(const char* function, Span<const Operand* const> operands, Tensor* out);

/// `resolve_operands` for a list.
Tensors resolve_operands(const char* function, std::initializer_list<Operand> operands);

/// Calls `f(const Tensor&, const Tensor&)`, without touching a count if both are Tensors already.
template <class F>
Tensor with_tensors(const char* function, const Operand& x, const Operand& y, const F& f) {
  const Tensor* first = x.tensor();
  const Tensor* second = y.tensor();
  Tensor resolved[2];
  if (first == nullptr || second == nullptr) {
    const Operand* const operands[] = {&x, &y};
    resolve_operands(function, operands, resolved);
    first = &resolved[0];
    second = &resolved[1];
  }
  return f(*first, *second);
}

}  // namespace xtape::detail
