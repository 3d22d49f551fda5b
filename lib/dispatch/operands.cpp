#include "dispatch/operands.hpp"

#include <algorithm>

#include "core/check.hpp"
#include "core/small_array.hpp"
#include "core/storage.hpp"

namespace xtape::detail {

void resolve_operands(const char* function, Span<const Operand* const> operands, Tensor* out) {
  const Tensor* first = nullptr;
  DType widest = boolean;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Operand& operand = *operands[i];
    if (const Scalar* number = operand.number()) {
      widest = wider(widest, number->dtype());
      continue;
    }
    out[i] = operand.variable() != nullptr ? operand.variable()->value() : *operand.tensor();
    check_defined(function, out[i]);
    if (first == nullptr) first = &out[i];
  }
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (const Scalar* number = operands[i]->number()) {
      out[i] = scalar_tensor(function, *number, first != nullptr ? first->dtype() : widest);
    }
  }
}

Tensors resolve_operands(const char* function, std::initializer_list<Operand> operands) {
  SmallArray<const Operand*, 16> pointers(operands.size());
  std::transform(operands.begin(), operands.end(), pointers.data(),
                 [](const Operand& operand) { return &operand; });
  Tensors tensors(operands.size());
  resolve_operands(function, {pointers.data(), operands.size()}, tensors.data());
  return tensors;
}

}  // namespace xtape::detail
