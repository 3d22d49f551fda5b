// Sums, differences, products and signs.
#include <complex>

#include "ops/elementwise/accumulate.hpp"
#include "ops/elementwise/elementwise_op.hpp"
#include "ops/elementwise/long_tail.hpp"

namespace xtape {
namespace detail {
namespace {

using kernels::arithmetic_kernels;

struct Add : BinaryOp<Add> {
  static constexpr auto name = "AddV2", function = "add", alias = "Add";
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto saved = saves::nothing;

  static const auto& simd() { return arithmetic_kernels().add; }
  static MapKernel plain_kernel(DType dtype) { return long_tail::add(dtype); }
  static void backward(Backward& step) {
    if (step.needs(0)) step.give(0, step.grad());
    if (step.needs(1)) step.give(1, step.grad());
  }
};

struct Subtract : BinaryOp<Subtract> {
  static constexpr auto name = "Sub", function = "subtract";
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto saved = saves::nothing;

  static const auto& simd() { return arithmetic_kernels().subtract; }
  static MapKernel plain_kernel(DType dtype) { return long_tail::subtract(dtype); }
  static void backward(Backward& step) {
    if (step.needs(0)) step.give(0, step.grad());
    if (step.needs(1)) step.give(1, -step.grad());
  }
};

struct Multiply : BinaryOp<Multiply> {
  static constexpr auto name = "Mul", function = "multiply";
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto saved = saves::crosswise;

  static const auto& simd() { return arithmetic_kernels().multiply; }
  static Tensor gradient(const Point& at) { return at.chain(at.input == 0 ? at.y : at.x); }
  static MapKernel plain_kernel(DType dtype) { return long_tail::multiply(dtype); }
};

// The last step of most gradients, where y is the incoming one. Its slope in y is x even at y = 0,
// so higher derivatives are right there too.
struct MulNoNan : BinaryOp<MulNoNan> {
  static constexpr auto name = "MulNoNan", function = "mul_no_nan";
  static constexpr auto saved = saves::crosswise;

  static const auto& simd() { return arithmetic_kernels().mul_no_nan; }
  template <class T>
  static T formula(T x, T y) {
    return y == T{} ? T{} : x * y;
  }
  static Tensor gradient(const Point& at) {
    return at.input == 0 ? absorbing_multiply(at.y, at.grad) : at.chain(at.x);
  }
};

struct AbsorbingMultiply : BinaryOp<AbsorbingMultiply> {
  static constexpr auto name = "AbsorbingMul", function = "mul_no_nan";
  static constexpr auto saved = saves::crosswise;

  static const auto& simd() { return arithmetic_kernels().absorbing_multiply; }
  template <class T>
  static T formula(T x, T y) {
    return x == T{} || y == T{} ? T{} : x * y;
  }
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
  static constexpr bool widens_halves = true;

  static Tensor forward(const Tensors& terms) {
    for (const Tensor& term : terms) {
      check_same_dtype(function, terms[0], term, "all terms");
      if (term.shape() != terms[0].shape())
        fail<ShapeError>(function, "expected terms of one shape, got ", terms[0].shape(), " and ",
                         term.shape());
    }
    if (terms.size() == 1) return terms[0];
    Tensor total = Add::forward(terms[0], terms[1]);
    for (std::size_t i = 2; i < terms.size(); ++i) add_into(total, terms[i]);
    return total;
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
  template <class T>
  static T formula(T x) {
    return static_cast<T>(-x);
  }
  static void backward(Backward& step) { step.give(0, -step.grad()); }
};

struct Abs : UnaryOp<Abs> {
  static constexpr auto name = "Abs", function = "abs", alias = "ComplexAbs";
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto yields = Yields::real_part;

