// Exponentials, logarithms and their kin on float and double batches: `math::exp(x)`.
//
// Each is within 4 ulp with or without FMA, has C's special cases, may flush a subnormal result to
// 0, and gives a lane the same bits whatever its neighbours hold. AVX-512 has shorter ways through
// some steps, but gives the bits of AVX2, since short inputs are sent to the AVX2 kernels.
#pragma once

#include "kernels/simd/floats.hpp"

namespace xtape::kernels::XTAPE_ISA::math {

inline constexpr double root_half = 0.7071067811865476;

template <class T>
inline constexpr T ln2 = static_cast<T>(0.6931471805599453);

/// log(2) in two parts. The first is short enough to be multiplied by any exponent exactly.
template <class T>
inline constexpr T ln2_high = by_type<T>(0x1.62e4p-1, 0x1.62e42fefa38p-1);
template <class T>
inline constexpr T ln2_low = by_type<T>(0x1.7f7d1cp-20, 0x1.ef35793c7673p-45);

/// The range in which exp is finite and normal.
template <class T>
inline constexpr T least_exp_argument = by_type<T>(-0x1.5d589ep6, -0x1.6232bdd7abcd2p9);
template <class T>
inline constexpr T greatest_exp_argument = by_type<T>(0x1.62e42ep6, 0x1.62e42fefa39efp9);

/// x as n log(2) + r, for a whole n and |r| <= log(2) / 2.
template <class T>
struct Octave {
  XTAPE_INLINE explicit Octave(Batch<T> x, int offset = exponent_bias<T>) {
    const Batch<T> shift = rounder<T> + static_cast<T>(offset);
    const Batch<T> shifted = mul_add(x, static_cast<T>(1.4426950408889634), shift);
    n = shifted - shift;
    r_high = mul_add(n, -ln2_high<T>, x);
    r = mul_add(n, -ln2_low<T>, r_high);
    exponent = bits_of(shifted) << fraction_bits<T>;
  }

  /// 2^n, with the default offset.
  XTAPE_INLINE Batch<T> scale() const { return bit_cast<T>(exponent); }
  XTAPE_INLINE Batch<T> expm1_r() const {
    return mul_add(polynomial(r, coefficients::exp), r * r, r);
  }
  XTAPE_INLINE Batch<T> exp_r() const {
    return mul_add(mul_add(polynomial(r, coefficients::exp), r, 1), r, 1);
  }

  Batch<T> n, r;
  Batch<T> r_high;          // exactly r + n * ln2_low
  Batch<Word<T>> exponent;  // n + offset, in the exponent's bits
};

/// exp(x) for x <= 88 or NaN, as in softmax. It is a little quicker than `exp`.
template <class T>
XTAPE_INLINE Batch<T> exp_nonpositive(Batch<T> x) {
  const Octave<T> octave(x);
#ifdef __AVX512F__
  const Mask<T> is_normal = not_less(x, least_exp_argument<T>);
  return XTAPE_PS_OR_PD(_mm512_maskz_scalef, is_normal.data, octave.exp_r(), octave.n);
#else
  return clear(x < least_exp_argument<T>, octave.exp_r() * octave.scale());
#endif
}

template <class T>
XTAPE_INLINE Batch<T> exp(Batch<T> x) {
#ifdef __AVX512F__
  return exp_nonpositive(at_most(x, by_type<T>(89, 710)));  // its scaling overflows as it should
#else
  // Adding to the exponent reaches the top octave, where 2^n itself would overflow.
  const Octave<T> octave(x, 0);
  const Batch<T> y = bit_cast<T>(bits_of(octave.exp_r()) + octave.exponent);
  return pick(x <= greatest_exp_argument<T>, keep(x >= least_exp_argument<T>, y), x + infinity<T>);
#endif
}

/// exp(x) - 1 for |x| <= 87 or NaN. A zero comes out positive.
template <class T>
XTAPE_INLINE Batch<T> expm1_moderate(Batch<T> x) {
  const Octave<T> octave(x);
  return mul_add(octave.expm1_r(), octave.scale(), octave.scale() - 1);
}

/// 1 - exp(x) for x in [-87, 0] or NaN. A zero comes out positive. The error of reducing x in one
/// step grows with -x far more slowly than its effect dies away.
template <class T>
XTAPE_INLINE Batch<T> one_minus_exp(Batch<T> x) {
  Octave<T> octave(x);
  octave.r = mul_add(octave.n, -ln2<T>, x);
  return mul_add(negated(octave.expm1_r()), octave.scale(), 1 - octave.scale());
}

template <class T>
XTAPE_INLINE Batch<T> expm1(Batch<T> x) {
  const Octave<T> octave(at_most(at_least(x, -40), by_type<T>(89, 710)), exponent_bias<T> - 1);
  const Batch<T> half = mul_add(octave.expm1_r(), octave.scale(), octave.scale() - T{0.5});
  return pick(math::abs(x) < T{0x1p-60}, x, half + half);
}

template <class T>
XTAPE_INLINE Batch<T> sigmoid(Batch<T> x) {
  return 1 / (1 + math::exp(negated(x)));
}

template <class T>
XTAPE_INLINE Batch<T> tanh(Batch<T> x) {
  const Batch<T> below = at_least(negative_abs(x), -20);
  const Batch<T> rise = one_minus_exp(below + below);
  return (rise / (2 - rise)) | sign_bit(x);
}

/// A positive normal x as 2^exponent (1 + f), where 1 + f is from `least` up to twice that.
template <class T>
struct Binade {
  XTAPE_INLINE explicit Binade(Batch<T> x, double least = root_half) {
    const auto start = bits_of(Batch<T>(static_cast<T>(least)));
    const auto moved = bits_of(x) + (bits_of(Batch<T>(1)) - start);
    const Batch<Word<T>> fraction = (Word<T>{1} << fraction_bits<T>)-1;
    exponent = (bit_cast<T>(moved >> fraction_bits<T>) | Batch<T>(all_whole<T>)) -
               (all_whole<T> + exponent_bias<T>);
    f = bit_cast<T>((moved & fraction) + start) - 1;
  }

