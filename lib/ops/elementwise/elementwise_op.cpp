#include "ops/elementwise/elementwise_op.hpp"

#include "ops/casts.hpp"

namespace xtape::detail {
namespace {

template <class... Rest>
__attribute__((noinline)) Tensor evaluate_halves(const Evaluator& evaluator, const Tensor& x,
                                                 const Rest&... rest) {
  const Tensor wide =
      map(evaluator.mapping(float32), converted(x, float32), converted(rest, float32)...);
  return evaluator.yields == Yields::truth ? wide : converted(wide, x.dtype());
}

template <class... Rest>
__attribute__((noinline)) Tensor evaluate(const Evaluator& evaluator, const Tensor& x,
                                          const Rest&... rest) {
  const DType dtype = node(x).dtype;
  (check_same_dtype(evaluator.function, x, rest), ...);
  if (is_half(dtype)) return evaluate_halves(evaluator, x, rest...);
  return map(evaluator.mapping(dtype), x, rest...);
}

DType result_dtype(Yields yields, DType dtype) {
  return yields == Yields::same ? dtype : yields == Yields::truth ? boolean : real_dtype(dtype);
}

// It writes over the incoming gradient, if it may.
__attribute__((noinline)) Tensor map_large_gradient(const Point& at, MapKernel kernel,
                                                    const Tensor& saved, float nanoseconds_each) {
  const Mapping mapping{"gradient", kernel, node(at.grad).dtype, nanoseconds_each};
  const Tensor* const inputs[] = {&saved, &at.grad};
  if (!at.is_last_use || !follows(node(saved), node(at.grad)) || !is_exclusive(at.grad)) {
    return map_broadcasting(mapping, inputs);
  }
  map_into(at.grad, mapping, inputs);
  renew(at.grad);
  return at.grad;
}

// `finish` turns what the rule returns into the gradient.
template <class Finish>
void apply_rule(Backward& step, Rule* rule, Point at, const Finish& finish) {
  const bool needs_second = step.input_count() > 1 && step.needs(1);
  if (step.needs(0)) {
    at.is_last_use = !needs_second;
    step.give(0, finish(rule(at)));
  }
  if (needs_second) {
    at.input = 1;
    at.is_last_use = true;
    step.give(1, finish(rule(at)));
  }
}

// A holomorphic function that is real on the real line has conj(f'(x)) = f'(conj(x)).
__attribute__((noinline)) void differentiate_rare_dtype(Backward& step, Rule* rule,
                                                        const Point& at) {
  const DType dtype = at.grad.dtype();
  const auto prepared = [&](const Tensor& saved) {
    if (!saved.defined()) return saved;
    return is_half(dtype) ? cast(saved, float32) : conj(saved);
  };
  const Tensor grad = widened(at.grad);
  const Tensor x = prepared(at.x), y = prepared(at.y), out = prepared(at.out);
  apply_rule(step, rule, {grad, x, y, out, 0, at.can_fuse && is_half(dtype), false},
             [&](const Tensor& gradient) { return in_dtype(gradient, dtype); });
}

}  // namespace

Mapping Evaluator::mapping(DType dtype) const {
  const float effort = dtype == float32 ? 1.0F : is_complex(dtype) ? 20.0F : 2.5F;
  return {function, kernel(dtype), result_dtype(yields, dtype), nanoseconds_each * effort};
}

__attribute__((flatten)) Tensor Evaluator::operator()(const Tensor& x) const {
  const DType dtype = node(x).dtype;
  if (XTAPE_UNLIKELY(is_half(dtype) || !is_small_run(node(x)))) return evaluate(*this, x);
  return map_small(kernel(dtype), result_dtype(yields, dtype), node(x), x);
}

__attribute__((flatten)) Tensor Evaluator::operator()(const Tensor& x, const Tensor& y) const {
  const DType dtype = node(x).dtype;
  const bool y_leads = node(x).shape.empty();
  const Tensor& lead = y_leads ? y : x;
  if (XTAPE_UNLIKELY(node(y).dtype != dtype || is_half(dtype) || !is_small_run(node(lead)) ||
                     !(y_leads || follows(node(y), node(x))))) {
    return evaluate(*this, x, y);
  }
  return map_small(kernel(dtype), result_dtype(yields, dtype), node(lead), x, y);
}

Tensor Evaluator::operator()(const Tensor& x, const Tensor& y, const Tensor& z) const {
  return evaluate(*this, x, y, z);
}

Tensor Point::chain(const Tensor& slope) const {
  return can_fuse ? fused(kernels::arithmetic_kernels().mul_no_nan, slope)
                  : mul_no_nan(slope, grad);
}

Tensor Point::over(const Tensor& divisor) const { return xdivy(grad, divisor); }

__attribute__((flatten)) Tensor Point::fused(const FloatKernels& kernels, const Tensor& saved,
                                             float nanoseconds_each) const {
  const Node& incoming = node(grad);
  const MapKernel kernel = kernel_for(kernels, incoming.dtype);
  if (XTAPE_LIKELY(is_small_run(incoming) && follows(node(saved), incoming))) {
    return map_small(kernel, incoming.dtype, incoming, saved, grad);
  }
  return map_large_gradient(*this, kernel, saved, nanoseconds_each);
}

void differentiate(Backward& step, Rule* rule) {
  const Tensor absent;
  const Point at{step.grad(),
                 step.input(0),
                 step.input_count() > 1 ? step.input(1) : absent,
                 step.output(),
                 0,
                 !(thread_is_observed && is_recording()),
                 false};
  if (!contains(wide_floats, node(at.grad).dtype)) return differentiate_rare_dtype(step, rule, at);
  apply_rule(step, rule, at, [](Tensor&& gradient) -> Tensor&& { return std::move(gradient); });
}

Tensor run_resolved(const char* function, const Operand& x, const Operand& y,
                    Tensor (*f)(const Tensor&, const Tensor&)) {
  return with_tensors(function, x, y, f);
}

Tensor zeros_as(const Tensor& x) { return allocate_zeros("gradient", x.dtype(), x.shape()); }

}  // namespace xtape::detail
