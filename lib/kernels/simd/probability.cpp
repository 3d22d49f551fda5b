#include "kernels/probability.hpp"
#include "kernels/gamma.hpp"
#include "kernels/simd/map_loops.hpp"
#include "kernels/simd/math.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using math::by_type;
using math::infinity;
using math::pick;
using math::polynomial;

// ---- The normal distribution

template <class T>
Batch<T> erfcx_of_size(Batch<T> size) {
  const Batch<T> near =
      (1 + polynomial(size / (size + 3) - T{0.375}, coefficients::erfc)) / (1 + (size + size));
  const math::Mask<T> is_far = size > by_type<T>(9.3, 26.6);  // where that polynomial ends
  if (!xsimd::any(is_far)) return near;
  constexpr int count = 8;
  const Batch<T> inverse = 1 / size;
  Batch<T> series = 0;
  for (int k = count - 1; k >= 0; --k)
    series = mul_add(series, inverse * inverse, static_cast<T>(erfcx_far<count>.terms[k]));
  return pick(is_far, series * static_cast<T>(inverse_root_pi) * inverse, near);
}

// exp(factor size^2), for a factor of 1 or -1/2. The error of a rounded square would grow by the
// square's size.
template <class T>
Batch<T> exp_of_square(Batch<T> size, T factor) {
  const Batch<T> bounded = math::at_most(size, 40);
  const math::Extended<T> square = math::exact_product(bounded, bounded);
  return math::exp(square.high * factor) * mul_add(square.low, factor, 1);
}

template <class T>
Batch<T> erfcx(Batch<T> x) {
  const Batch<T> size = math::abs(x), right = erfcx_of_size(size);
  if (!xsimd::any(x < 0)) return right;
  return pick(x < 0, 2 * exp_of_square(size, T{1}) - right, right);
}

// ndtr(-size) exp(size^2 / 2).
template <class T>
Batch<T> scaled_tail(Batch<T> size) {
  return T{0.5} * erfcx_of_size(size * static_cast<T>(math::root_half));
}

template <class T>
Batch<T> ndtr(Batch<T> x) {
  const Batch<T> size = math::abs(x), tail = scaled_tail(size) * exp_of_square(size, T{-0.5});
  return pick(x < 0, tail, 1 - tail);
}

// log(direct) where `is_direct`, and log(1 + rise) elsewhere, for the price of one logarithm.
template <class T>
Batch<T> log_or_log1p(math::Mask<T> is_direct, Batch<T> direct, Batch<T> rise) {
  const Batch<T> sum = rise + 1;
  return math::log_plus(pick(is_direct, direct, sum),
                        math::clear(is_direct, (rise - (sum - 1)) / sum));
}

template <class T>
Batch<T> log_ndtr(Batch<T> x) {
  const Batch<T> size = math::abs(x), scaled = scaled_tail(size);
  const Batch<T> tail = scaled * exp_of_square(size, T{-0.5});
  return log_or_log1p(x < 0, scaled, negated(tail)) - math::keep(x < 0, T{0.5} * size * size);
}

// ---- Arithmetic on logarithms

// log(1 + exp(x)) for x <= 0.
template <class T>
Batch<T> log1p_exp(Batch<T> x) {
  return math::log1p(math::exp_nonpositive(x));
}

template <class T>
Batch<T> logaddexp(Batch<T> x, Batch<T> y) {
  return pick(x < y, y, x) + log1p_exp(math::clear(x == y, math::negative_abs(x - y)));
}

template <class T>
Batch<T> log_sigmoid(Batch<T> x) {
  return math::keep(x < 0, x) - log1p_exp(math::negative_abs(x));
}

template <class T>
Batch<T> log1mexp(Batch<T> x) {
  const Batch<T> below = math::negative_abs(x);
  return log_or_log1p(below > -math::ln2<T>, negated(math::expm1(below)),
                      negated(math::exp_nonpositive(below)));
}

template <class T>
Batch<T> logit(Batch<T> p) {
  const math::Mask<T> is_low = p < T{0.25};
  const Batch<T> quotient = pick(is_low, p, (p + p) - 1) / (1 - p);
  return log_or_log1p(is_low, quotient, quotient);
}

template <class T>
Batch<T> log1p_square(Batch<T> x) {
  const math::Mask<T> is_large = math::abs(x) > T{0x1p30};
  return log_or_log1p(is_large, math::abs(x), x * x) * pick(is_large, 2, 1);
}

// ---- The gamma and beta distributions

// lgamma(x + 1) - x log(x) + x, by Stirling's series. A small x steps up to where that serves.
Batch<double> factorial_excess(Batch<double> x) {
  constexpr int steps = series_start<double>;
  const math::Mask<double> is_small = x < steps;
  const Batch<double> z = x + math::keep(is_small, steps), inverse = 1 / z, log_z = math::log(z);
  Batch<double> series = 0;
  for (int k = series_terms<double>; k > 0; --k)
    series = mul_add(series, inverse * inverse, bernoulli[k - 1] / (2 * k * (2 * k - 1)));
  const Batch<double> excess = mul_add(log_z, 0.5, mul_add(series, inverse, log_root_two_pi));
  if (!xsimd::any(is_small)) return excess;
  Batch<double> skipped = 1;
  for (int k = 1; k < steps; ++k) skipped *= (x + k) * inverse;
  const Batch<double> rise = math::mul_no_nan(log_z - math::log(x), x) - math::log(skipped);
  return excess + math::keep(is_small, rise - steps);
}

