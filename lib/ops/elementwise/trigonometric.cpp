// The circular functions and their inverses. The formulas serve complex numbers.
#include <complex>

#include "ops/elementwise/elementwise_op.hpp"

namespace xtape {
namespace detail {
namespace {

using kernels::trigonometric_kernels;

struct Sin : UnaryOp<Sin> {
  static constexpr auto name = "Sin", function = "sin";
  static constexpr float nanoseconds_each = 0.5F;

  static const auto& simd() { return trigonometric_kernels().sin; }
  template <class T>
  static T formula(T x) {
    return std::sin(x);
  }
  static Tensor gradient(const Point& at) { return at.chain(cos(at.x)); }
};

struct Cos : UnaryOp<Cos> {
  static constexpr auto name = "Cos", function = "cos";
  static constexpr float nanoseconds_each = 0.5F;

  static const auto& simd() { return trigonometric_kernels().cos; }
  template <class T>
  static T formula(T x) {
    return std::cos(x);
  }
  static Tensor gradient(const Point& at) { return at.chain(-sin(at.x)); }
};

struct Tan : UnaryOp<Tan> {
  static constexpr auto name = "Tan", function = "tan";
  static constexpr auto saved = saves::outputs;
  static constexpr float nanoseconds_each = 0.5F;

  static const auto& simd() { return trigonometric_kernels().tan; }
  template <class T>
  static T formula(T x) {
    return std::tan(x);
  }
  static Tensor gradient(const Point& at) { return at.chain(1 + square(at.out)); }
};

struct Asin : UnaryOp<Asin> {
  static constexpr auto name = "Asin", function = "asin";
  static constexpr float nanoseconds_each = 0.5F;

  static const auto& simd() { return trigonometric_kernels().asin; }
  template <class T>
  static T formula(T x) {
    return std::asin(x);
  }
  static Tensor gradient(const Point& at) { return at.over(sqrt((1 - at.x) * (1 + at.x))); }
};

struct Acos : UnaryOp<Acos> {
  static constexpr auto name = "Acos", function = "acos";
  static constexpr float nanoseconds_each = 0.5F;

  static const auto& simd() { return trigonometric_kernels().acos; }
  template <class T>
  static T formula(T x) {
    return std::acos(x);
  }
  static Tensor gradient(const Point& at) { return at.over(-sqrt((1 - at.x) * (1 + at.x))); }
};

struct Atan : UnaryOp<Atan> {
  static constexpr auto name = "Atan", function = "atan";
  static constexpr float nanoseconds_each = 0.5F;

  static const auto& simd() { return trigonometric_kernels().atan; }
  template <class T>
  static T formula(T x) {
    return std::atan(x);
  }
  static Tensor gradient(const Point& at) { return at.over(1 + square(at.x)); }
};

struct Atan2 : BinaryOp<Atan2> {
  static constexpr auto name = "Atan2", function = "atan2";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 0.6F;

  static const auto& simd() { return trigonometric_kernels().atan2; }
  static Tensor gradient(const Point& at) {
    // The scale keeps the squares in range. It cancels, so it needs no gradient of its own.
    const Tensor scale = stop_gradient(maximum(abs(at.x), abs(at.y)));
    const Tensor rise = at.x / scale, run = at.y / scale;
    return at.chain((at.input == 0 ? run : -rise) / (square(rise) + square(run)) / scale);
  }
};

}  // namespace

void list_trigonometric_ops(OpList& ops) { ops.add<Sin, Cos, Tan, Asin, Acos, Atan, Atan2>(); }

}  // namespace detail

Tensor sin(const Tensor& x) { return run(detail::Sin{}, x); }
Tensor cos(const Tensor& x) { return run(detail::Cos{}, x); }
Tensor tan(const Tensor& x) { return run(detail::Tan{}, x); }
Tensor asin(const Tensor& x) { return run(detail::Asin{}, x); }
Tensor acos(const Tensor& x) { return run(detail::Acos{}, x); }
Tensor atan(const Tensor& x) { return run(detail::Atan{}, x); }
Tensor atan2(const Operand& y, const Operand& x) { return detail::run_binary<detail::Atan2>(y, x); }

}  // namespace xtape
