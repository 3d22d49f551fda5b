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

}  // namespace xtape::detail
