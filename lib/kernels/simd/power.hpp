// pow on batches. It works in more bits than its result has, so an exact power comes out exact.
#pragma once

#include <utility>

#include "kernels/simd/math.hpp"

namespace xtape::kernels::XTAPE_ISA::math {

/// Twice each exponent that `simple_power` takes.
using SimpleHalves = std::integer_sequence<int, -4, -2, -1, 1, 2, 4, 6>;

/// x to the power halves / 2.
template <int halves, class T>
XTAPE_INLINE Batch<T> simple_power(Batch<T> x) {
  if constexpr (halves < 0) {
    return 1 / simple_power<-halves>(x);
  } else if constexpr (halves == 1) {
    return pick(x == -infinity<T>, infinity<T>, xsimd::sqrt(x + 0));  // adding 0 turns -0 to +0
  } else if constexpr (halves == 2) {
    return x;
  } else {
    return simple_power<halves - 2>(x) * x;
  }
}

/// `result`, but `simple_power` where that applies, so that a scalar exponent changes no bit.
template <class T, int... halves>
__attribute__((noinline, flatten)) Batch<T> with_simple_powers(
    Batch<T> result, Batch<T> x, Batch<T> y, std::integer_sequence<int, halves...> /*unused*/) {
  ((result = pick(y == T{halves} / 2, simple_power<halves>(x), result)), ...);
  return result;
}

/// log(x) to about 64 bits, for a positive normal x.
XTAPE_INLINE Extended<double> extended_log(Batch<double> x) {
  using Wide = Extended<double>;
  const Binade<double> binade(x);
  const Batch<double> f = binade.f;
  const Wide divisor = exact_sum(Batch<double>(2), f);
  const Batch<double> inverse = 1 / divisor.high;
  const Batch<double> s = f * inverse;
  const Wide back = exact_product(s, divisor.high);
  const Batch<double> s_low = (((f - back.high) - back.low) - s * divisor.low) * inverse;

  // atanh(s + s_low) = s + s^3 / 3 + the rest, which is small enough for plain arithmetic.
  constexpr double third = 1.0 / 3, third_low = third * 0x1p-54;
  const Wide square = exact_product(s, s);
  const Wide cube = exact_product(square.high, s);
  const Wide cubic = exact_product(cube.high, third);
  const Batch<double> z = square.high;
  Batch<double> rest = mul_add(mul_add(square.low, s, cube.low), third, cubic.low);
  rest += mul_add(s_low, mul_add(z, z, z), s_low);
  rest =
      mul_add(cube.high, mul_add(z, polynomial(z, coefficients::atanh_precise), third_low), rest);

  const Wide half = exact_sum(s, cubic.high);
  const Wide sum = exact_sum(binade.exponent * ln2_high<double>, half.high + half.high);
  return exact_sum(sum.high,
                   mul_add(rest + half.low, 2, mul_add(binade.exponent, ln2_low<double>, sum.low)));
}

/// x^y for a positive normal x, or NaN if it is near overflow or underflow.
XTAPE_INLINE Batch<double> positive_power(Batch<double> x, Batch<double> y) {
  const Extended<double> logarithm = extended_log(x);
  const Extended<double> product = exact_product(y, logarithm.high);
  const Octave<double> octave(product.high);
  const Batch<double> tail =
      mul_add(octave.n, -ln2_low<double>, mul_add(y, logarithm.low, product.low));
  const Extended<double> r = exact_sum(octave.r_high, tail);
  const Extended<double> head = exact_sum(Batch<double>(1), r.high);
  const Batch<double> rest = mul_add(polynomial(r.high, coefficients::exp), r.high * r.high,
                                     mul_add(r.low, head.high, head.low));
  return pick(math::abs(product.high) < 708, (head.high + rest) * octave.scale(),
              not_a_number<double>);
}

XTAPE_INLINE Batch<float> positive_power(Batch<float> x, Batch<float> y) {
  return in_double(x, y, [](Batch<double> base, Batch<double> exponent) {
    const Batch<double> product = exponent * Binade<double>(base).log(0);
    const Octave<double> octave(at_least(at_most(product, 200), -200));
    return octave.exp_r() * octave.scale();
  });
}

template <class T>
XTAPE_INLINE Batch<T> pow(Batch<T> x, Batch<T> y) {
  const Batch<T> size = math::abs(x);
  const Batch<T> power = positive_power(size, y);
  const Batch<T> half = y * T{0.5};
  const Batch<T> odd_sign = clear(math::round(half) == half, sign_bit(x));
  const Batch<T> if_fraction = pick(x < 0, not_a_number<T>, power);
  Batch<T> result = pick(math::round(y) == y, power | odd_sign, if_fraction);
  const Mask<T> usual = (size >= least_normal<T>)&(size < infinity<T>)&(power >= 0);
  result = or_else(usual, result, x, y,
                   [](double base, double exponent) { return __builtin_pow(base, exponent); });
  if (xsimd::any((math::round(y + y) == y + y) & (math::abs(y) <= 3))) {
    return with_simple_powers(result, x, y, SimpleHalves());
  }
  return result;
}

}  // namespace xtape::kernels::XTAPE_ISA::math
