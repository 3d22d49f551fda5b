#include "autodiff/op.hpp"

#include <algorithm>

#include "autodiff/algebra.hpp"

namespace xtape::detail {

Tensor with_own_identity(const Tensor& result) {
  return thread_is_observed ? algebra::same(result) : alias(result);
}

void forward_widened(Inputs inputs, FunctionRef<Tensors(const Tensors&)> forward,
                     Tensors& outputs) {
  const DType half = node(**std::find_if(inputs.begin(), inputs.end(), [](const Tensor* x) {
                       return is_half(x->dtype());
                     })).dtype;
  // Inputs of mixed dtypes go through as they are, so that the op's own check names them.
  const bool uniform = std::all_of(inputs.begin(), inputs.end(), [&](const Tensor* x) {
    return x->dtype() == half || !is_differentiable(x->dtype());
  });
  // A composite op is being recorded, so its conversions must be too.
  const auto convert_to = [](const Tensor& x, DType dtype) {
    return thread_is_observed ? algebra::convert(x, dtype) : converted(x, dtype);
  };
  Tensors wide;
  for (const Tensor* x : inputs) {
    wide.push_back(uniform && x->dtype() == half ? convert_to(*x, float32) : *x);
  }
  outputs = forward(wide);
  for (Tensor& output : outputs) {
    if (uniform && output.dtype() == float32) output = convert_to(output, half);
  }
}

}  // namespace xtape::detail
