// Sums, differences, products and signs.
#include <complex>

#include "dispatch/algebra.hpp"
#include "ops/elementwise/elementwise_op.hpp"

namespace xtape {
namespace detail {
namespace {

using kernels::arithmetic_kernels;

struct Add : InPlaceOp<Add> {
  static constexpr auto name = "AddV2", function = "add", alias = "Add";
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto saved = saves::nothing;

  static const auto& simd() { return arithmetic_kernels().add; }
  static const auto& narrow_simd() { return long_tail_kernels().add; }
  static const auto& complex_simd() { return long_tail_kernels().complex_add; }
  static void backward(Backward& step) {
    const bool needs_both = step.needs(0) && step.needs(1);
    if (needs_both) step.give(0, step.grad());
    step.give(step.needs(1) ? 1 : 0, step.spend_grad());
  }
};

struct Subtract : InPlaceOp<Subtract> {
  static constexpr auto name = "Sub", function = "subtract";
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto saved = saves::nothing;

  static const auto& simd() { return arithmetic_kernels().subtract; }
  static const auto& narrow_simd() { return long_tail_kernels().subtract; }
  static const auto& complex_simd() { return long_tail_kernels().complex_subtract; }
  static void backward(Backward& step) {
    if (step.needs(1)) step.give(1, -step.grad());
    if (step.needs(0)) step.give(0, step.spend_grad());
  }
};

struct Multiply : InPlaceOp<Multiply> {
  static constexpr auto name = "Mul", function = "multiply";
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto saved = saves::crosswise;

  static const auto& simd() { return arithmetic_kernels().multiply; }
  static const auto& narrow_simd() { return long_tail_kernels().multiply; }
  static const auto& complex_simd() { return complex_arithmetic().multiply; }
  static Tensor gradient(const Point& at) { return at.chain(at.input == 0 ? at.y : at.x); }
};

// The last step of most gradients, where y is the incoming one. Its slope in y is x even at y = 0,
// so higher derivatives are right there too.
struct MulNoNan : InPlaceOp<MulNoNan> {
  static constexpr auto name = "MulNoNan", function = "mul_no_nan";
  static constexpr auto saved = saves::crosswise;

  static const auto& simd() { return arithmetic_kernels().mul_no_nan; }
  static const auto& complex_simd() { return complex_arithmetic().mul_no_nan; }
  static Tensor gradient(const Point& at) {
    return at.input == 0 ? absorbing_multiply(at.y, at.grad) : at.chain(at.x);
  }
};

struct AbsorbingMultiply : BinaryOp<AbsorbingMultiply> {
  static constexpr auto name = "AbsorbingMul", function = "mul_no_nan";
  static constexpr auto saved = saves::crosswise;

  static const auto& simd() { return arithmetic_kernels().absorbing_multiply; }
  static const auto& complex_simd() { return complex_arithmetic().absorbing_multiply; }
  static Tensor gradient(const Point& at) {
    return absorbing_multiply(at.input == 0 ? at.y : at.x, at.grad);
  }
};

Tensor real_in_same_dtype(const Tensor& x) {
  return is_complex(x.dtype()) ? cast(real(x), x.dtype()) : x;
}

struct SquaredDifference : BinaryOp<SquaredDifference> {
  static constexpr auto name = "SquaredDifference", function = "squared_difference";
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto calculus = Calculus::general;

  static const auto& simd() { return arithmetic_kernels().squared_difference; }
  static const auto& narrow_simd() { return long_tail_kernels().squared_difference; }
  template <class T>
  static T formula(T x, T y) {
    if constexpr (std::is_integral_v<T>) {
      const auto difference = static_cast<std::uint64_t>(x) - static_cast<std::uint64_t>(y);
      return static_cast<T>(difference * difference);
    } else {
      return std::norm(x - y);
    }
  }
  static void backward(Backward& step) {
    const Tensor difference = step.input(0) - step.input(1);
    const Tensor grad = real_in_same_dtype(step.grad());
    const Tensor gradient = mul_no_nan(difference, grad) * 2;
    if (step.needs(0)) step.give(0, gradient);
    if (step.needs(1)) step.give(1, -gradient);
  }
  Tensor tangent(const Recorded& op, const Tensor* tangents) const {
    const Tensor &dx = tangents[0], &dy = tangents[1];
    const Tensor change = !dy.defined() ? dx : dx.defined() ? dx - dy : -dy;
    return real_in_same_dtype(mul_no_nan(conj(op.input(0) - op.input(1)), change)) * 2;
  }
};

struct AddN : Op {
  static constexpr auto name = "AddN", function = "add_n";
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto calculus = Calculus::linear;
  static constexpr auto batching = Batching::leading;
  static constexpr bool widens_halves = true;

  static Tensor expand(const Tensors& terms) {
    Tensor total = terms[0];
    for (std::size_t i = 1; i < terms.size(); ++i) total += terms[i];
    return total;
  }
  static Tensor forward(const Tensors& terms) {
    for (const Tensor& term : terms) {
      check_same_dtype(function, terms[0], term, "all terms");
      if (term.shape() != terms[0].shape())
        fail<ShapeError>(function, "expected terms of one shape, got ", terms[0].shape(), " and ",
                         term.shape());
    }
    return expand(terms);
  }
  static void backward(Backward& step) {
    for (int i = 0; i < step.input_count(); ++i) {
      if (step.needs(i)) step.give(i, step.grad());
    }
  }
};

struct Negative : UnaryOp<Negative> {
  static constexpr auto name = "Neg", function = "negative";
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto saved = saves::nothing;

