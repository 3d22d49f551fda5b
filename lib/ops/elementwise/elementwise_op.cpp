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
Tensor evaluate(const Evaluator& evaluator, const Tensor& x, const Rest&... rest) {
  const DType dtype = node(x).dtype;
  (check_same_dtype(evaluator.function, x, rest), ...);
  if (is_half(dtype)) return evaluate_halves(evaluator, x, rest...);
  return map(evaluator.mapping(dtype), x, rest...);
}

// The slope of a unary op at what it saved, times the gradient of its output.
struct FusedGradient : Unlisted {
  static constexpr auto name = "FusedGradient";
  static constexpr auto calculus = Calculus::elementwise;
  static constexpr auto batching = Batching::elementwise;
  static constexpr auto saved = saves::inputs;
  const Slope* slope;
  const OpDef* op;

  void fields(Fields& field) {
    field.derived("op", std::string(op->name));
    field.identity(slope);
  }
  Mapping mapping(DType dtype) const {
    return {function, kernel_for(slope->kernels(), dtype), dtype, slope->nanoseconds_each};
  }
  Tensor forward(const Tensor& at, const Tensor& grad) const {
    return map(mapping(node(grad).dtype), at, grad);
  }
  bool overwrite(const Tensor& target, const Tensor& at, const Tensor& grad) const {
    const Tensor* const inputs[] = {&at, &grad};
    return map_over(target, mapping(node(grad).dtype), inputs);
  }
  Tensor expand(const Tensors& inputs) const {
    Tensor grad = inputs[1];
    return slope->formula({grad, inputs[0], Tensor(), inputs[0], 0, false});
  }
  void backward(Backward& step) const {
    if (step.needs(0)) {
      const Tensor curvature = slope->curvature(step.input(0));
      if (curvature.defined()) {
        step.give(0, absorbing_multiply(mul_no_nan(curvature, step.input(1)), step.grad()));
      } else {
        step.cut(0, *op);
      }
    }
    if (step.needs(1)) {
      Tensor grad = step.spend_grad();
      step.give(1, run_on_gradient(*this, step.input(0), grad, true));
    }
  }
};

// `finish` turns what the rule returns into the gradient.
template <class Finish>
void apply_rule(Backward& step, Rule* rule, const Slope* slope, Point at, const Finish& finish) {
  if (slope != nullptr) {
    const Tensor& saved = (step.entry().def->saved & saves::outputs) != 0 ? at.out : at.x;
    const FusedGradient fused{{}, slope, step.entry().def};
    return step.give(0, finish(run_on_gradient(fused, saved, at.grad, true)));
  }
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
                                                        const Slope* slope, const Point& at) {
  const DType dtype = at.grad.dtype();
  const auto prepared = [&](const Tensor& saved) {
    if (!saved.defined()) return saved;
    return is_half(dtype) ? cast(saved, float32) : conj(saved);
  };
  Tensor grad = widened(at.grad);
  const Tensor x = prepared(at.x), y = prepared(at.y), out = prepared(at.out);
  apply_rule(step, rule, is_half(dtype) ? slope : nullptr, {grad, x, y, out, 0, false},
             [&](const Tensor& gradient) { return in_dtype(gradient, dtype); });
}

}  // namespace

Mapping Evaluator::mapping(DType dtype) const {
  const float complex_effort = contains(vectorised, dtype) ? 5.0F : 20.0F;
  const float effort = dtype == float32 ? 1.0F : is_complex(dtype) ? complex_effort : 2.5F;
  return {function, kernel(dtype), result_dtype(yields, dtype), nanoseconds_each * effort};
}

Tensor Evaluator::operator()(const Tensor& x) const { return evaluate(*this, x); }

Tensor Evaluator::operator()(const Tensor& x, const Tensor& y) const {
  return evaluate(*this, x, y);
}

Tensor Evaluator::operator()(const Tensor& x, const Tensor& y, const Tensor& z) const {
  return evaluate(*this, x, y, z);
}

Tensor Point::over(const Tensor& divisor) const { return xdivy(grad, divisor); }

void differentiate(Backward& step, Rule* rule, const Slope* slope) {
  const Tensor absent;
  Tensor grad = step.spend_grad();
  const Point at{
      grad, step.input(0), step.input_count() > 1 ? step.input(1) : absent, step.output(),
      0,    false};
  if (!contains(wide_floats, node(grad).dtype))
    return differentiate_rare_dtype(step, rule, slope, at);
  apply_rule(step, rule, slope, at,
             [](Tensor&& gradient) -> Tensor&& { return std::move(gradient); });
}

void resolve_pair(const char* function, const Operand& x, const Operand& y, Tensor (&pair)[2]) {
  const Operand* const operands[] = {&x, &y};
  const int side = x.number() != nullptr ? 0 : 1, other = 1 - side;
  const Scalar* number = operands[side]->number();
  if (XTAPE_LIKELY(number == nullptr || number->imag() == 0 ||
                   operands[other]->number() != nullptr)) {
    resolve_operands(function, operands, pair);
  } else {
    resolve_operands(function, {&operands[other], 1}, &pair[other]);
    pair[side] = scalar_tensor(function, *number, complex_dtype(pair[other].dtype()));
  }
  if (XTAPE_UNLIKELY(node(pair[0]).dtype != node(pair[1]).dtype)) match_complex(pair[0], pair[1]);
}

Tensor run_resolved(const char* function, const Operand& x, const Operand& y,
                    Tensor (*f)(const Tensor&, const Tensor&)) {
  Tensor pair[2];
  resolve_pair(function, x, y, pair);
  return f(pair[0], pair[1]);
}

Tensor zeros_as(const Tensor& x) { return allocate_zeros("gradient", x.dtype(), x.shape()); }

}  // namespace xtape::detail
