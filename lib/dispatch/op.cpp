#include "dispatch/op.hpp"

#include <algorithm>

#include "dispatch/algebra.hpp"
#include "dispatch/tracer.hpp"

namespace xtape::detail {

Tensors copies_of(Inputs inputs) {
  Tensors list;
  list.reserve(inputs.size());
  for (const Tensor* input : inputs) list.push_back(*input);
  return list;
}

Tensors op_traits::list_of(Tensor output) {
  Tensors list;
  list.push_back(std::move(output));
  return list;
}

bool op_traits::deliver(Tensors&& results, Span<Tensor> places) {
  if (results.size() != places.size()) return false;
  std::move(results.begin(), results.end(), places.begin());
  return true;
}

bool may_overwrite(const OpDef& def, Inputs inputs, const Tensor& target) {
  if (!is_exclusive(target)) return false;
  // Only an elementwise op reads each element before it writes it.
  if (def.calculus != Calculus::elementwise &&
      std::count(inputs.begin(), inputs.end(), &target) > 1) {
    return false;
  }
  if (!thread_is_observed) return true;
  const ThreadRecorders& thread = ThreadRecorders::mine();
  const bool is_saved = (def.saved & ~saves::outputs) != 0 || !is_differentiable(target.dtype());
  if ((thread.recording && is_saved) || thread.checks_ops() || is_overridden(def)) return false;
  return std::none_of(thread.tracers.begin(), thread.tracers.end(),
                      [&](const Tracer* tracer) { return tracer->would_keep(target, inputs); });
}

void finish_overwriting(const OpDef& def, const void* state, Inputs inputs, Tensor& target) {
  if (!thread_is_observed) return renew(target);
  // The result needs a header of its own, as recorders know the input by the old one.
  Tensor result = [&] {
    const Unobserved inside;
    return alias(target);
  }();
  record(def, state, inputs, {&result, 1}, &target);
  target = std::move(result);
}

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
