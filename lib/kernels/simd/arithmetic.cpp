#include "kernels/simd/floats.hpp"
#include "kernels/simd/map_loops.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using math::clear;
using math::pick;

// The same formulas serve float batches and unsigned integers, which wrap as signed ones should.
template <class V>
V add(V x, V y) {
  return x + y;
}

template <class V>
V subtract(V x, V y) {
  return x - y;
}

template <class V>
V multiply(V x, V y) {
  return x * y;
}

template <class V>
V negative(V x) {
  return -x;
}

template <class V>
V square(V x) {
  return x * x;
}

template <class V>
V magnitude(V x) {
  if constexpr (std::is_integral_v<V>) {
    return static_cast<std::make_signed_t<V>>(x) < 0 ? -x : x;
  } else {
    return math::abs(x);
  }
}

template <class V>
V maximum(V x, V y) {
  if constexpr (std::is_integral_v<V>) {
    return larger<std::make_signed_t<V>>(x, y);
  } else {
    return pick(xsimd::isnan(y), y, math::at_least(x, y));
  }
}

template <class V>
V minimum(V x, V y) {
  if constexpr (std::is_integral_v<V>) {
    return smaller<std::make_signed_t<V>>(x, y);
  } else {
    return pick(xsimd::isnan(y), y, math::at_most(x, y));
  }
}

template <class V>
V clip(V x, V low, V high) {
  return maximum(minimum(x, high), low);
}

template <class T>
Batch<T> absorbing_multiply(Batch<T> x, Batch<T> y) {
  return clear((x == 0) | (y == 0), x * y);
}

template <class T>
Batch<T> squared_difference(Batch<T> x, Batch<T> y) {
  return square(x - y);
}

template <class T>
Batch<T> sign(Batch<T> x) {
  return pick(math::abs(x) > 0, math::sign_bit(x) | Batch<T>(1), x);
}

template <class T>
Batch<T> square_gradient(Batch<T> x, Batch<T> grad) {
  return math::mul_no_nan(x + x, grad);
}

template <class T>
Batch<T> abs_gradient(Batch<T> x, Batch<T> grad) {
  return math::mul_no_nan(sign(x), grad);
}

template <class T>
Batch<T> reciprocal_gradient(Batch<T> out, Batch<T> grad) {
  return clear(grad == 0, -out * (out * grad));
}

#define XTAPE_NUMBER_KERNELS(f)                                                        \
  NumberKernels {                                                                      \
    {XTAPE_BY_LINE(f<Batch<float>>), XTAPE_BY_LINE(f<Batch<double>>)},                 \
        ElementLoop<&f<std::uint32_t>>::kernel, ElementLoop<&f<std::uint64_t>>::kernel \
  }

constexpr ArithmeticKernels make_table() {
  ArithmeticKernels table{};
  table.add = XTAPE_NUMBER_KERNELS(add);
  table.subtract = XTAPE_NUMBER_KERNELS(subtract);
  table.multiply = XTAPE_NUMBER_KERNELS(multiply);
  table.negative = XTAPE_NUMBER_KERNELS(negative);
  table.square = XTAPE_NUMBER_KERNELS(square);
  table.abs = XTAPE_NUMBER_KERNELS(magnitude);
  table.maximum = XTAPE_NUMBER_KERNELS(maximum);
  table.minimum = XTAPE_NUMBER_KERNELS(minimum);
  table.clip = XTAPE_NUMBER_KERNELS(clip);
  table.mul_no_nan = XTAPE_FLOAT_KERNELS(math::mul_no_nan);
  table.absorbing_multiply = XTAPE_FLOAT_KERNELS(absorbing_multiply);
  table.squared_difference = XTAPE_FLOAT_KERNELS(squared_difference);
  table.sign = XTAPE_FLOAT_KERNELS(sign);
  table.floor = XTAPE_FLOAT_KERNELS(math::floor);
  table.ceil = XTAPE_FLOAT_KERNELS(math::ceil);
  table.round = XTAPE_FLOAT_KERNELS(math::round);
  table.square_gradient = XTAPE_FLOAT_KERNELS(square_gradient);
  table.abs_gradient = XTAPE_FLOAT_KERNELS(abs_gradient);
  table.reciprocal_gradient = XTAPE_FLOAT_KERNELS(reciprocal_gradient);
  return table;
}

}  // namespace

const ArithmeticKernels& arithmetic_kernels() {
  static constexpr ArithmeticKernels table = make_table();
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
