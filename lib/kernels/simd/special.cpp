#include "kernels/gamma.hpp"
#include "kernels/simd/map_loops.hpp"
#include "kernels/simd/math.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using math::by_type;
using math::pick;
using math::polynomial;

template <class T>
Batch<T> erf_complement(Batch<T> x) {
  // The tail is subnormal at this limit, so clamping changes no normal result.
  constexpr T limit = by_type<T>(9.3, 26.6);
  const Batch<T> size = math::at_most(math::abs(x), limit);
  const Batch<T> bump = polynomial(size / (size + 3) - T{0.375}, coefficients::erfc);

  // (1 + bump) / (1 + 2 size) as head + rest, by one step of refinement.
  const Batch<T> twice = size + size;
  const Batch<T> inverse = 1 / (1 + twice);
  const Batch<T> head = math::upper_half(mul_add(bump, inverse, inverse));
  const math::Extended<T> back = math::exact_product(head, twice);
  const Batch<T> rest = ((((1 - head) - back.high) + bump) - back.low) * inverse;

  // The error of a rounded square would grow by the square's size in its exponential.
  const math::Extended<T> square = math::exact_product(size, size);
  math::Octave<T> octave(negated(square.high));
  octave.r = octave.r_high + mul_add(octave.n, -math::ln2_low<T>, negated(square.low));
  const Batch<T> tail = (head + mul_add(head + rest, octave.expm1_r(), rest)) *
                        math::clear(size == limit, octave.scale());
  return pick(x < 0, 2 - tail, tail);
}

template <class T>
__attribute__((noinline, flatten)) Batch<T> inverse_erf_tail(Batch<T> w, T scale) {
  const Batch<T> logarithm = math::Binade<T>(w).log(0);
  Batch<T> excess = polynomial(logarithm - 2, coefficients::erfinv_near);
  if (xsimd::any(w > 20))
    excess = pick(w > 20, polynomial(logarithm - 4, coefficients::erfinv_far), excess);
  const Batch<T> root = xsimd::sqrt(w * scale);
  return pick(w == math::infinity<T>, w, mul_add(root, excess, root));
}

// sqrt(scale) erfinv(x), given w = -log(1 - x^2). The scale is 1 or 2.
template <int scale, class T>
Batch<T> inverse_erf(Batch<T> x, Batch<T> w) {
  Batch<T> excess = polynomial(w, coefficients::erfinv);
  if constexpr (scale == 2) {
    excess =
        mul_add(excess, static_cast<T>(1.4142135623730951), static_cast<T>(0.41421356237309503));
  }
  const Batch<T> central = mul_add(math::abs(x), excess, math::abs(x));
  const math::Mask<T> in_tail = w > 4;
  const Batch<T> size =
      xsimd::any(in_tail) ? pick(in_tail, inverse_erf_tail(w, T{scale}), central) : central;
  return size | math::sign_bit(x);
}

template <class T>
Batch<T> erfinv(Batch<T> x) {
  return inverse_erf<1>(x, negated(math::log((1 - x) * (1 + x))));
}

template <class T>
Batch<T> ndtri(Batch<T> p) {
  return inverse_erf<2>((p + p) - 1, negated(math::log(4 * p * (1 - p))));
}

// sin(pi x) / pi for x in [0, 1/2], from the half angle.
Batch<double> scaled_sine(Batch<double> x) {
  const Batch<double> square = x * x * (0.25 * 9.869604401089358);
  return x * mul_add(polynomial(square, coefficients::sin), square, 1) *
         mul_add(polynomial(square, coefficients::cos), square, 1);
}

// Stirling's series for lgamma(z), given log(z).
template <int terms>
Batch<double> stirling(Batch<double> z, Batch<double> logarithm) {
  const Batch<double> inverse = 1 / z;
  Batch<double> series = 0;
  for (int k = terms; k > 0; --k)
    series = mul_add(series, inverse * inverse, bernoulli[k - 1] / (2 * k * (2 * k - 1)));
  constexpr double log_root_two_pi_over_e = 0.4189385332046727;
  return mul_add(z - 0.5, logarithm - 1, mul_add(series, inverse, log_root_two_pi_over_e));
}

