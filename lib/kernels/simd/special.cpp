#include "kernels/simd/map_loops.hpp"
#include "kernels/simd/math.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using math::by_type;
using math::mul_add;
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
  math::Octave<T> octave(-square.high);
  octave.r = octave.r_high + mul_add(octave.n, -math::ln2_low<T>, -square.low);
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
  return inverse_erf<1>(x, -math::log((1 - x) * (1 + x)));
}

template <class T>
Batch<T> ndtri(Batch<T> p) {
  return inverse_erf<2>((p + p) - 1, -math::log(4 * p * (1 - p)));
}

}  // namespace

const SpecialKernels& special_kernels() {
  static constexpr SpecialKernels table = {XTAPE_FLOAT_KERNELS(math::erf),
                                           XTAPE_FLOAT_KERNELS(erf_complement),
                                           XTAPE_FLOAT_KERNELS(erfinv), XTAPE_FLOAT_KERNELS(ndtri)};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
