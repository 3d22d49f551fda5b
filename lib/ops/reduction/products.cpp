// reduce_prod.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/reduction/reducing.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

// Replaces the products that are 0, inf or NaN only because a partial product was. The rough sum
// of logarithms, which is quick, clears those that are truly out of range.
template <class T>
void rescue_products(const char* function, const Tensor& products, const Tensor& x,
                     Reduction reduction) {
  using Limits = std::numeric_limits<T>;
  Tensor logarithms, unbounded;
  for (std::int64_t i = 0; i < node(products).size; ++i) {
    T& product = mutable_data<T>(products)[i];
    if (std::isnormal(product)) continue;
    if (!logarithms.defined()) {
      logarithms = fold(function, x, reduction, {Fold::logarithms, dtype_of<T>()});
    }
    const double least = data_of<T>(logarithms)[i];
    const double most = least + kernels::logarithm_error * reduction.count_in(node(x).shape);
    if (product == 0 && most < Limits::min_exponent - Limits::digits - 1) continue;
    if (std::isinf(product) && least > Limits::max_exponent + 1) continue;
    if (!unbounded.defined()) {
      unbounded = fold(
          function, x, reduction,
          {Fold::product, complex128, nullptr, 1, &kernels::ordered_folds().unbounded_product});
    }
    const std::complex<double> pair = data_of<std::complex<double>>(unbounded)[i];
    const int exponent = static_cast<int>(std::clamp(pair.imag(), -4000.0, 4000.0));
    product = static_cast<T>(std::ldexp(pair.real(), exponent));
  }
}

// For each element, the product of the others along `axis`. Nothing is divided, so zeros are no
// special case.
Tensor products_of_others(const Tensor& x, int axis) {
  return cumprod(x, axis, {true, false}) * cumprod(x, axis, {true, true});
}

struct Prod : Reducing<reduce_prod> {
  static constexpr auto name = "Prod";
  static constexpr auto function = "reduce_prod";
  static constexpr auto dtypes = numbers;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs;

  Tensor forward(const Tensor& x) const {
    if (reduction.axes == 0) return x;
    const DType dtype = node(x).dtype;
    const DType wide = is_complex(dtype) ? complex128 : folding_dtype(dtype);
    Tensor products = fold(function, x, reduction, {Fold::product, wide});
    if (wide == float32) rescue_products<float>(function, products, x, reduction);
    if (wide == float64) rescue_products<double>(function, products, x, reduction);
    return in_dtype(std::move(products), dtype);
  }

  // The axes go one at a time, and the chain rule multiplies their slopes.
  void backward(Backward& step) const {
    Tensor partial = widened(step.input(0));
    const Tensor grad = with_kept_axes(widened(step.grad()), reduction, partial.shape());
    Tensor slope;
    for (int axis = partial.rank() - 1; axis >= 0; --axis) {
      if (!reduction.removes(axis)) continue;
      const Tensor others = products_of_others(partial, axis);
      slope = slope.defined() ? slope * others : others;
      const bool is_last = (reduction.axes & ((AxisSet{1} << axis) - 1)) == 0;
      if (!is_last) partial = reduce_prod(partial, axis, true);
    }
    if (!slope.defined()) return step.give(0, step.grad());
    if (is_complex(slope.dtype())) slope = conj(slope);
    step.give(0, in_dtype(mul_no_nan(slope, grad), step.input_dtype(0)));
  }
};

}  // namespace

void list_product_reductions(OpList& ops) { ops.add<Prod>(); }

}  // namespace xtape::detail

namespace xtape {

Tensor reduce_prod(const Tensor& x, const Axes& axes, bool keepdims) {
  return detail::run_reduction<detail::Prod>(x, axes, keepdims);
}

}  // namespace xtape