// A small argument steps to within a half of 2. Reflecting a negative one would cancel too much.
Batch<double> double_log_gamma(Batch<double> x) {
  constexpr int last_stepped = 8;
  const Batch<double> whole = math::round(x), offset = x - whole;
  const math::Mask<double> is_large = whole > last_stepped, steps_up = whole < 2;
  Batch<double> skipped = pick(steps_up, pick(whole < 1, mul_add(x, x, x), x), 1);
  for (int k = 2; k < last_stepped; ++k) skipped *= pick(whole > k, offset + k, 1);
  const Batch<double> logarithm = math::log(pick(is_large, x, skipped));
  Batch<double> result = mul_add(polynomial(offset, coefficients::lgamma), offset,
                                 pick(steps_up, 0 - logarithm, logarithm));
  if (xsimd::any(is_large)) result = pick(is_large, stirling<7>(x, logarithm), result);
  return math::or_else((x > 0) & (x < math::infinity<double>), result, x, x,
                       [](double at, double) { return log_gamma(at); });
}

// Stirling's series, eight steps up. What cancels on the way back leaves bits enough for a float.
Batch<double> coarse_log_gamma(Batch<double> x) {
  const math::Mask<double> negative = x < 0;
  const Batch<double> start = pick(negative, 1 - x, x);
  const Batch<double> ends = start * (start + 7);
  Batch<double> skipped = (ends * (ends + 6)) * ((ends + 10) * (ends + 12));
  if (xsimd::any(negative))
    skipped /= pick(negative, scaled_sine(math::abs(x - math::round(x))), 1);
  const Batch<double> z = start + 8;
  const Batch<double> result = stirling<6>(z, math::Binade<double>(z).log(0)) - math::log(skipped);
  return math::clear((x == 1) | (x == 2), pick(negative, negated(result), result));
}

Batch<float> float_log_gamma(Batch<float> x) {
  const Batch<float> result = math::in_double(
      x, x, [](Batch<double> wide, Batch<double>) { return coarse_log_gamma(wide); });
  return pick(math::abs(x) == math::infinity<float>, math::infinity<float>, result);
}

// Order 1, digamma's derivative, is the sum of 1 / (x + k)^2. Other orders are rare.
template <class T>
Batch<T> polygamma_of(Batch<T> n, Batch<T> x) {
  const Batch<T> inverse = 1 / (x + series_start<T>);
  const Batch<T> square = inverse * inverse;
  Batch<T> series = 0, middle = 0;
  for (int k = series_terms<T>; k > 0; --k)
    series = mul_add(series, square, static_cast<T>(bernoulli[k - 1]));
  for (int k = series_start<T> - 1; k > 0; --k)
    middle += 1 / mul_add(x + static_cast<T>(2 * k), x, static_cast<T>(k * k));
  const Batch<T> result =
      1 / (x * x) + (inverse + mul_add(mul_add(series, inverse, T{0.5}), square, middle));
  return math::or_else((n == 1) & (x > T{0x1p-60}), result, n, x,
                       [](double order, double at) -> double {
                         return polygamma(static_cast<T>(order), static_cast<T>(at));
                       });
}

constexpr SpecialKernels make_table() {
  SpecialKernels table{};
  table.erf = XTAPE_TWO_PASS_KERNELS(1, math::log_erfc, math::erf_from_log);
  table.erfc = XTAPE_FLOAT_KERNELS(erf_complement);
  table.erfinv = XTAPE_FLOAT_KERNELS(erfinv);
  table.ndtri = XTAPE_FLOAT_KERNELS(ndtri);
  table.lgamma = {BatchLoop<&float_log_gamma>::kernel, BatchLoop<&double_log_gamma>::kernel};
  table.polygamma = XTAPE_FLOAT_KERNELS(polygamma_of);
  return table;
}

}  // namespace

const SpecialKernels& special_kernels() {
  static constexpr SpecialKernels table = make_table();
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
