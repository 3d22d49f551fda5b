#include "kernels/simd/map_loops.hpp"
#include "kernels/simd/math.hpp"
#include "kernels/simd/power.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using math::by_type;
using math::or_else;
using math::sign_bit;

template <class T>
Batch<T> xlogy(Batch<T> x, Batch<T> y) {
  return math::mul_no_nan(math::log(y), x);
}

// Beyond this, exp overflows a little before sinh and cosh do.
template <class T>
constexpr T moderate = by_type<T>(87, 708);

// Beyond this, a square overflows.
template <class T>
constexpr T squarable = by_type<T>(0x1p63, 0x1p511);

template <class T>
Batch<T> hyperbolic_sine(Batch<T> x) {
  const Batch<T> size = math::abs(x);
  const Batch<T> e = math::expm1_moderate(size);
  const Batch<T> result = ((e + e / (e + 1)) * T{0.5}) | sign_bit(x);
  return or_else(size < moderate<T>, result, x, 0,
                 [](double v, double) { return __builtin_sinh(v); });
}

template <class T>
Batch<T> hyperbolic_cosine(Batch<T> x) {
  const Batch<T> size = math::abs(x);
  const math::Octave<T> octave(size);
  const Batch<T> e = octave.exp_r() * octave.scale();
  return or_else(size < moderate<T>, mul_add(e, T{0.5}, T{0.5} / e), x, 0,
                 [](double v, double) { return __builtin_cosh(v); });
}

template <class T>
Batch<T> inverse_sinh(Batch<T> x) {
  const Batch<T> size = math::abs(x);
  const Batch<T> square = x * x;
  const Batch<T> result = math::log1p(size + square / (1 + xsimd::sqrt(1 + square))) | sign_bit(x);
  return or_else(size < squarable<T>, result, x, 0,
                 [](double v, double) { return __builtin_asinh(v); });
}

template <class T>
Batch<T> inverse_cosh(Batch<T> x) {
  const Batch<T> excess = math::pick(x < 1, math::not_a_number<T>, x - 1);
  const Batch<T> result =
      math::log1p(excess + xsimd::sqrt(mul_add(excess, excess, excess + excess)));
  return or_else(x < squarable<T>, result, x, 0,
                 [](double v, double) { return __builtin_acosh(v); });
}

template <class T>
Batch<T> inverse_tanh(Batch<T> x) {
  const Batch<T> size = math::abs(x);
  return (math::log1p((size + size) / (1 - size)) * T{0.5}) | sign_bit(x);
}

// It starts from x, since a sigmoid that has rounded to 1 says nothing of its slope.
template <class T>
Batch<T> sigmoid_slope(Batch<T> x) {
  const Batch<T> odds = math::exp_nonpositive(math::negative_abs(x));
  return odds / mul_add(odds, odds + 2, 1);
}

template <class T>
Batch<T> sigmoid_gradient(Batch<T> x, Batch<T> grad) {
  return math::mul_no_nan(sigmoid_slope(x), grad);
}

template <class T>
Batch<T> tanh_gradient(Batch<T> out, Batch<T> grad) {
  return math::mul_no_nan(mul_add(negated(out), out, 1), grad);
}

// A scalar exponent is usually one that needs no logarithm.
template <class T, int... halves>
void power_kernel(void* out, std::int64_t count, const void* const* inputs, unsigned scalars,
                  std::integer_sequence<int, halves...> /*unused*/) {
  MapKernel kernel = BatchLoop<&math::pow<T>>::kernel;
  if ((scalars & 2) != 0) {
    const T twice = 2 * element_at<T>(inputs[1], 0);
    ((kernel = twice == halves ? BatchLoop<&math::simple_power<halves, T>>::kernel : kernel), ...);
  }
  kernel(out, count, inputs, scalars);
}

template <class T>
void power(void* out, std::int64_t count, const void* const* inputs, unsigned scalars) {
  power_kernel<T>(out, count, inputs, scalars, math::SimpleHalves());
}

constexpr ExponentialKernels make_table() {
  ExponentialKernels table{};
  table.exp = XTAPE_INTERLEAVED_KERNELS(math::exp);
  table.expm1 = XTAPE_INTERLEAVED_KERNELS(math::expm1);
  table.log = XTAPE_INTERLEAVED_KERNELS(math::log);
  table.log1p = XTAPE_FLOAT_KERNELS(math::log1p);
  table.xlogy = XTAPE_FLOAT_KERNELS(xlogy);
  table.pow = {power<float>, power<double>};
  table.sigmoid = XTAPE_INTERLEAVED_KERNELS(math::sigmoid);
  table.sinh = XTAPE_FLOAT_KERNELS(hyperbolic_sine);
  table.cosh = XTAPE_FLOAT_KERNELS(hyperbolic_cosine);
  table.tanh = XTAPE_INTERLEAVED_KERNELS(math::tanh);
  table.asinh = XTAPE_FLOAT_KERNELS(inverse_sinh);
  table.acosh = XTAPE_FLOAT_KERNELS(inverse_cosh);
  table.atanh = XTAPE_FLOAT_KERNELS(inverse_tanh);
  table.sigmoid_slope = XTAPE_FLOAT_KERNELS(sigmoid_slope);
  table.sigmoid_gradient = XTAPE_INTERLEAVED_KERNELS(sigmoid_gradient);
  table.tanh_gradient = XTAPE_FLOAT_KERNELS(tanh_gradient);
  return table;
}

}  // namespace

const ExponentialKernels& exponential_kernels() {
  static constexpr ExponentialKernels table = make_table();
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
