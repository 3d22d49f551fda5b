/// \file
/// Ops that compute each element from the same element of their inputs.
///
/// Shapes broadcast as in NumPy. Different dtypes are a TypeError, but a real operand may stand
/// beside a complex one of its precision. A number takes the dtype of the tensor beside it.
/// Integers wrap. A zero incoming gradient stays zero, even where the slope is infinite or NaN.
#pragma once

#include <type_traits>
#include <utility>

#include "xtape/tensor.hpp"
#include "xtape/variable.hpp"

namespace xtape {
namespace detail {

template <class T>
inline constexpr bool holds_tensor =
    std::is_same_v<T, Tensor> || std::is_same_v<T, Variable> || std::is_same_v<T, Operand>;

/// Admits two operands that are not both numbers. A Tensor converts to bool, so only an exact match
/// outranks the built-in `&&` and `||`.
template <class X, class Y>
using IfLogicalOperands =
    std::enable_if_t<(holds_tensor<X> && std::is_convertible_v<Y, Operand>) ||
                         (holds_tensor<Y> && std::is_convertible_v<X, Operand>),
                     int>;

/// Admits a forwarding reference that was given a temporary Tensor.
template <class T>
using IfTemporary = std::enable_if_t<std::is_same_v<T, Tensor>, int>;

}  // namespace detail

// ---- The same values

/// The same elements under a new identity. Nothing is copied.
XTAPE_API Tensor identity(const Tensor& x);
/// The same elements, which tapes treat as a constant.
XTAPE_API Tensor stop_gradient(const Tensor& x);
/// The same elements in row-major order with no gaps, copied only if they are not so already.
XTAPE_API Tensor contiguous(const Tensor& x);
/// Converts to another dtype. Floats truncate and saturate as integers, and NaN becomes 0. A
/// complex number gives its real part.
XTAPE_API Tensor cast(const Tensor& x, DType dtype);

// ---- Arithmetic

/// x + y.
XTAPE_API Tensor add(const Operand& x, const Operand& y);
/// x - y.
XTAPE_API Tensor subtract(const Operand& x, const Operand& y);
/// x * y.
XTAPE_API Tensor multiply(const Operand& x, const Operand& y);
/// x / y. int32 and int64 give float64, and narrower integers float32.
XTAPE_API Tensor divide(const Operand& x, const Operand& y);
/// Another name for `divide`.
XTAPE_API Tensor truediv(const Operand& x, const Operand& y);
/// `floordiv` for integers, and `divide` for anything else.
XTAPE_API Tensor div(const Operand& x, const Operand& y);
/// x / y, rounded down. An integer divided by 0 is a ValueError.
XTAPE_API Tensor floordiv(const Operand& x, const Operand& y);
/// The remainder of `floordiv`, which has the sign of y.
XTAPE_API Tensor floormod(const Operand& x, const Operand& y);
/// x / y, but 0 where y is 0.
XTAPE_API Tensor div_no_nan(const Operand& x, const Operand& y);
/// x * y, but 0 where y is 0, even if x is infinite or NaN.
XTAPE_API Tensor mul_no_nan(const Operand& x, const Operand& y);
/// The square of |x - y|.
XTAPE_API Tensor squared_difference(const Operand& x, const Operand& y);
/// x to the power y. An integer to a negative power is a ValueError.
XTAPE_API Tensor pow(const Operand& x, const Operand& y);
/// x * log(y), but 0 where x is 0.
XTAPE_API Tensor xlogy(const Operand& x, const Operand& y);
/// The sum of one or more tensors of one shape.
XTAPE_API Tensor add_n(const Tensors& terms);
/// -x.
XTAPE_API Tensor negative(const Tensor& x);
/// |x|, which is real for a complex x. The gradient at 0 is 0.
XTAPE_API Tensor abs(const Tensor& x);
/// x / |x|, or 0 where x is 0.
XTAPE_API Tensor sign(const Tensor& x);
/// 1 / x.
XTAPE_API Tensor reciprocal(const Tensor& x);
/// x * x.
XTAPE_API Tensor square(const Tensor& x);
/// The square root.
XTAPE_API Tensor sqrt(const Tensor& x);
/// 1 / sqrt(x).
XTAPE_API Tensor rsqrt(const Tensor& x);

// ---- Rounding, which cuts the gradient's path

/// The greatest whole number that is not above x.
XTAPE_API Tensor floor(const Tensor& x);
/// The least whole number that is not below x.
XTAPE_API Tensor ceil(const Tensor& x);
/// The nearest whole number. A half goes to the even one.
XTAPE_API Tensor round(const Tensor& x);

// ---- Exponentials and logarithms

/// e to the power x.
XTAPE_API Tensor exp(const Tensor& x);
/// exp(x) - 1, accurate near 0.
XTAPE_API Tensor expm1(const Tensor& x);
/// The natural logarithm.
XTAPE_API Tensor log(const Tensor& x);
/// log(1 + x), accurate near 0.
XTAPE_API Tensor log1p(const Tensor& x);
/// 1 / (1 + exp(-x)).
XTAPE_API Tensor sigmoid(const Tensor& x);

// ---- Trigonometric and hyperbolic functions, in radians

/// The sine.
XTAPE_API Tensor sin(const Tensor& x);
/// The cosine.
XTAPE_API Tensor cos(const Tensor& x);
/// The tangent.
XTAPE_API Tensor tan(const Tensor& x);
/// The inverse sine.
XTAPE_API Tensor asin(const Tensor& x);
/// The inverse cosine.
XTAPE_API Tensor acos(const Tensor& x);
/// The inverse tangent.
XTAPE_API Tensor atan(const Tensor& x);
/// The angle of the point (x, y), in [-pi, pi].
XTAPE_API Tensor atan2(const Operand& y, const Operand& x);
/// The hyperbolic sine.
XTAPE_API Tensor sinh(const Tensor& x);
/// The hyperbolic cosine.
XTAPE_API Tensor cosh(const Tensor& x);
/// The hyperbolic tangent.
XTAPE_API Tensor tanh(const Tensor& x);
/// The inverse hyperbolic sine.
XTAPE_API Tensor asinh(const Tensor& x);
/// The inverse hyperbolic cosine.
XTAPE_API Tensor acosh(const Tensor& x);
/// The inverse hyperbolic tangent.
XTAPE_API Tensor atanh(const Tensor& x);

// ---- Special functions

/// The error function.
XTAPE_API Tensor erf(const Tensor& x);
/// 1 - erf(x), accurate for large x.
XTAPE_API Tensor erfc(const Tensor& x);
/// The inverse of `erf`.
XTAPE_API Tensor erfinv(const Tensor& x);
/// The quantile of the standard normal distribution at probability x.
XTAPE_API Tensor ndtri(const Tensor& x);
/// The logarithm of the gamma function's absolute value.
XTAPE_API Tensor lgamma(const Tensor& x);
/// The derivative of `lgamma`.
XTAPE_API Tensor digamma(const Tensor& x);
/// Derivative number n of `digamma`. n is a whole number of the dtype of x; any other gives NaN.
XTAPE_API Tensor polygamma(const Operand& n, const Operand& x);

// ---- Complex numbers

/// The complex number with these float32 or float64 parts.
XTAPE_API Tensor complex(const Operand& real, const Operand& imag);
/// The real part; a real x itself.
XTAPE_API Tensor real(const Tensor& x);
/// The imaginary part; zeros for a real x.
XTAPE_API Tensor imag(const Tensor& x);
/// The complex conjugate; a real x itself.
XTAPE_API Tensor conj(const Tensor& x);

// ---- Comparisons and logic, which give bool

/// x == y.
XTAPE_API Tensor equal(const Operand& x, const Operand& y);
/// x != y.
XTAPE_API Tensor not_equal(const Operand& x, const Operand& y);
/// x < y.
XTAPE_API Tensor less(const Operand& x, const Operand& y);
/// x <= y.
XTAPE_API Tensor less_equal(const Operand& x, const Operand& y);
/// x > y.
XTAPE_API Tensor greater(const Operand& x, const Operand& y);
/// x >= y.
XTAPE_API Tensor greater_equal(const Operand& x, const Operand& y);
/// Whether both are true.
XTAPE_API Tensor logical_and(const Operand& x, const Operand& y);
/// Whether either is true.
XTAPE_API Tensor logical_or(const Operand& x, const Operand& y);
/// Whether exactly one is true.
XTAPE_API Tensor logical_xor(const Operand& x, const Operand& y);
/// Whether x is false.
XTAPE_API Tensor logical_not(const Tensor& x);
/// Whether x, or either of its parts, is NaN.
XTAPE_API Tensor is_nan(const Tensor& x);
/// Whether x, or either of its parts, is infinite.
XTAPE_API Tensor is_inf(const Tensor& x);
/// Whether x is neither infinite nor NaN.
XTAPE_API Tensor is_finite(const Tensor& x);
/// Whether x == y or |x - y| <= atol + rtol * |y| at every element. NaN is close to nothing.
XTAPE_API bool allclose(const Tensor& x, const Tensor& y, double rtol = 1e-5, double atol = 1e-8);

// ---- Choosing

/// x where the bool `condition` is true, and y elsewhere.
XTAPE_API Tensor where(const Tensor& condition, const Operand& x, const Operand& y);
/// The greater, or NaN if either is. A tie sends the gradient to x.
XTAPE_API Tensor maximum(const Operand& x, const Operand& y);
/// The lesser, or NaN if either is. A tie sends the gradient to x.
XTAPE_API Tensor minimum(const Operand& x, const Operand& y);
/// x limited to [low, high]. NaN stays NaN, and at either bound the gradient goes to x.
XTAPE_API Tensor clip_by_value(const Tensor& x, const Operand& low, const Operand& high);

// ---- Operators. `&&` and `||` evaluate both sides, and `+=` and its kin rebind the name

/// `add(x, y)`.
inline Tensor operator+(const Operand& x, const Operand& y) { return add(x, y); }
/// `subtract(x, y)`.
inline Tensor operator-(const Operand& x, const Operand& y) { return subtract(x, y); }
/// `multiply(x, y)`.
inline Tensor operator*(const Operand& x, const Operand& y) { return multiply(x, y); }
/// `divide(x, y)`.
inline Tensor operator/(const Operand& x, const Operand& y) { return divide(x, y); }
/// `floormod(x, y)`.
inline Tensor operator%(const Operand& x, const Operand& y) { return floormod(x, y); }
/// `equal(x, y)`.
inline Tensor operator==(const Operand& x, const Operand& y) { return equal(x, y); }
/// `not_equal(x, y)`.
inline Tensor operator!=(const Operand& x, const Operand& y) { return not_equal(x, y); }
/// `less(x, y)`.
inline Tensor operator<(const Operand& x, const Operand& y) { return less(x, y); }
/// `less_equal(x, y)`.
inline Tensor operator<=(const Operand& x, const Operand& y) { return less_equal(x, y); }
/// `greater(x, y)`.
inline Tensor operator>(const Operand& x, const Operand& y) { return greater(x, y); }
/// `greater_equal(x, y)`.
inline Tensor operator>=(const Operand& x, const Operand& y) { return greater_equal(x, y); }
/// `logical_and(x, y)`.
template <class X, class Y, detail::IfLogicalOperands<X, Y> = 0>
Tensor operator&&(const X& x, const Y& y) {
  return logical_and(x, y);
}
/// `logical_or(x, y)`.
template <class X, class Y, detail::IfLogicalOperands<X, Y> = 0>
Tensor operator||(const X& x, const Y& y) {
  return logical_or(x, y);
}
/// `negative(x)`.
inline Tensor operator-(const Tensor& x) { return negative(x); }
/// `logical_not(x)`.
inline Tensor operator!(const Tensor& x) { return logical_not(x); }
/// `logical_not(x)`.
inline Tensor operator!(const Variable& x) { return logical_not(x); }
/// `x = x + y`.
XTAPE_API Tensor& operator+=(Tensor& x, const Operand& y);
/// `x = x - y`.
XTAPE_API Tensor& operator-=(Tensor& x, const Operand& y);
/// `x = x * y`.
XTAPE_API Tensor& operator*=(Tensor& x, const Operand& y);
/// `x = x / y`.
XTAPE_API Tensor& operator/=(Tensor& x, const Operand& y);

/// `add(x, y)`, in the memory of the temporary `x` if nothing else can see it.
template <class T, detail::IfTemporary<T> = 0>
Tensor operator+(T&& x, const Operand& y) {
  return std::move(x += y);
}
/// `subtract(x, y)`, likewise.
template <class T, detail::IfTemporary<T> = 0>
Tensor operator-(T&& x, const Operand& y) {
  return std::move(x -= y);
}
/// `multiply(x, y)`, likewise.
template <class T, detail::IfTemporary<T> = 0>
Tensor operator*(T&& x, const Operand& y) {
  return std::move(x *= y);
}

}  // namespace xtape
