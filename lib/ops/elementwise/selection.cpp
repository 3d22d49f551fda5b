// The ops that choose each element from one of their inputs.
#include "ops/elementwise/elementwise_op.hpp"

namespace xtape {
namespace detail {
namespace {

using kernels::arithmetic_kernels;
using kernels::logic_kernels;

struct Where : Op {
  static constexpr auto name = "SelectV2", function = "where";
  static constexpr auto calculus = Calculus::elementwise;
  static constexpr auto batching = Batching::elementwise;

  static Tensor forward(const Tensor& condition, const Tensor& x, const Tensor& y) {
    check_dtype(function, condition.dtype(), booleans, "the condition's dtype");
    check_same_dtype(function, x, y);
    const MapKernel kernel = logic_kernels().select[__builtin_ctzll(dtype_size(x.dtype()))];
    return map({function, kernel, x.dtype(), 0.2F}, condition, x, y);
  }
  static void backward(Backward& step) {
    if (step.needs(1)) step.give(1, where(step.input(0), step.grad(), 0));
    if (step.needs(2)) step.give(2, where(step.input(0), 0, step.grad()));
  }
};

// Sends the gradient to x where it was chosen, and to y elsewhere.
Tensor route(const Point& at, const Tensor& chose_x) {
  return at.input == 0 ? where(chose_x, at.grad, 0) : where(chose_x, 0, at.grad);
}

struct Maximum : BinaryOp<Maximum> {
  static constexpr auto name = "Maximum", function = "maximum";
  static constexpr DTypeSet dtypes = reals;

  static const auto& simd() { return arithmetic_kernels().maximum; }
  static const auto& narrow_simd() { return long_tail_kernels().maximum; }
  static Tensor gradient(const Point& at) { return route(at, at.x >= at.y); }
};

struct Minimum : BinaryOp<Minimum> {
  static constexpr auto name = "Minimum", function = "minimum";
  static constexpr DTypeSet dtypes = reals;

  static const auto& simd() { return arithmetic_kernels().minimum; }
  static const auto& narrow_simd() { return long_tail_kernels().minimum; }
  static Tensor gradient(const Point& at) { return route(at, at.x <= at.y); }
};

struct Clip : ElementwiseOp<Clip, 0, 1, 2> {
  static constexpr auto name = "ClipByValue", function = "clip_by_value";
  static constexpr DTypeSet dtypes = reals;

  static const auto& simd() { return arithmetic_kernels().clip; }
  static const auto& narrow_simd() { return long_tail_kernels().clip; }
  static void backward(Backward& step) {
    const Tensor &x = step.input(0), &low = step.input(1), &high = step.input(2);
    const Tensor at_low = x < low || high < low;
    const Tensor above = x > high;
    if (step.needs(0)) step.give(0, where(at_low || above, 0, step.grad()));
    if (step.needs(1)) step.give(1, where(at_low, step.grad(), 0));
    if (step.needs(2)) step.give(2, where(above && !at_low, step.grad(), 0));
  }
};

}  // namespace

void list_selection_ops(OpList& ops) { ops.add<Where, Maximum, Minimum, Clip>(); }

}  // namespace detail

Tensor where(const Tensor& condition, const Operand& x, const Operand& y) {
  if (detail::are_resolved(x, y)) return run(detail::Where{}, condition, *x.tensor(), *y.tensor());
  Tensor pair[2];
  detail::resolve_pair(detail::Where::function, x, y, pair);
  return run(detail::Where{}, condition, pair[0], pair[1]);
}

Tensor maximum(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::Maximum>(x, y);
}
Tensor minimum(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::Minimum>(x, y);
}

Tensor clip_by_value(const Tensor& x, const Operand& low, const Operand& high) {
  const Operand value = x;
  const Operand* const operands[] = {&value, &low, &high};
  Tensor inputs[3];
  detail::resolve_operands(detail::Clip::function, operands, inputs);
  return run(detail::Clip{}, inputs[0], inputs[1], inputs[2]);
}

}  // namespace xtape
