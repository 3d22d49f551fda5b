// Exponentials, logarithms and hyperbolic functions. The formulas serve complex numbers.
#include <cmath>
#include <complex>

#include "ops/elementwise/elementwise_op.hpp"
#include "ops/elementwise/slopes.hpp"

namespace xtape {
namespace detail {
namespace {

using kernels::exponential_kernels;

struct Exp : UnaryOp<Exp> {
  static constexpr auto name = "Exp", function = "exp";
  static constexpr auto saved = saves::outputs;
  static constexpr float nanoseconds_each = 0.3F;

  static const auto& simd() { return exponential_kernels().exp; }
  static const auto& complex_simd() { return complex_arithmetic().exp; }
  static Tensor gradient(const Point& at) { return at.chain(at.out); }
};

struct Expm1 : UnaryOp<Expm1> {
  static constexpr auto name = "Expm1", function = "expm1";
  static constexpr float nanoseconds_each = 0.3F;

  static const auto& simd() { return exponential_kernels().expm1; }
  template <class T>
  static T formula(T x) {
    if (!(std::abs(x.real()) < 1)) return std::exp(x) - T{1};
    const auto half_sine = std::sin(x.imag() / 2);
    return {std::expm1(x.real()) * std::cos(x.imag()) - 2 * half_sine * half_sine,
            std::exp(x.real()) * std::sin(x.imag())};
  }
  static Tensor gradient(const Point& at) { return at.chain(exp(at.x)); }
};

struct Log : UnaryOp<Log> {
  static constexpr auto name = "Log", function = "log";
  static constexpr float nanoseconds_each = 0.3F;

  static const auto& simd() { return exponential_kernels().log; }
  template <class T>
  static T formula(T x) {
    return std::log(x);
  }
  static Tensor gradient(const Point& at) { return at.over(at.x); }
};

struct Log1p : UnaryOp<Log1p> {
  static constexpr auto name = "Log1p", function = "log1p";
  static constexpr float nanoseconds_each = 0.5F;

  static const auto& simd() { return exponential_kernels().log1p; }
  template <class T>
  static T formula(T x) {
    const auto a = x.real(), b = x.imag();
    if (!(4 * std::norm(x) < 1)) return std::log(T{1 + a, b});
    return {std::log1p(a * (2 + a) + b * b) / 2, std::atan2(b, 1 + a)};
  }
  static Tensor gradient(const Point& at) { return at.over(1 + at.x); }
};

struct Xlogy : BinaryOp<Xlogy> {
  static constexpr auto name = "Xlogy", function = "xlogy";
  static constexpr float nanoseconds_each = 0.4F;

  static const auto& simd() { return exponential_kernels().xlogy; }
  template <class T>
  static T formula(T x, T y) {
    return x == T{} ? T{} : x * std::log(y);
  }
  static Tensor gradient(const Point& at) {
    return at.chain(at.input == 0 ? log(at.y) : xdivy(at.x, at.y));
  }
};

struct Sigmoid : UnaryOp<Sigmoid> {
  static constexpr auto name = "Sigmoid", function = "sigmoid";
  static constexpr float nanoseconds_each = 0.4F;

  static const auto& simd() { return exponential_kernels().sigmoid; }
  template <class T>
  static T formula(T x) {
    const T small = std::exp(x.real() < 0 ? x : -x);
    return (x.real() < 0 ? small : T{1}) / (T{1} + small);
  }
  static const FloatKernels& simd_gradient() { return exponential_kernels().sigmoid_gradient; }
  static Tensor gradient(const Point& at) { return at.chain(sigmoid_slope(at.x)); }
  static Tensor curvature(const Tensor& x) { return tanh(-0.5 * x) * sigmoid_slope(x); }
};

// As a product of sigmoids, its own slope would cancel near 0.
struct SigmoidSlope : UnaryOp<SigmoidSlope> {
  static constexpr auto name = "SigmoidSlope", function = "gradient";
  static constexpr auto saved = saves::inputs | saves::outputs;
  static constexpr float nanoseconds_each = 0.4F;

  static const auto& simd() { return exponential_kernels().sigmoid_slope; }
  template <class T>
  static T formula(T x) {
    const T odds = std::exp(x.real() < 0 ? x : -x);
    return odds / (T{1} + odds) / (T{1} + odds);
  }
  static Tensor gradient(const Point& at) { return at.chain(tanh(-0.5 * at.x) * at.out); }
};

struct Sinh : UnaryOp<Sinh> {
  static constexpr auto name = "Sinh", function = "sinh";
  static constexpr float nanoseconds_each = 0.5F;