  static const auto& simd() { return arithmetic_kernels().abs; }
  template <class T>
  static auto formula(T x) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(std::abs(int{x}));
    } else {
      return std::abs(x);
    }
  }
  static Tensor gradient(const Point& at) {
    if (at.can_fuse) return at.fused(arithmetic_kernels().abs_gradient, at.x);
    return at.chain(sign(at.x));
  }
  static void backward(Backward& step) {
    const Tensor& x = step.input(0);
    if (!is_complex(x.dtype())) return differentiate(step, gradient);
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
  template <class T>
  static T formula(T x) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(x > 0 ? 1 : x == 0 ? 0 : -1);
    } else {
      return x == T{} ? x : x / std::abs(x);
    }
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

template <class D>
__attribute__((noinline)) Tensor run_in_general(const Operand& x, const Operand& y) {
  return run_binary<D>(x, y);
}

// The commonest ops of all, on small float tensors alike in shape, go straight to the kernel: the
// general path's checks would take a third of their time.
template <class D>
__attribute__((always_inline)) inline Tensor run_arithmetic(const Operand& x, const Operand& y) {
  const Tensor *left = x.tensor(), *right = y.tensor();
  if (XTAPE_UNLIKELY(left == nullptr || right == nullptr || !left->defined() ||
                     !right->defined())) {
    return run_in_general<D>(x, y);
  }
  const Node &first = node(*left), &second = node(*right);
  if (XTAPE_UNLIKELY(first.dtype != second.dtype || !contains(wide_floats, first.dtype) ||
                     !is_small_run(first) || !follows(second, first))) {
    return run_in_general<D>(x, y);
  }
  Tensor out =
      map_small(kernel_for(D::simd().floats, first.dtype), first.dtype, first, *left, *right);
  if (thread_is_observed) {
    const D op{};
    const Tensor* const inputs[] = {left, right};
    record(Erased<D>::def, &op, inputs, {&out, 1});
  }
  return out;
}

// x = x op y, in the elements of x if nothing else can see them.
template <class D>
bool update_in_place(Tensor& x, const Tensor& y) {
  const Node &own = node(x), &other = node(y);
  if (other.dtype != own.dtype || !broadcasts_to(other.shape, own.shape)) return false;
  const Tensor* const inputs[] = {&x, &y};
  if (!thread_is_observed) {
    map_into(x, D::evaluator().mapping(own.dtype), inputs);
    renew(x);
    return true;
  }
  // The result needs a header of its own, as recorders know x by the old one.
  if (!records_shapes_only(Erased<D>::def)) return false;
  Tensor result = alias(x);
  map_into(result, D::evaluator().mapping(own.dtype), inputs);
  const D op{};
  record(Erased<D>::def, &op, inputs, {&result, 1});
  x = std::move(result);
  return true;
}

template <class D>
Tensor& update(Tensor& x, const Operand& y) {
  if (!x.defined() || x.size() <= most_small_size || !contains(simd_dtypes<D>, x.dtype()) ||
      !is_exclusive(x)) {
    return x = run_arithmetic<D>(x, y);
  }
  const Tensor other = y.number() != nullptr ? scalar_tensor(D::function, *y.number(), x.dtype())
                       : y.variable() != nullptr ? y.variable()->value()
                                                 : *y.tensor();
  if (!other.defined() || !update_in_place<D>(x, other)) x = run(D{}, x, other);
  return x;
}

}  // namespace

Tensor absorbing_multiply(const Tensor& x, const Tensor& y) {
  return run(AbsorbingMultiply{}, x, y);
}

void add_into(const Tensor& total, const Tensor& x) {
  const Node &sum = node(total), &term = node(x);
  if (XTAPE_UNLIKELY(is_half(sum.dtype))) {
    const Tensor rounded = Add::forward(total, x);
    return convert(sum.data, sum.dtype, node(rounded).data, sum.dtype, sum.size);
  }
  if (is_small_run(term) && term.size == sum.size) {
    const void* const elements[] = {sum.data, term.data};
    return Add::kernel(sum.dtype)(sum.data, sum.size, elements, 0);
  }
  const Tensor* const inputs[] = {&total, &x};
  map_into(total, Add::evaluator().mapping(sum.dtype), inputs);
}

void list_arithmetic_ops(OpList& ops) {
  ops.add<Add, Subtract, Multiply, MulNoNan, SquaredDifference, AddN, Negative, Abs, Sign>();
}

}  // namespace detail

Tensor add(const Operand& x, const Operand& y) { return detail::run_arithmetic<detail::Add>(x, y); }
Tensor subtract(const Operand& x, const Operand& y) {
  return detail::run_arithmetic<detail::Subtract>(x, y);
}
Tensor multiply(const Operand& x, const Operand& y) {
  return detail::run_arithmetic<detail::Multiply>(x, y);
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
