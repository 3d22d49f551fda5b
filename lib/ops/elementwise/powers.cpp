// Powers and roots.
#include <cmath>
#include <complex>

#include "ops/elementwise/elementwise_op.hpp"

namespace xtape {
namespace detail {
namespace {

using kernels::arithmetic_kernels;
using kernels::division_kernels;
using kernels::exponential_kernels;

struct Square : UnaryOp<Square> {
  static constexpr auto name = "Square", function = "square";
  static constexpr DTypeSet dtypes = numbers;

  static const auto& simd() { return arithmetic_kernels().square; }
  static const auto& narrow_simd() { return long_tail_kernels().square; }
  static const auto& complex_simd() { return complex_arithmetic().square; }
  static const FloatKernels& simd_gradient() { return arithmetic_kernels().square_gradient; }
  static Tensor gradient(const Point& at) { return at.chain(at.x + at.x); }
  static Tensor curvature(const Tensor& x) { return scalar_tensor(function, 2, x.dtype()); }
};

struct Sqrt : UnaryOp<Sqrt> {
  static constexpr auto name = "Sqrt", function = "sqrt";
  static constexpr auto saved = saves::outputs;
  static constexpr float nanoseconds_each = 0.2F;

  static const auto& simd() { return division_kernels().sqrt; }
  template <class T>
  static T formula(T x) {
    return std::sqrt(x);
  }
  static const FloatKernels& simd_gradient() { return division_kernels().sqrt_gradient; }
  static Tensor gradient(const Point& at) { return at.over(at.out + at.out); }
  static Tensor curvature(const Tensor& out) { return -0.5 / square(out); }
};

struct Rsqrt : UnaryOp<Rsqrt> {
  static constexpr auto name = "Rsqrt", function = "rsqrt";
  static constexpr auto saved = saves::outputs;
  static constexpr float nanoseconds_each = 0.3F;

  static const auto& simd() { return division_kernels().rsqrt; }
  template <class T>
  static T formula(T x) {
    return T{1} / std::sqrt(x);
  }
  static Tensor gradient(const Point& at) {
    return mul_no_nan(square(at.out), at.chain(at.out * -0.5));
  }
};

template <class T>
T by_squaring(T base, std::uint64_t exponent) {
  T result{1};
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
}

// std::pow goes through a logarithm, which makes i * i inexact and 0 to the 0 NaN.
template <class Real>
std::complex<Real> complex_power(std::complex<Real> x, std::complex<Real> y) {
  const Real size = std::abs(y.real());
  if (y.imag() == 0 && size <= 64 && size == std::floor(size)) {
    const std::complex<Real> power = by_squaring(x, static_cast<std::uint64_t>(size));
    return y.real() < 0 ? Real{1} / power : power;
  }
  return x == Real{0} && y.real() > 0 ? std::complex<Real>() : std::pow(x, y);
}

struct Pow : BinaryOp<Pow> {
  static constexpr auto name = "Pow", function = "pow";
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto saved = saves::inputs | saves::outputs;
  static constexpr float nanoseconds_each = 1;

  static const auto& simd() { return exponential_kernels().pow; }
  template <class T>
  static T formula(T x, T y) {
    if constexpr (std::is_integral_v<T>) {
      if constexpr (std::is_signed_v<T>) {
        if (y < 0)
          fail<ValueError>(function, "an integer's power must not be negative, got ", y,
                           "; cast to a float dtype");
      }
      return static_cast<T>(
          by_squaring(static_cast<std::uint64_t>(x), static_cast<std::uint64_t>(y)));
    } else {
      return complex_power(x, y);
    }
  }
  static Tensor gradient(const Point& at) {
    if (at.input == 0) return at.chain(mul_no_nan(pow(at.x, at.y - 1), at.y));
    // Where x has no logarithm, the slope in y counts as 0.
    const Tensor has_none = is_complex(at.x.dtype()) ? at.x == 0 : at.x <= 0;
    return at.chain(mul_no_nan(at.out, log(where(has_none, 1, at.x))));
  }
};

}  // namespace

void list_power_ops(OpList& ops) { ops.add<Square, Sqrt, Rsqrt, Pow>(); }

}  // namespace detail

Tensor square(const Tensor& x) { return run(detail::Square{}, x); }
Tensor sqrt(const Tensor& x) { return run(detail::Sqrt{}, x); }
Tensor rsqrt(const Tensor& x) { return run(detail::Rsqrt{}, x); }
Tensor pow(const Operand& x, const Operand& y) { return detail::run_binary<detail::Pow>(x, y); }

}  // namespace xtape