  static const auto& simd() { return arithmetic_kernels().negative; }
  static const auto& narrow_simd() { return long_tail_kernels().negative; }
  static const auto& complex_simd() { return long_tail_kernels().complex_negative; }
  static void backward(Backward& step) { step.give(0, -step.grad()); }
};

struct Abs : UnaryOp<Abs> {
  static constexpr auto name = "Abs", function = "abs", alias = "ComplexAbs";
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto yields = Yields::real_part;

  static const auto& simd() { return arithmetic_kernels().abs; }
  static const auto& narrow_simd() { return long_tail_kernels().abs; }
  static const auto& complex_simd() { return complex_arithmetic().abs; }
  static const FloatKernels& simd_gradient() { return arithmetic_kernels().abs_gradient; }
  static Tensor gradient(const Point& at) { return at.chain(sign(at.x)); }
  static Tensor curvature(const Tensor& x) { return scalar_tensor(function, 0, x.dtype()); }
  static void backward(Backward& step) {
    const Tensor& x = step.input(0);
    if (!is_complex(x.dtype())) return differentiate(step, gradient, slope());
    step.give(0, mul_no_nan(sign(x), cast(step.grad(), x.dtype())));
  }
  Tensor tangent(const Recorded& op, const Tensor* tangents) const {
    return real(mul_no_nan(conj(sign(op.input(0))), tangents[0]));
  }
};

struct Sign : UnaryOp<Sign> {
  static constexpr auto name = "Sign", function = "sign";
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto calculus = Calculus::general;

  static const auto& simd() { return arithmetic_kernels().sign; }
  static const auto& complex_simd() { return complex_arithmetic().sign; }
  template <class T>
  static T formula(T x) {
    return static_cast<T>(x > 0 ? 1 : x == 0 ? 0 : -1);
  }
  // A complex sign turns with the part of a change that lies across x. That map is its own adjoint.
  static Tensor turn(const Tensor& x, const Tensor& change) {
    if (!is_complex(x.dtype())) return zeros_as(x);
    const Tensor across = change - mul_no_nan(square(sign(x)), conj(change));
    return xdivy(where(x == 0, 0, across), cast(2 * abs(x), x.dtype()));
  }
  static void backward(Backward& step) { step.give(0, turn(step.input(0), step.grad())); }
  Tensor tangent(const Recorded& op, const Tensor* tangents) const {
    return turn(op.input(0), tangents[0]);
  }
};

// On a few numbers a new block is quicker than finding out whether the old one may be written.
template <class D>
Tensor& update(Tensor& x, const Operand& y) {
  if (!x.defined() || node(x).size <= most_small_size) return x = run_binary<D>(x, y);
  Tensor pair[2];
  resolve_pair(D::function, x, y, pair);
  if (pair[0].dtype() != x.dtype()) return x = run(D{}, pair[0], pair[1]);
  pair[0] = Tensor();
  run_over(x, D{}, x, pair[1]);
  return x;
}

}  // namespace

Tensor absorbing_multiply(const Tensor& x, const Tensor& y) {
  return run(AbsorbingMultiply{}, x, y);
}

Tensor Point::chain(const Tensor& slope) const {
  return run_on_gradient(MulNoNan{}, slope, grad, is_last_use);
}

void algebra::add_to(Tensor& total, Tensor&& x) {
  if (const Node& sum = node(total); sum.size <= most_small_size) {
    // A backward pass of small ops is mostly these sums, and if nothing looks they need be no ops.
    if (!thread_is_observed && contains(wide_floats, sum.dtype) && node(x).contiguous &&
        node(x).shape == sum.shape && is_exclusive(total)) {
      const void* const terms[] = {sum.data, node(x).data};
      Add::kernel(sum.dtype)(sum.data, sum.size, terms, 0);
      return renew(total);
    }
    total = run(Add{}, total, x);
    return;
  }
  Tensor& target = is_exclusive(total) || node(x).size != node(total).size ? total : x;
  run_over(target, Add{}, total, x);
  if (&target != &total) total = std::move(target);
}

void list_arithmetic_ops(OpList& ops) {
  ops.add<Add, Subtract, Multiply, MulNoNan, SquaredDifference, AddN, Negative, Abs, Sign>();
}

}  // namespace detail

Tensor add(const Operand& x, const Operand& y) { return detail::run_binary<detail::Add>(x, y); }
Tensor subtract(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::Subtract>(x, y);
}
Tensor multiply(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::Multiply>(x, y);
}
Tensor mul_no_nan(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::MulNoNan>(x, y);
}
Tensor squared_difference(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::SquaredDifference>(x, y);
}
Tensor add_n(const Tensors& terms) { return run(detail::AddN{}, terms); }
Tensor negative(const Tensor& x) { return run(detail::Negative{}, x); }
Tensor abs(const Tensor& x) { return run(detail::Abs{}, x); }
Tensor sign(const Tensor& x) { return run(detail::Sign{}, x); }

Tensor& operator+=(Tensor& x, const Operand& y) { return detail::update<detail::Add>(x, y); }
Tensor& operator-=(Tensor& x, const Operand& y) { return detail::update<detail::Subtract>(x, y); }
Tensor& operator*=(Tensor& x, const Operand& y) { return detail::update<detail::Multiply>(x, y); }

}  // namespace xtape
