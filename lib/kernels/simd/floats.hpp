// What the SIMD functions are built from: bits, masks, rounding, polynomials and exact products.
//
// xsimd's `!=`, `min` and `max` treat NaN differently from one version and instruction set to the
// next, so the functions use those here.
#pragma once

#include "kernels/simd/batch.hpp"
#include "kernels/simd/coefficients.hpp"

namespace xtape::kernels::XTAPE_ISA::math {

template <class T>
using Mask = xsimd::batch_bool<T>;

template <class T>
using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

/// One of two constants, by the precision of T.
template <class T>
XTAPE_INLINE constexpr T by_type(double for_float, double for_double) {
  return static_cast<T>(sizeof(T) == 4 ? for_float : for_double);
}

template <class T>
inline constexpr int fraction_bits = sizeof(T) == 4 ? 23 : 52;
template <class T>
inline constexpr int exponent_bias = sizeof(T) == 4 ? 127 : 1023;
template <class T>
inline constexpr T infinity = static_cast<T>(__builtin_inf());
template <class T>
inline constexpr T not_a_number = static_cast<T>(__builtin_nan(""));
template <class T>
inline constexpr T least_normal = by_type<T>(0x1p-126, 0x1p-1022);
/// From here up, every T is a whole number.
template <class T>
inline constexpr T all_whole = by_type<T>(0x1p23, 0x1p52);
/// Adding this rounds a moderate number to a whole one, which the sum's low bits then hold.
template <class T>
inline constexpr T rounder = T{1.5} * all_whole<T>;

template <class T>
XTAPE_INLINE Batch<Word<T>> bits_of(Batch<T> x) {
  return bit_cast<Word<T>>(x);
}

template <class T>
XTAPE_INLINE Batch<T> pick(Mask<T> condition, Like<T> if_true, Like<T> if_false) {
  return xsimd::select(condition, if_true, if_false);
}

#ifdef __AVX512F__
/// `~(x < limit)`, which the compiler would not make one instruction.
template <class T>
XTAPE_INLINE Mask<T> not_less(Batch<T> x, Like<T> limit) {
  if constexpr (sizeof(T) == 4) return _mm512_cmp_ps_mask(x, limit, _CMP_NLT_UQ);
  if constexpr (sizeof(T) == 8) return _mm512_cmp_pd_mask(x, limit, _CMP_NLT_UQ);
}
#endif

/// x where the condition holds, and +0 elsewhere.
template <class T>
XTAPE_INLINE Batch<T> keep(Mask<T> condition, Like<T> x) {
#if defined(__SSE2__) && !defined(__AVX512F__)
  return x & Batch<T>(condition.data);
#else
  return pick(condition, x, 0);
#endif
}

/// +0 where the condition holds, and x elsewhere.
template <class T>
XTAPE_INLINE Batch<T> clear(Mask<T> condition, Like<T> x) {
  return keep(~condition, x);
}

/// x * y, but 0 where y is 0.
template <class T>
XTAPE_INLINE Batch<T> mul_no_nan(Batch<T> x, Batch<T> y) {
  return clear(y == 0, x * y);
}

/// The lesser of x and the limit; x if either is NaN.
template <class T>
XTAPE_INLINE Batch<T> at_most(Batch<T> x, Like<T> limit) {
#ifdef __AVX512F__
  return XTAPE_PS_OR_PD(_mm512_min, limit, x);
#elif defined(__AVX2__)
  return XTAPE_PS_OR_PD(_mm256_min, limit, x);
#else
  return pick(limit < x, limit, x);
#endif
}

/// The greater of x and the limit; x if either is NaN.
template <class T>
XTAPE_INLINE Batch<T> at_least(Batch<T> x, Like<T> limit) {
#ifdef __AVX512F__
  return XTAPE_PS_OR_PD(_mm512_max, limit, x);
#elif defined(__AVX2__)
  return XTAPE_PS_OR_PD(_mm256_max, limit, x);
#else
  return pick(limit > x, limit, x);
#endif
}

/// -0 where the sign bit is set, and +0 elsewhere.
template <class T>
XTAPE_INLINE Batch<T> sign_bit(Batch<T> x) {
  return x & Batch<T>(-T{0});
}

template <class T>
XTAPE_INLINE Batch<T> abs(Batch<T> x) {
  return x & bit_cast<T>(Batch<Word<T>>(~Word<T>{0} >> 1));
}

/// -|x|.
template <class T>
XTAPE_INLINE Batch<T> negative_abs(Batch<T> x) {
  return x | Batch<T>(-T{0});
}

/// The nearest whole number; a half goes to the even one.
template <class T>
XTAPE_INLINE Batch<T> round(Batch<T> x) {
#ifdef __AVX2__
  return xsimd::nearbyint(x);
#else
  const Batch<T> size = math::abs(x);
  const Batch<T> shift = keep(size < all_whole<T>, all_whole<T>);
  return ((size + shift) - shift) | sign_bit(x);
#endif
}

template <class T>
XTAPE_INLINE Batch<T> floor(Batch<T> x) {
#ifdef __AVX2__
  return xsimd::floor(x);
#else
  const Batch<T> nearest = math::round(x);
  return nearest - keep(nearest > x, 1);
#endif
}

template <class T>
XTAPE_INLINE Batch<T> ceil(Batch<T> x) {
  return negated(math::floor(negated(x)));
}

/// The sum of terms[k] x^((k - first) / step), for k = first, first + step, ...
template <int first, int step, class T, int count>
XTAPE_INLINE Batch<T> horner(Batch<T> x, const T (&terms)[count]) {
  if constexpr (first + step >= count) {
    return terms[first];
  } else {
    return mul_add(horner<first + step, step>(x, terms), x, terms[first]);
  }
}

// A long polynomial runs as two or four chains, to shorten its latency. Its leading term, which
// decides the rounding error, is still added last.
template <class T, int count>
XTAPE_INLINE Batch<T> polynomial(Batch<T> x, const T (&terms)[count]) {
  if constexpr (count < 7) {
    return horner<0, 1>(x, terms);
  } else if constexpr (count < 14) {
    const Batch<T> square = x * x;
    const Batch<T> rest = mul_add(horner<2, 2>(square, terms), x, horner<1, 2>(square, terms));
    return mul_add(rest, x, terms[0]);
  } else {
    const Batch<T> square = x * x, fourth = square * square;
    const Batch<T> low = mul_add(horner<2, 4>(fourth, terms), x, horner<1, 4>(fourth, terms));
    const Batch<T> high = mul_add(horner<4, 4>(fourth, terms), x, horner<3, 4>(fourth, terms));
    return mul_add(mul_add(high, square, low), x, terms[0]);
  }
}

template <class T, int float_terms, int double_terms>
XTAPE_INLINE Batch<T> polynomial(Batch<T> x,
                                 const coefficients::Polynomial<float_terms, double_terms>& p) {
  if constexpr (sizeof(T) == 4) {
    return polynomial(x, p.floats);
  } else {
    return polynomial(x, p.doubles);
  }
}

/// A number held as an unrounded sum, for about twice the precision.
template <class T>
struct Extended {
  Batch<T> high, low;
};

/// x rounded to half its bits, so that products of such are exact. x is far from overflow.
template <class T>
XTAPE_INLINE Batch<T> upper_half(Batch<T> x) {
  const Batch<T> spread = x * by_type<T>(0x1p12 + 1, 0x1p27 + 1);
  return spread - (spread - x);
}

/// a + b exactly, if |a| >= |b| or the sum needs no rounding.
template <class T>
XTAPE_INLINE Extended<T> exact_sum(Batch<T> a, Like<T> b) {
  const Batch<T> sum = a + b;
  return {sum, (a - sum) + b};
}

/// a * b exactly, far from overflow and underflow.
template <class T>
XTAPE_INLINE Extended<T> exact_product(Batch<T> a, Like<T> b) {
  const Batch<T> product = a * b;
#ifdef __FMA__
  return {product, mul_add(a, b, negated(product))};
#else
  const Batch<T> a1 = upper_half(a), a2 = a - a1;
  const Batch<T> b1 = upper_half(b), b2 = b - b1;
  return {product, (((a1 * b1 - product) + a1 * b2) + a2 * b1) + a2 * b2};
#endif
}

/// Applies `f`, a function of two double batches, to float batches.
template <class F>
XTAPE_INLINE Batch<float> in_double(Batch<float> x, Batch<float> y, F f) {
#ifdef __AVX512F__
  const auto half = [&](__m256 first, __m256 second) {
    return _mm512_cvtpd_ps(
        f(Batch<double>(_mm512_cvtps_pd(first)), Batch<double>(_mm512_cvtps_pd(second))));
  };
  const __m256 low = half(_mm512_castps512_ps256(x), _mm512_castps512_ps256(y));
  const __m256 high = half(_mm512_extractf32x8_ps(x, 1), _mm512_extractf32x8_ps(y, 1));
  return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
#elif defined(__AVX2__)
  const auto half = [&](__m128 first, __m128 second) {
    return _mm256_cvtpd_ps(
        f(Batch<double>(_mm256_cvtps_pd(first)), Batch<double>(_mm256_cvtps_pd(second))));
  };
  return _mm256_set_m128(half(_mm256_extractf128_ps(x, 1), _mm256_extractf128_ps(y, 1)),
                         half(_mm256_castps256_ps128(x), _mm256_castps256_ps128(y)));
#else
  constexpr std::int64_t count = lanes<float>, half = count / 2;
  float narrow[2][count];
  double wide[2][count];
  store(narrow[0], x);
  store(narrow[1], y);
  for (int i = 0; i < count; ++i) wide[0][i] = narrow[0][i];
  for (int i = 0; i < count; ++i) wide[1][i] = narrow[1][i];
  store(wide[0], f(load(wide[0]), load(wide[1])));
  store(wide[0] + half, f(load(wide[0] + half), load(wide[1] + half)));
  for (int i = 0; i < count; ++i) narrow[0][i] = static_cast<float>(wide[0][i]);
  return load(narrow[0]);
#endif
}

template <class T>
__attribute__((noinline)) Batch<T> by_lane(Batch<T> result, Batch<T> chosen, Batch<T> x, Batch<T> y,
                                           double (*f)(double, double)) {
  T values[4][lanes<T>];
  store(values[0], result);
  store(values[1], chosen);
  store(values[2], x);
  store(values[3], y);
  for (int i = 0; i < lanes<T>; ++i) {
    if (values[1][i] != 0) values[0][i] = static_cast<T>(f(values[2][i], values[3][i]));
  }
  return load(values[0]);
}

/// `result` in the `usual` lanes, and the scalar `f(x, y)` in the others. A lane's value therefore
/// never depends on its neighbours.
template <class T>
XTAPE_INLINE Batch<T> or_else(Mask<T> usual, Batch<T> result, Like<T> x, Like<T> y,
                              double (*f)(double, double)) {
  if (__builtin_expect(xsimd::all(usual), 1)) return result;
  return by_lane(result, clear(usual, 1), x, y, f);
}

}  // namespace xtape::kernels::XTAPE_ISA::math
