#include "kernels/simd/floats.hpp"
#include "kernels/simd/map_loops.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using math::bits_of;
using math::pick;
using math::polynomial;
using math::sign_bit;

template <class T>
constexpr T half_pi = static_cast<T>(1.5707963267948966);
template <class T>
constexpr T half_pi_low = math::by_type<T>(-4.371139000186241e-8, 6.123233995736766e-17);

// Parts of pi / 2 with 33 bits each, whose products with a whole number below 2^20 are exact.
constexpr double half_pi_parts[] = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                    0x1.b839a252049c1p-104};
constexpr int greatest_reducible = 1 << 20;

// x - n pi / 2, which may cancel to a tiny fraction of x.
Batch<double> reduced(Batch<double> x, Batch<double> n) {
#ifdef __FMA__
  // The first step is exact, and the last rounds again only what is so small as to be its own sine.
  const Batch<double> rest = mul_add(n, -half_pi_low<double>, mul_add(n, -half_pi<double>, x));
  return mul_add(n, 0x1.f1976b7ed8fbcp-110, rest);
#else
  const auto second = math::exact_sum(mul_add(n, -half_pi_parts[0], x), n * -half_pi_parts[1]);
  const auto third = math::exact_sum(second.high, n * -half_pi_parts[2]);
  return third.high + mul_add(n, -half_pi_parts[3], second.low + third.low);
#endif
}

Batch<float> reduced(Batch<float> x, Batch<float> n) {
  return math::in_double(x, n, [](Batch<double> angle, Batch<double> turns) {
    return mul_add(turns, -(half_pi_parts[1] + half_pi_parts[2]),
                   mul_add(turns, -half_pi_parts[0], angle));
  });
}

// An angle as a whole number of quarter turns, and the sine and cosine of what is left.
template <class T>
struct Quadrant {
  explicit Quadrant(Batch<T> angle) {
    const Batch<T> shifted = mul_add(angle, 1 / half_pi<T>, math::rounder<T>);
    const Batch<T> r = reduced(angle, shifted - math::rounder<T>);
    const Batch<T> square = r * r;
    sine = mul_add(polynomial(square, coefficients::sin), square * r, r);
    cosine = mul_add(polynomial(square, coefficients::cos), square, 1);
    turns = bits_of(shifted);
  }

  math::Mask<T> is_odd() const {
    return (bit_cast<T>(turns << (8 * sizeof(T) - 1)) | Batch<T>(1)) < 0;
  }

  Batch<T> sine_of_angle() const {
    return pick(is_odd(), cosine, sine) ^ sign_bit(bit_cast<T>(turns << (8 * sizeof(T) - 2)));
  }

  Batch<T> sine, cosine;
  Batch<math::Word<T>> turns;
};

template <class T>
Batch<T> sine(Batch<T> x) {
  const Batch<T> size = math::abs(x);
  const Batch<T> result = Quadrant<T>(size).sine_of_angle() ^ sign_bit(x);
  return math::or_else(size < greatest_reducible, result, x, 0,
                       [](double v, double) { return __builtin_sin(v); });
}

template <class T>
Batch<T> cosine(Batch<T> x) {
  Quadrant<T> quadrant(x);
  quadrant.turns += 1;
  return math::or_else(math::abs(x) < greatest_reducible, quadrant.sine_of_angle(), x, 0,
                       [](double v, double) { return __builtin_cos(v); });
}

template <class T>
Batch<T> tangent(Batch<T> x) {
  const Batch<T> size = math::abs(x);
  const Quadrant<T> quadrant(size);
  const math::Mask<T> odd = quadrant.is_odd();
  const Batch<T> ratio = pick(odd, negated(quadrant.cosine), quadrant.sine) /
                         pick(odd, quadrant.sine, quadrant.cosine);
  return math::or_else(size < greatest_reducible, ratio ^ sign_bit(x), x, 0,
                       [](double v, double) { return __builtin_tan(v); });
}

// asin(size) if size is at most 1/2, and acos(size) / 2 if not.
template <class T>
Batch<T> folded_arcsine(Batch<T> size) {
  const math::Mask<T> small = size <= T{0.5};
  const Batch<T> square = pick(small, size * size, (1 - size) * T{0.5});
  const Batch<T> s = pick(small, size, xsimd::sqrt(square));
  return mul_add(polynomial(square, coefficients::asin), square * s, s);
}

template <class T>
Batch<T> complement(Batch<T> angle) {
  return (half_pi<T> - angle) + half_pi_low<T>;
}

template <class T>
Batch<T> supplement(Batch<T> angle) {
  return 2 * half_pi<T> - (angle - 2 * half_pi_low<T>);
}

template <class T>
Batch<T> arcsine(Batch<T> x) {
  const Batch<T> size = math::abs(x);
  const Batch<T> angle = folded_arcsine(size);
  return pick(size <= T{0.5}, angle, complement(angle + angle)) | sign_bit(x);
}

template <class T>
Batch<T> arccosine(Batch<T> x) {
  const Batch<T> size = math::abs(x);
  const Batch<T> angle = folded_arcsine(size);
  const Batch<T> twice = angle + angle;
  return pick(size <= T{0.5}, complement(angle | sign_bit(x)),
              pick(x < 0, supplement(twice), twice));
}

// atan(ratio) for a ratio in [0, 1] or, where `steep`, atan(1 / ratio).
template <class T>
Batch<T> folded_arctangent(Batch<T> ratio, math::Mask<T> steep) {
  const Batch<T> square = ratio * ratio;
  const Batch<T> angle = mul_add(polynomial(square, coefficients::atan), square * ratio, ratio);
  return pick(steep, complement(angle), angle);
}

template <class T>
Batch<T> arctangent(Batch<T> x) {
  const Batch<T> size = math::abs(x);
  return folded_arctangent(math::at_most(size, 1 / size), size > 1) | sign_bit(x);
}

template <class T>
Batch<T> polar_angle(Batch<T> y, Batch<T> x) {
  const Batch<T> rise = math::abs(y), run = math::abs(x);
  const math::Mask<T> steep = rise > run;
  const Batch<T> ratio = pick(steep, run, rise) / pick(steep, rise, run);
  // Two zeros and two infinities have an angle, though no ratio.
  const Batch<T> angle =
      folded_arctangent(pick(rise == run, math::keep(rise > 0, 1), ratio), steep);
  return pick((sign_bit(x) | Batch<T>(1)) < 0, supplement(angle), angle) | sign_bit(y);
}

constexpr TrigonometricKernels make_table() {
  TrigonometricKernels table{};
  table.sin = XTAPE_FLOAT_KERNELS(sine);
  table.cos = XTAPE_FLOAT_KERNELS(cosine);
  table.tan = XTAPE_FLOAT_KERNELS(tangent);
  table.asin = XTAPE_FLOAT_KERNELS(arcsine);
  table.acos = XTAPE_FLOAT_KERNELS(arccosine);
  table.atan = XTAPE_FLOAT_KERNELS(arctangent);
  table.atan2 = XTAPE_FLOAT_KERNELS(polar_angle);
  return table;
}

}  // namespace

const TrigonometricKernels& trigonometric_kernels() {
  static constexpr TrigonometricKernels table = make_table();
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
