// The ops that give bool.
#include <cmath>
#include <complex>
#include <cstring>

#include "ops/elementwise/elementwise_op.hpp"

namespace xtape {
namespace detail {
namespace {

using kernels::logic_kernels;

template <class Base, DTypeSet taken>
struct Predicate : Base {
  static constexpr DTypeSet dtypes = taken;
  static constexpr auto calculus = Calculus::cut;
  static constexpr auto yields = Yields::truth;
};

template <class D>
using Comparison = Predicate<BinaryOp<D>, reals>;
template <class D>
using Classification = Predicate<UnaryOp<D>, numbers>;

struct Equal : Comparison<Equal> {
  static constexpr auto name = "Equal", function = "equal";
  static constexpr DTypeSet dtypes = any_dtype;

  static const auto& simd() { return logic_kernels().equal; }
  static const auto& narrow_simd() { return long_tail_kernels().equal; }
  template <class T>
  static bool formula(T x, T y) {
    return x == y;
  }
};

struct NotEqual : Comparison<NotEqual> {
  static constexpr auto name = "NotEqual", function = "not_equal";
  static constexpr DTypeSet dtypes = any_dtype;

  static const auto& simd() { return logic_kernels().not_equal; }
  static const auto& narrow_simd() { return long_tail_kernels().not_equal; }
  template <class T>
  static bool formula(T x, T y) {
    return x != y;
  }
};

struct Less : Comparison<Less> {
  static constexpr auto name = "Less", function = "less";

  static const auto& simd() { return logic_kernels().less; }
  static const auto& narrow_simd() { return long_tail_kernels().less; }
};

struct LessEqual : Comparison<LessEqual> {
  static constexpr auto name = "LessEqual", function = "less_equal";

  static const auto& simd() { return logic_kernels().less_equal; }
  static const auto& narrow_simd() { return long_tail_kernels().less_equal; }
};

struct Greater : Comparison<Greater> {
  static constexpr auto name = "Greater", function = "greater";

  static const auto& simd() { return logic_kernels().greater; }
  static const auto& narrow_simd() { return long_tail_kernels().greater; }
};

struct GreaterEqual : Comparison<GreaterEqual> {
  static constexpr auto name = "GreaterEqual", function = "greater_equal";

  static const auto& simd() { return logic_kernels().greater_equal; }
  static const auto& narrow_simd() { return long_tail_kernels().greater_equal; }
};

struct IsNan : Classification<IsNan> {
  static constexpr auto name = "IsNan", function = "is_nan";

  static const auto& simd() { return logic_kernels().is_nan; }
  template <class T>
  static bool formula(T x) {
    return std::isnan(std::real(x)) || std::isnan(std::imag(x));
  }
};

struct IsInf : Classification<IsInf> {
  static constexpr auto name = "IsInf", function = "is_inf";

  static const auto& simd() { return logic_kernels().is_inf; }
  template <class T>
  static bool formula(T x) {
    return std::isinf(std::real(x)) || std::isinf(std::imag(x));
  }
};

struct IsFinite : Classification<IsFinite> {
  static constexpr auto name = "IsFinite", function = "is_finite";

  static const auto& simd() { return logic_kernels().is_finite; }
  template <class T>
  static bool formula(T x) {
    return std::isfinite(std::real(x)) && std::isfinite(std::imag(x));
  }
};

struct LogicalAnd : Predicate<BinaryOp<LogicalAnd>, booleans> {
  static constexpr auto name = "LogicalAnd", function = "logical_and";
  static MapKernel kernel(DType /*dtype*/) { return logic_kernels().logical_and; }
};

struct LogicalOr : Predicate<BinaryOp<LogicalOr>, booleans> {
  static constexpr auto name = "LogicalOr", function = "logical_or";
  static MapKernel kernel(DType /*dtype*/) { return logic_kernels().logical_or; }
};

struct LogicalXor : Predicate<BinaryOp<LogicalXor>, booleans> {
  static constexpr auto name = "LogicalXor", function = "logical_xor";
  static MapKernel kernel(DType /*dtype*/) { return logic_kernels().logical_xor; }
};

struct LogicalNot : Predicate<UnaryOp<LogicalNot>, booleans> {
  static constexpr auto name = "LogicalNot", function = "logical_not";
  static MapKernel kernel(DType /*dtype*/) { return logic_kernels().logical_not; }
};

}  // namespace

void list_logic_ops(OpList& ops) {
  ops.add<Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, IsNan, IsInf, IsFinite,
          LogicalAnd, LogicalOr, LogicalXor, LogicalNot>();
}

}  // namespace detail

Tensor equal(const Operand& x, const Operand& y) { return detail::run_binary<detail::Equal>(x, y); }
Tensor not_equal(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::NotEqual>(x, y);
}
Tensor less(const Operand& x, const Operand& y) { return detail::run_binary<detail::Less>(x, y); }
Tensor less_equal(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::LessEqual>(x, y);
}
Tensor greater(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::Greater>(x, y);
}
Tensor greater_equal(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::GreaterEqual>(x, y);
}
Tensor is_nan(const Tensor& x) { return run(detail::IsNan{}, x); }
Tensor is_inf(const Tensor& x) { return run(detail::IsInf{}, x); }
Tensor is_finite(const Tensor& x) { return run(detail::IsFinite{}, x); }
Tensor logical_and(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::LogicalAnd>(x, y);
}
Tensor logical_or(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::LogicalOr>(x, y);
}
Tensor logical_xor(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::LogicalXor>(x, y);
}
Tensor logical_not(const Tensor& x) { return run(detail::LogicalNot{}, x); }

bool allclose(const Tensor& x, const Tensor& y, double rtol, double atol) {
  using namespace detail;
  constexpr auto function = "allclose";
  check_defined(function, x);
  check_defined(function, y);
  check_same_dtype(function, x, y);
  broadcast_shapes(function, x.shape(), y.shape());
  if (!(rtol >= 0 && atol >= 0))
    fail<ValueError>(function, "expected tolerances of at least 0, got ", rtol, " and ", atol);
  note_host_read(x);
  note_host_read(y);
  const Unobserved inside;
  Tensor close = x == y;
  if (rtol > 0 || atol > 0) {
    const DType wide = is_complex(x.dtype()) ? complex128 : float64;
    const Tensor target = converted(y, wide);
    const Tensor distance = abs(converted(x, wide) - target);
    close = close || (is_finite(distance) && distance <= atol + rtol * abs(target));
  }
  return std::memchr(data_of(close), 0, static_cast<std::size_t>(close.size())) == nullptr;
}

}  // namespace xtape
