// Sums and means, and the op that undoes them in a gradient.
#include <algorithm>
#include <cmath>

#include "ops/reduction/reducing.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

// Divides a tensor of wide floats or complex numbers in place, and tells whether it is finite.
bool divide_in_place(const Tensor& x, double divisor) {
  const DType dtype = node(x).dtype;
  return kernel_for(kernels::float_folds(), real_dtype(dtype))
      .divide(mutable_data(x), node(x).size * (is_complex(dtype) ? 2 : 1), divisor);
}

Tensor integer_mean(const char* function, const Tensor& x, Reduction reduction) {
  Tensor means = fold(function, x, reduction, {Fold::sum, int64});
  if (means.size() == 0) return means;
  const std::int64_t count = x.size() / means.size();
  if (count == 0) {
    fail<ValueError>(function, "expected elements to average, as an integer has no NaN, got ",
                     x.dtype(), " of shape ", x.shape());
  }
  auto* sums = mutable_data<std::int64_t>(means);
  if (x.dtype() != int64 && count < std::int64_t{1} << 32) {
    for (std::int64_t i = 0; i < means.size(); ++i) sums[i] /= count;
    return means;
  }
  // The wrapped sum has the low bits right, and a rough one tells how often it wrapped.
  __extension__ using Wide = __int128;
  const Tensor rough = fold(function, x, reduction, {Fold::sum, float64});
  for (std::int64_t i = 0; i < means.size(); ++i) {
    const double lost = data_of<double>(rough)[i] - static_cast<double>(sums[i]);
    const Wide wraps = std::llround(lost * 0x1p-64);
    sums[i] = static_cast<std::int64_t>((wraps * (Wide{1} << 64) + sums[i]) / count);
  }
  return means;
}

// Repeats a reduction's result along the axes that went, divided by their size if it `averages`.
struct Spread : Unlisted {
  static constexpr auto name = "Spread";
  static constexpr auto calculus = Calculus::linear;
  Reduction reduction;
  Shape shape;
  bool averages;

  void fields(Fields& field) {
    list_fields(field, reduction);
    field("shape", shape);
    field("averages", averages);
  }
  Tensor batch(Batch& rows) const {
    return run(Spread{{}, of_each_row(reduction), rows.with_rows(shape), averages}, rows[0]);
  }

  Tensor forward(const Tensor& x) const {
    if (!averages) return repeated(x);
    const DType dtype = node(x).dtype;
    Tensor share = is_half(dtype) ? converted(x, float32) : copy_of(x);
    divide_in_place(share, reduction.count_in(shape));
    return is_half(dtype) ? repeated(converted(share, dtype)) : repeated(share);
  }

  Tensor repeated(const Tensor& x) const {
    // A few copies of one number cost less than a view, and keep the next op on its fast path.
    constexpr std::int64_t few = 256;
    if (node(x).size == 1 && contains(wide_floats, node(x).dtype) &&
        reduction.count_in(shape) <= few) {
      Tensor result = allocate(function, node(x).dtype, shape);
      visit<wide_floats>(node(x).dtype, [&](auto zero) {
        using T = decltype(zero);
        std::fill_n(mutable_data<T>(result), node(result).size, *data_of<T>(x));
      });
      return result;
    }
    const Strides own = strides_of(x);
    Strides strides;
    std::size_t next = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      strides.push_back(reduction.removes(axis) ? 0 : own[next]);
      if (reduction.keepdims || !reduction.removes(axis)) ++next;
    }
    return view(x, shape, strides);
  }

  void backward(Backward& step) const {
    step.give(0, (averages ? reduce_mean : reduce_sum)(step.grad(), axes_of(reduction.axes),
                                                       reduction.keepdims));
  }
};

struct Sum : Reducing<reduce_sum> {
  static constexpr auto name = "Sum";
  static constexpr auto function = "reduce_sum";
  static constexpr auto dtypes = numbers;
  static constexpr auto calculus = Calculus::linear;

  Tensor forward(const Tensor& x) const {
    if (reduction.axes == 0) return x;
    const DType dtype = node(x).dtype;
    return in_dtype(fold(function, x, reduction, {Fold::sum, folding_dtype(dtype)}), dtype);
  }

  void backward(Backward& step) const {
    step.give(0, run(Spread{{}, reduction, step.input_shape(0), false}, step.grad()));
  }
};

struct Mean : Reducing<reduce_mean> {
  static constexpr auto name = "Mean";
  static constexpr auto function = "reduce_mean";
  static constexpr auto dtypes = numbers;
  static constexpr auto calculus = Calculus::linear;

  Tensor forward(const Tensor& x) const {
    if (reduction.axes == 0) return x;
    const DType dtype = node(x).dtype;
    return in_dtype((is_integer(dtype) ? integer_mean : mean_of)(function, x, reduction), dtype);
  }

  void backward(Backward& step) const {
    // Nothing is spread over an empty input, so its rule must not be the mean of nothing.
    const bool averages = reduction.count_in(step.input_shape(0)) > 0;
    step.give(0, run(Spread{{}, reduction, step.input_shape(0), averages}, step.grad()));
  }
};

}  // namespace

Tensor mean_of(const char* function, const Tensor& x, Reduction reduction) {
  const DType dtype = folding_dtype(node(x).dtype);
  const double count = reduction.count_in(node(x).shape);
  Tensor means = fold(function, x, reduction, {Fold::sum, dtype});
  if (divide_in_place(means, count) || count == 0) return means;

  // A sum may have overflowed. One of elements that are scaled down first cannot.
  const double scale = std::ldexp(1.0, -std::ilogb(count) - 2);
  const Tensor careful = fold(function, x, reduction, {Fold::deviations, dtype, nullptr, scale});
  divide_in_place(careful, count * scale);
  visit<wide_floats>(real_dtype(dtype), [&](auto zero) {
    using T = decltype(zero);
    T* values = mutable_data<T>(means);
    for (std::int64_t i = 0; i < means.size() * (is_complex(dtype) ? 2 : 1); ++i) {
      if (!std::isfinite(values[i])) values[i] = data_of<T>(careful)[i];
    }
  });
  return means;
}

void list_sum_ops(OpList& ops) { ops.add<Sum, Mean>(); }

}  // namespace xtape::detail

namespace xtape {

Tensor reduce_sum(const Tensor& x, const Axes& axes, bool keepdims) {
  return detail::run_reduction<detail::Sum>(x, axes, keepdims);
}

Tensor reduce_mean(const Tensor& x, const Axes& axes, bool keepdims) {
  return detail::run_reduction<detail::Mean>(x, axes, keepdims);
}

}  // namespace xtape
