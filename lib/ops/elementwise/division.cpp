// Quotients, remainders and rounding.
#include "ops/elementwise/elementwise_op.hpp"

namespace xtape {
namespace detail {
namespace {

using kernels::arithmetic_kernels;
using kernels::division_kernels;

// The slope of x / y in y is taken as -out / y, since y * y may overflow or underflow.
Tensor quotient_gradient(const Point& at) {
  return at.input == 0 ? at.over(at.y) : -at.chain(at.out / at.y);
}

constexpr std::uint32_t divisor_and_quotient = saves::input(1) | saves::outputs;

template <class T>
struct Floored {
  T quotient, remainder;
};

template <class T>
Floored<T> floored(const char* function, T x, T y) {
  if (y == 0)
    fail<ValueError>(function, "expected a non-zero integer divisor, got ", x, " divided by 0");
  if constexpr (std::is_signed_v<T>) {
    // The least integer divided by -1 would trap.
    if (y == -1) return {static_cast<T>(0 - static_cast<std::uint64_t>(x)), 0};
    if (x % y != 0 && (x < 0) != (y < 0))
      return {static_cast<T>(x / y - 1), static_cast<T>(x % y + y)};
  }
  return {static_cast<T>(x / y), static_cast<T>(x % y)};
}

struct Divide : BinaryOp<Divide> {
  static constexpr auto name = "RealDiv", function = "divide";
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto saved = divisor_and_quotient;

  static const auto& simd() { return division_kernels().divide; }
  static const auto& complex_simd() { return complex_arithmetic().divide; }
  static Tensor gradient(const Point& at) { return quotient_gradient(at); }
  // Integers are converted first.
  static MapKernel plain_kernel(DType /*dtype*/) { return nullptr; }
  static Tensor forward(const Tensor& x, const Tensor& y) {
    if (!is_integer(x.dtype())) return evaluator()(x, y);
    check_same_dtype(function, x, y);
    const DType dtype = dtype_size(x.dtype()) < 4 ? float32 : float64;
    return evaluator()(converted(x, dtype), converted(y, dtype));
  }
};

struct Div : BinaryOp<Div> {
  static constexpr auto name = "Div", function = "div";
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto saved = divisor_and_quotient;

  static const auto& simd() { return division_kernels().divide; }
  static const auto& complex_simd() { return complex_arithmetic().divide; }
  template <class T>
  static T formula(T x, T y) {
    return floored(function, x, y).quotient;
  }
  static Tensor gradient(const Point& at) { return quotient_gradient(at); }
};

struct DivNoNan : BinaryOp<DivNoNan> {
  static constexpr auto name = "DivNoNan", function = "div_no_nan";
  static constexpr auto saved = divisor_and_quotient;

  static const auto& simd() { return division_kernels().div_no_nan; }
  static const auto& complex_simd() { return complex_arithmetic().div_no_nan; }
  static Tensor gradient(const Point& at) {
    if (at.input == 0) return xdivy(where(at.y == 0, 0, at.grad), at.y);
    return -at.chain(div_no_nan(at.out, at.y));
  }
};

// To a gradient that divides what MulNoNan is to one that multiplies.
struct Xdivy : BinaryOp<Xdivy> {
  static constexpr auto name = "Xdivy", function = "xdivy";
  static constexpr auto saved = divisor_and_quotient;

  static const auto& simd() { return division_kernels().xdivy; }
  static const auto& complex_simd() { return complex_arithmetic().xdivy; }
  static Tensor gradient(const Point& at) {
    return at.input == 0 ? at.over(at.y) : -absorbing_multiply(xdivy(at.out, at.y), at.grad);
  }
};

struct Reciprocal : UnaryOp<Reciprocal> {
  static constexpr auto name = "Reciprocal", function = "reciprocal", alias = "Inv";
  static constexpr auto saved = saves::outputs;

  static const auto& simd() { return division_kernels().reciprocal; }
  static const auto& complex_simd() { return complex_arithmetic().reciprocal; }
  static const FloatKernels& simd_gradient() { return arithmetic_kernels().reciprocal_gradient; }
  static Tensor gradient(const Point& at) { return -mul_no_nan(at.out, at.chain(at.out)); }
  static Tensor curvature(const Tensor& out) { return out * -2; }
};

struct FloorDiv : BinaryOp<FloorDiv> {
  static constexpr auto name = "FloorDiv", function = "floordiv";
  static constexpr DTypeSet dtypes = reals;
  static constexpr auto calculus = Calculus::cut;
  static constexpr float nanoseconds_each = 0.4F;

  static const auto& simd() { return division_kernels().floordiv; }
  template <class T>
  static T formula(T x, T y) {
    return floored(function, x, y).quotient;
  }
};

struct FloorMod : BinaryOp<FloorMod> {
  static constexpr auto name = "FloorMod", function = "floormod";
  static constexpr DTypeSet dtypes = reals;
  static constexpr float nanoseconds_each = 0.4F;

  static const auto& simd() { return division_kernels().floormod; }
  template <class T>
  static T formula(T x, T y) {
    return floored(function, x, y).remainder;
  }
  static Tensor gradient(const Point& at) {
    return at.input == 0 ? at.grad : -at.chain(floordiv(at.x, at.y));
  }
};

template <class D>
struct Rounding : UnaryOp<D> {
  static constexpr DTypeSet dtypes = reals;
  static constexpr auto calculus = Calculus::cut;

  template <class T>
  static T formula(T integer) {
    return integer;
  }
};

struct Floor : Rounding<Floor> {
  static constexpr auto name = "Floor", function = "floor";

  static const auto& simd() { return arithmetic_kernels().floor; }
};

struct Ceil : Rounding<Ceil> {
  static constexpr auto name = "Ceil", function = "ceil";

  static const auto& simd() { return arithmetic_kernels().ceil; }
};

struct Round : Rounding<Round> {
  static constexpr auto name = "Round", function = "round", alias = "Rint";

  static const auto& simd() { return arithmetic_kernels().round; }
};

}  // namespace

Tensor xdivy(const Tensor& x, const Tensor& y) { return run(Xdivy{}, x, y); }

void list_division_ops(OpList& ops) {
  ops.add<Divide, Div, DivNoNan, Reciprocal, FloorDiv, FloorMod, Floor, Ceil, Round>();
}

}  // namespace detail

Tensor divide(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::Divide>(x, y);
}
Tensor truediv(const Operand& x, const Operand& y) { return divide(x, y); }
Tensor& operator/=(Tensor& x, const Operand& y) { return x = divide(x, y); }
Tensor div(const Operand& x, const Operand& y) { return detail::run_binary<detail::Div>(x, y); }
Tensor div_no_nan(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::DivNoNan>(x, y);
}
Tensor floordiv(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::FloorDiv>(x, y);
}
Tensor floormod(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::FloorMod>(x, y);
}
Tensor reciprocal(const Tensor& x) { return run(detail::Reciprocal{}, x); }
Tensor floor(const Tensor& x) { return run(detail::Floor{}, x); }
Tensor ceil(const Tensor& x) { return run(detail::Ceil{}, x); }
Tensor round(const Tensor& x) { return run(detail::Round{}, x); }

}  // namespace xtape
