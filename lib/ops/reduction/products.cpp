// reduce_prod.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/reduction/product_derivatives.hpp"
#include "ops/reduction/reducing.hpp"
#include "xtape/array.hpp"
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

  // The axes that go are gathered where the last of them is, and merged into one.
  void backward(Backward& step) const {
    const Tensor& x = step.input(0);
    if (reduction.axes == 0) return step.give(0, step.grad());
    const Axes removed = axes_of(reduction.axes);
    Axes order, back;
    int first = 0;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!reduction.removes(axis)) {
        order.push_back(axis);
      } else if ((reduction.axes >> axis) == 1) {
        first = axis + 1 - static_cast<int>(removed.size());
        for (const auto gone : removed) order.push_back(gone);
      }
    }
    for (int axis = 0; axis < x.rank(); ++axis) {
      back.push_back(static_cast<int>(std::find(order.begin(), order.end(), axis) - order.begin()));
    }
    const bool moves = !std::is_sorted(order.begin(), order.end());
    const Tensor moved = moves ? transpose(x, order) : x;
    const std::int64_t inner = product(moved.shape(), first + removed.size(), order.size());
    const std::int64_t outer = product(moved.shape(), 0, first);
    const std::int64_t length = product(moved.shape(), first, first + removed.size());
    const Tensor lines = gradient_of_products({1, {}, true}, reshape(moved, {outer, length, inner}),
                                              reshape(step.grad(), {outer, 1, inner}));
    const Tensor grad = reshape(lines, moved.shape());
    step.give(0, moves ? transpose(grad, back) : grad);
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