  static const auto& simd() { return exponential_kernels().sinh; }
  template <class T>
  static T formula(T x) {
    return std::sinh(x);
  }
  static Tensor gradient(const Point& at) { return at.chain(cosh(at.x)); }
};

struct Cosh : UnaryOp<Cosh> {
  static constexpr auto name = "Cosh", function = "cosh";
  static constexpr float nanoseconds_each = 0.5F;

  static const auto& simd() { return exponential_kernels().cosh; }
  template <class T>
  static T formula(T x) {
    return std::cosh(x);
  }
  static Tensor gradient(const Point& at) { return at.chain(sinh(at.x)); }
};

// Its slope comes from its result, and so has an absolute error. Keeping the input as well, for the
// tails, would slow a chain of small steps by a quarter.
struct Tanh : UnaryOp<Tanh> {
  static constexpr auto name = "Tanh", function = "tanh";
  static constexpr auto saved = saves::outputs;
  static constexpr float nanoseconds_each = 0.4F;

  static const auto& simd() { return exponential_kernels().tanh; }
  template <class T>
  static T formula(T x) {
    return std::tanh(x);
  }
  static const FloatKernels& simd_gradient() { return exponential_kernels().tanh_gradient; }
  static Tensor gradient(const Point& at) { return at.chain(1 - square(at.out)); }
  static Tensor curvature(const Tensor& out) { return out * -2; }
};

struct Asinh : UnaryOp<Asinh> {
  static constexpr auto name = "Asinh", function = "asinh";
  static constexpr auto saved = saves::outputs;
  static constexpr float nanoseconds_each = 1;

  static const auto& simd() { return exponential_kernels().asinh; }
  template <class T>
  static T formula(T x) {
    return std::asinh(x);
  }
  static Tensor gradient(const Point& at) { return at.over(cosh(at.out)); }
};

struct Acosh : UnaryOp<Acosh> {
  static constexpr auto name = "Acosh", function = "acosh";
  static constexpr float nanoseconds_each = 1;

  static const auto& simd() { return exponential_kernels().acosh; }
  template <class T>
  static T formula(T x) {
    return std::acosh(x);
  }
  static Tensor gradient(const Point& at) { return at.over(sqrt(at.x - 1) * sqrt(at.x + 1)); }
};

struct Atanh : UnaryOp<Atanh> {
  static constexpr auto name = "Atanh", function = "atanh";
  static constexpr float nanoseconds_each = 1;

  static const auto& simd() { return exponential_kernels().atanh; }
  template <class T>
  static T formula(T x) {
    return std::atanh(x);
  }
  static Tensor gradient(const Point& at) { return at.over((1 - at.x) * (1 + at.x)); }
};

}  // namespace

Tensor sigmoid_slope(const Tensor& x) { return run(SigmoidSlope{}, x); }

void list_exponential_ops(OpList& ops) {
  ops.add<Exp, Expm1, Log, Log1p, Xlogy, Sigmoid, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh>();
}

}  // namespace detail

Tensor exp(const Tensor& x) { return run(detail::Exp{}, x); }
Tensor expm1(const Tensor& x) { return run(detail::Expm1{}, x); }
Tensor log(const Tensor& x) { return run(detail::Log{}, x); }
Tensor log1p(const Tensor& x) { return run(detail::Log1p{}, x); }
Tensor xlogy(const Operand& x, const Operand& y) { return detail::run_binary<detail::Xlogy>(x, y); }
Tensor sigmoid(const Tensor& x) { return run(detail::Sigmoid{}, x); }
Tensor sinh(const Tensor& x) { return run(detail::Sinh{}, x); }
Tensor cosh(const Tensor& x) { return run(detail::Cosh{}, x); }
Tensor tanh(const Tensor& x) { return run(detail::Tanh{}, x); }
Tensor asinh(const Tensor& x) { return run(detail::Asinh{}, x); }
Tensor acosh(const Tensor& x) { return run(detail::Acosh{}, x); }
Tensor atanh(const Tensor& x) { return run(detail::Atanh{}, x); }

}  // namespace xtape
