// The error function and the gamma function, with their kin.
#include "kernels/gamma.hpp"
#include "ops/elementwise/elementwise_op.hpp"

namespace xtape {
namespace detail {
namespace {

using kernels::special_kernels;

constexpr double root_pi = 1.772453850905516;

struct Erf : UnaryOp<Erf> {
  static constexpr auto name = "Erf", function = "erf";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 0.5F;

  static const auto& simd() { return special_kernels().erf; }
  static Tensor gradient(const Point& at) { return at.chain(2 / root_pi * exp(-square(at.x))); }
};

struct Erfc : UnaryOp<Erfc> {
  static constexpr auto name = "Erfc", function = "erfc";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 1;

  static const auto& simd() { return special_kernels().erfc; }
  static Tensor gradient(const Point& at) { return at.chain(-2 / root_pi * exp(-square(at.x))); }
};

struct Erfinv : UnaryOp<Erfinv> {
  static constexpr auto name = "Erfinv", function = "erfinv";
  static constexpr DTypeSet dtypes = floats;
  static constexpr auto saved = saves::outputs;
  static constexpr float nanoseconds_each = 1;

  static const auto& simd() { return special_kernels().erfinv; }
  static Tensor gradient(const Point& at) { return at.chain(root_pi / 2 * exp(square(at.out))); }
};

struct Ndtri : UnaryOp<Ndtri> {
  static constexpr auto name = "Ndtri", function = "ndtri";
  static constexpr DTypeSet dtypes = floats;
  static constexpr auto saved = saves::outputs;
  static constexpr float nanoseconds_each = 1;

  static const auto& simd() { return special_kernels().ndtri; }
  static Tensor gradient(const Point& at) {
    return at.chain(exp(0.5 * square(at.out)) / kernels::normal_peak);
  }
};

struct Lgamma : UnaryOp<Lgamma> {
  static constexpr auto name = "Lgamma", function = "lgamma";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 8;

  static const auto& simd() { return special_kernels().lgamma; }
  static Tensor gradient(const Point& at) { return at.chain(digamma(at.x)); }
};

struct Digamma : UnaryOp<Digamma> {
  static constexpr auto name = "Digamma", function = "digamma";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 15;

  template <class T>
  static T formula(T x) {
    return kernels::digamma(x);
  }
  static Tensor gradient(const Point& at) { return at.chain(polygamma(1, at.x)); }
};

struct Polygamma : BinaryOp<Polygamma> {
  static constexpr auto name = "Polygamma", function = "polygamma";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 8;

  static const auto& simd() { return special_kernels().polygamma; }
  static Tensor gradient(const Point& at) {
    return at.input == 0 ? zeros_as(at.grad) : at.chain(polygamma(at.x + 1, at.y));
  }
};

}  // namespace

void list_special_ops(OpList& ops) {
  ops.add<Erf, Erfc, Erfinv, Ndtri, Lgamma, Digamma, Polygamma>();
}

}  // namespace detail

Tensor erf(const Tensor& x) { return run(detail::Erf{}, x); }
Tensor erfc(const Tensor& x) { return run(detail::Erfc{}, x); }
Tensor erfinv(const Tensor& x) { return run(detail::Erfinv{}, x); }
Tensor ndtri(const Tensor& x) { return run(detail::Ndtri{}, x); }
Tensor lgamma(const Tensor& x) { return run(detail::Lgamma{}, x); }
Tensor digamma(const Tensor& x) { return run(detail::Digamma{}, x); }
Tensor polygamma(const Operand& n, const Operand& x) {
  return detail::run_binary<detail::Polygamma>(n, x);
}

}  // namespace xtape