  XTAPE_INLINE Binade(Batch<T> whole, Batch<T> fraction) : exponent(whole), f(fraction) {}

  /// log(x) + tail, for a tail of about an ulp. It uses log(1 + f) = 2 atanh(f / (2 + f)).
  XTAPE_INLINE Batch<T> log(Batch<T> tail) const {
    const Batch<T> s = f / (f + 2);
    const Batch<T> square = s * s;
    const Batch<T> bend =
        mul_add(polynomial(square, coefficients::atanh), square + square, negated(f));
    const Batch<T> small = mul_add(s, bend, mul_add(exponent, ln2_low<T>, tail));
    return mul_add(exponent, ln2_high<T>, f + small);
  }

  Batch<T> exponent, f;
};

template <class T, class Logarithm>
__attribute__((noinline, flatten)) Batch<T> log_of_any(Batch<T> x, double least,
                                                       Logarithm logarithm) {
  const Mask<T> subnormal = x < least_normal<T>;
  Binade<T> binade(pick(subnormal, x * all_whole<T>, x), least);
  binade.exponent -= keep(subnormal, fraction_bits<T>);
  const Batch<T> special = pick(x == 0, -infinity<T>, pick(x < 0, -not_a_number<T>, x));
  return pick((x > 0) & (x < infinity<T>), logarithm(binade), special);
}

/// `logarithm(Binade(x, least))`, with the special cases of log.
template <class T, class Logarithm>
XTAPE_INLINE Batch<T> log_by(Batch<T> x, double least, Logarithm logarithm) {
  const Mask<T> usual = (x >= least_normal<T>)&(x < infinity<T>);
  if (__builtin_expect(xsimd::all(usual), 1)) return logarithm(Binade<T>(x, least));
  return log_of_any(x, least, logarithm);
}

/// log(x) + tail, for a tail of about an ulp.
template <class T>
XTAPE_INLINE Batch<T> log_plus(Batch<T> x, Like<T> tail) {
  return log_by(x, root_half, [tail](const Binade<T>& binade) { return binade.log(tail); });
}

/// log(2^exponent (1 + f)) for f in [-1/4, 1/2]. So few digits need no division.
XTAPE_INLINE Batch<float> log_of_parts(Batch<float> exponent, Batch<float> f) {
  return mul_add(exponent, ln2<float>, mul_add(polynomial(f, coefficients::log), f * f, f));
}

// AVX-512's instructions for the parts take subnormals, and leave each special case in one of them.
template <class T>
XTAPE_INLINE Batch<T> log(Batch<T> x) {
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 8) {
    // Both flags: a negative number gives NaN, and -0 gives 1.
    constexpr auto sign =
        static_cast<_MM_MANTISSA_SIGN_ENUM>(_MM_MANT_SIGN_nan | _MM_MANT_SIGN_zero);
    const Batch<T> fraction = _mm512_getmant_pd(x, _MM_MANT_NORM_1_2, sign);
    const Batch<T> exponent = _mm512_getexp_pd(x);
    const Mask<T> is_high = fraction >= 2 * root_half;
    return Binade<T>(pick(is_high, exponent + 1, exponent),
                     mul_add(fraction, pick(is_high, 0.5, 1), -1))
        .log(0);
  } else {
    const Batch<T> fraction = _mm512_getmant_ps(x, _MM_MANT_NORM_p75_1p5, _MM_MANT_SIGN_nan);
    return log_of_parts(_mm512_getexp_ps(x) - _mm512_getexp_ps(fraction), fraction - 1);
  }
#else
  if constexpr (sizeof(T) == 8) {
    return log_plus(x, 0);
  } else {
    return log_by(x, 0.75,
                  [](const Binade<T>& parts) { return log_of_parts(parts.exponent, parts.f); });
  }
#endif
}

template <class T>
XTAPE_INLINE Batch<T> log1p(Batch<T> x) {
  const Batch<T> sum = x + 1;
  return log_plus(sum, (x - (sum - 1)) / sum) | sign_bit(x);
}

/// From here up, erf rounds to 1.
template <class T>
inline constexpr T erf_saturation = by_type<T>(4, 6);

/// log(erfc(|x|)), as closely as erf needs it. It stays level from `erf_saturation` up.
template <class T>
XTAPE_INLINE Batch<T> log_erfc(Batch<T> x) {
  const Batch<T> size = at_most(math::abs(x), erf_saturation<T>);
  return mul_add(negated(polynomial(size, coefficients::erf)), size, negated(size));
}

/// erf(x), given `log_erfc(x)`.
template <class T>
XTAPE_INLINE Batch<T> erf_from_log(Batch<T> logarithm, Batch<T> x) {
  return one_minus_exp(logarithm) | sign_bit(x);
}

}  // namespace xtape::kernels::XTAPE_ISA::math
