// The kernels that wait on the divider: quotients, remainders and square roots.
#include "kernels/simd/floats.hpp"
#include "kernels/simd/map_loops.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using math::clear;
using math::keep;

template <class T>
Batch<T> divide(Batch<T> x, Batch<T> y) {
  return x / y;
}

template <class T>
Batch<T> div_no_nan(Batch<T> x, Batch<T> y) {
  return clear(y == 0, x / y);
}

template <class T>
Batch<T> xdivy(Batch<T> x, Batch<T> y) {
  return clear(x == 0, x / y);
}

template <class T>
Batch<T> reciprocal(Batch<T> x) {
  return 1 / x;
}

template <class T>
Batch<T> square_root(Batch<T> x) {
  return xsimd::sqrt(x);
}

template <class T>
Batch<T> rsqrt(Batch<T> x) {
  return 1 / xsimd::sqrt(x);
}

double floored_remainder(double x, double y) {
  const double rest = __builtin_fmod(x, y);
  if (rest == 0) return __builtin_copysign(0, y);
  return (rest < 0) == (y < 0) ? rest : rest + y;
}

double floored_quotient(double x, double y) {
  const double quotient = x / y;
  const double rest = __builtin_fmod(x, y);
  if (__builtin_isnan(rest)) return quotient;
  const double truncated = __builtin_copysign(__builtin_nearbyint((x - rest) / y), quotient);
  return rest == 0 || (rest < 0) == (y < 0) ? truncated : truncated - 1;
}

// The rounded quotient's floor is right or one too large, and the exact remainder tells which.
template <bool wants_quotient, class T>
Batch<T> floored(Batch<T> x, Batch<T> y) {
  const Batch<T> guess = math::floor(x / y);
  const math::Extended<T> product = math::exact_product(guess, y);
  const Batch<T> rest = (x - product.high) - product.low;
  const auto too_large = (rest ^ math::sign_bit(y)) < 0;
  const Batch<T> size = math::abs(y);
  const auto usual =
      (math::abs(guess) < math::all_whole<T>)&(size > math::by_type<T>(0x1p-70, 0x1p-900)) &
      (size < math::by_type<T>(0x1p100, 0x1p900));
  if constexpr (wants_quotient) {
    return math::or_else(usual, guess - keep(too_large, 1), x, y, floored_quotient);
  } else {
    const Batch<T> remainder = math::abs(rest + keep(too_large, y)) | math::sign_bit(y);
    return math::or_else(usual, remainder, x, y, floored_remainder);
  }
}

template <class T>
Batch<T> floordiv(Batch<T> x, Batch<T> y) {
  return floored<true>(x, y);
}

template <class T>
Batch<T> floormod(Batch<T> x, Batch<T> y) {
  return floored<false>(x, y);
}

template <class T>
Batch<T> sqrt_gradient(Batch<T> out, Batch<T> grad) {
  return xdivy(grad, out + out);
}

constexpr DivisionKernels make_table() {
  DivisionKernels table{};
  table.divide = XTAPE_FLOAT_KERNELS(divide);
  table.div_no_nan = XTAPE_FLOAT_KERNELS(div_no_nan);
  table.xdivy = XTAPE_FLOAT_KERNELS(xdivy);
  table.reciprocal = XTAPE_FLOAT_KERNELS(reciprocal);
  table.sqrt = XTAPE_FLOAT_KERNELS(square_root);
  table.rsqrt = XTAPE_FLOAT_KERNELS(rsqrt);
  table.floordiv = XTAPE_FLOAT_KERNELS(floordiv);
  table.floormod = XTAPE_FLOAT_KERNELS(floormod);
  table.sqrt_gradient = XTAPE_FLOAT_KERNELS(sqrt_gradient);
  return table;
}

}  // namespace

const DivisionKernels& division_kernels() {
  static constexpr DivisionKernels table = make_table();
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