Batch<double> lbeta(Batch<double> a, Batch<double> b) {
  const Batch<double> low = pick(a < b, a, b), high = pick(a < b, b, a), total = a + b;
  const Batch<double> log_low = math::log(low);
  const Batch<double> powers = math::mul_no_nan(log_low - math::log(total), low) - log_low -
                               (high - 1) * math::log1p(math::clear(low == 0, low / high));
  const Batch<double> excess = factorial_excess(a) + factorial_excess(b) - factorial_excess(total);
  return pick((total == infinity<double>)&(low > 0), -infinity<double>, powers + excess);
}

// (a - 1) log(m / a) - (m - a), where m = rate (x + x_error). Near m = a the two terms cancel, and
// the series of log(m / a) = 2 atanh(v) gives what is left.
template <class T>
Batch<T> bump(Batch<T> a, Batch<T> rate, Batch<T> x, Batch<T> x_error) {
  const math::Extended<T> m = math::exact_product(rate, x);
  const Batch<T> lost = math::keep(math::abs(m.low) < infinity<T>, m.low);
  const Batch<T> gap = (m.high - a) + mul_add(rate, x_error, lost);
  const Batch<T> ratio = m.high / a, v = gap / (m.high + a);
  const Batch<T> bend = (v + v) * (v * v) * polynomial(v * v, coefficients::atanh);
  const Batch<T> near = mul_add(a - 1, bend, negated((gap + 2) * v));

  Batch<T> logarithm = math::log(ratio);
  const math::Mask<T> is_usual =
      (m.high >= math::least_normal<T>)&(ratio >= math::least_normal<T>)&(ratio < infinity<T>);
  if (!xsimd::all(is_usual))
    logarithm = pick(is_usual, logarithm, math::log(rate) + math::log(x) - math::log(a));
  const Batch<T> far = math::mul_no_nan(logarithm, a - 1) - gap;
  return pick(m.high == infinity<T>, -infinity<T>,
              pick(math::abs(v) < static_cast<T>(0.17), near, far));
}

template <class T>
Batch<T> log_bump(Batch<T> a, Batch<T> rate, Batch<T> x) {
  return bump(a, rate, x, Batch<T>(0));
}

template <class T>
Batch<T> log_mirrored_bump(Batch<T> a, Batch<T> rate, Batch<T> x) {
  const Batch<T> y = 1 - x;
  return bump(a, rate, y, (1 - y) - x);
}

// ---- Bessel functions

template <int order>
Batch<double> scaled_bessel(Batch<double> x) {
  const Batch<double> size = math::abs(x);
  const math::Mask<double> is_far = size > 20;
  Batch<double> result = 0;
  if (!xsimd::all(is_far)) {
    result = polynomial(x * x, bessel_near<order, 36>.terms) * math::exp_nonpositive(negated(size));
    if constexpr (order == 1) result *= 0.5 * size;
  }
  if (xsimd::any(is_far)) {
    const Batch<double> series = polynomial(1 / size, bessel_far<order, 24>.terms);
    result = pick(is_far, normal_peak * series / xsimd::sqrt(size), result);
  }
  return order == 0 ? result : result | math::sign_bit(x);
}

// ---- The table

template <Batch<double> (*f)(Batch<double>)>
Batch<float> unary_in_double(Batch<float> x) {
  return math::in_double(x, x, [](Batch<double> wide, Batch<double>) { return f(wide); });
}

Batch<float> float_lbeta(Batch<float> a, Batch<float> b) {
  return math::in_double(a, b, [](Batch<double> x, Batch<double> y) { return lbeta(x, y); });
}

template <Batch<double> (*f)(Batch<double>)>
constexpr FloatKernels double_precision_kernels = {BatchLoop<&unary_in_double<f>>::kernel,
                                                   BatchLoop<f>::kernel};

constexpr ProbabilityKernels make_table() {
  ProbabilityKernels table{};
  table.ndtr = XTAPE_FLOAT_KERNELS(ndtr);
  table.log_ndtr = XTAPE_FLOAT_KERNELS(log_ndtr);
  table.erfcx = XTAPE_FLOAT_KERNELS(erfcx);
  table.bessel_i0e = double_precision_kernels<&scaled_bessel<0>>;
  table.bessel_i1e = double_precision_kernels<&scaled_bessel<1>>;
  table.logaddexp = XTAPE_FLOAT_KERNELS(logaddexp);
  table.log1mexp = XTAPE_FLOAT_KERNELS(log1mexp);
  table.log_sigmoid = XTAPE_FLOAT_KERNELS(log_sigmoid);
  table.logit = XTAPE_FLOAT_KERNELS(logit);
  table.log1p_square = XTAPE_FLOAT_KERNELS(log1p_square);
  table.lbeta = {BatchLoop<&float_lbeta>::kernel, BatchLoop<&lbeta>::kernel};
  table.factorial_excess = double_precision_kernels<&factorial_excess>;
  table.log_bump = XTAPE_FLOAT_KERNELS(log_bump);
  table.log_mirrored_bump = XTAPE_FLOAT_KERNELS(log_mirrored_bump);
  return table;
}

}  // namespace

const ProbabilityKernels& probability_kernels() {
  static constexpr ProbabilityKernels table = make_table();
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
