// Norms, variances and log-sum-exp: sums of terms that would overflow if computed as written.
#include "ops/reduction/dispersion.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/pool.hpp"
#include "ops/reduction/reducing.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

enum class Measure : std::uint8_t { norm, variance, deviation };

// Measures the spread of floats, or of each part of complex numbers, as `T`.
template <class T>
class Dispersion {
 public:
  Dispersion(const char* function, const Tensor& x, Reduction reduction, Measure measure)
      : function_(function),
        x_(x),
        reduction_(reduction),
        measure_(measure),
        count_(reduction.count_in(node(x).shape)) {}

  Tensor compute() {
    if (measure_ != Measure::norm) means_ = mean_of(function_, x_, reduction_);
    Tensor result = at_scale(1);
    if (node(x_).size == 0) return result;

    // Where squares overflowed or underflowed, those of scaled elements do not. Elements around a
    // mean that is not tiny differ from it by too much to underflow.
    constexpr int rescale = sizeof(T) == 4 ? 86 : 600;  // as a power of two
    constexpr T tiny = sizeof(T) == 4 ? 0x1p-40 : 0x1p-450;
    constexpr T small_mean = tiny / std::numeric_limits<T>::epsilon() * 4;
    const T* values = data_of<T>(result);
    redo_where(result, -rescale, [&](std::int64_t i) { return !std::isfinite(values[i]); });
    if (measure_ == Measure::variance) return result;
    redo_where(result, rescale, [&](std::int64_t i) {
      return values[i] < tiny &&
             (!means_.defined() || std::abs(data_of<T>(means_)[i]) < small_mean);
    });
    return result;
  }

 private:
  static std::int64_t values_in(const Tensor& x) {
    return node(x).size * (is_complex(node(x).dtype) ? 2 : 1);
  }

  template <class Condition>
  void redo_where(const Tensor& result, int exponent, const Condition& is_suspect) const {
    Tensor careful;
    for (std::int64_t i = 0, size = values_in(result); i < size; ++i) {
      if (!is_suspect(i)) continue;
      if (!careful.defined()) careful = at_scale(std::ldexp(1.0, exponent));
      mutable_data<T>(result)[i] = data_of<T>(careful)[i];
    }
  }

  Tensor sums(Fold kind, const T* centers, double scale) const {
    return fold(function_, x_, reduction_, {kind, folding_dtype(node(x_).dtype), centers, scale});
  }

  // The measure, by way of elements that are multiplied by `scale`.
  Tensor at_scale(double scale) const {
    const double unscale = 1 / scale;
    if (measure_ == Measure::norm) {
      Tensor result = sums(Fold::squares, nullptr, scale);
      T* values = mutable_data<T>(result);
      for (std::int64_t i = 0, size = values_in(result); i < size; ++i) {
        values[i] = std::sqrt(values[i]) * static_cast<T>(unscale);
      }
      return result;
    }

    // A second pass corrects the rounded mean, so that equal elements have no variance at all, and
    // what is left of the correction comes off the mean square.
    const std::int64_t size = values_in(means_);
    const double share = 1 / count_;
    const Scratch<T> centers(size);
    for (std::int64_t i = 0; i < size; ++i) centers[i] = data_of<T>(means_)[i] * scale;
    const Tensor deviations = sums(Fold::deviations, centers.data(), scale);
    T* errors = mutable_data<T>(deviations);
    for (std::int64_t i = 0; i < size; ++i) {
      const auto error = static_cast<T>(errors[i] * share);
      const T center = centers[i] + error;
      errors[i] = error - (center - centers[i]);
      centers[i] = center;
    }
    Tensor result = sums(Fold::squares, centers.data(), scale);
    T* values = mutable_data<T>(result);
    for (std::int64_t i = 0; i < size; ++i) {
      const double variance = std::max(values[i] / count_ - double{errors[i]} * errors[i], 0.0);
      values[i] = static_cast<T>(measure_ == Measure::variance ? variance * unscale * unscale
                                                               : std::sqrt(variance) * unscale);
    }
    return result;
  }

  const char* function_;
  const Tensor& x_;
  Reduction reduction_;
  Measure measure_;
  double count_;
  Tensor means_;
};

Tensor dispersion(const char* function, const Tensor& x, Reduction reduction, Measure measure) {
  const DType dtype = node(x).dtype;
  Tensor parts = visit<wide_floats>(real_dtype(folding_dtype(dtype)), [&](auto zero) {
    return Dispersion<decltype(zero)>(function, x, reduction, measure).compute();
  });
  if (!is_complex(dtype)) return in_dtype(std::move(parts), dtype);
  return measure == Measure::variance ? real(parts) + imag(parts) : abs(parts);
}

void dispersion_backward(Backward& step, Reduction reduction, Measure measure) {
  const Tensor x = widened(step.input(0));
  const auto kept = [&](const Tensor& reduced) {
    return in_dtype(with_kept_axes(reduced, reduction, x.shape()), x.dtype());
  };
  const double count = std::max(reduction.count_in(x.shape()), 1.0);
  const Axes axes = axes_of(reduction.axes);
  Tensor slope = x, grad = kept(step.grad());
  if (measure != Measure::norm) {
    // A finite deviation may come from elements of which only halves are finitely far from the
    // mean.
    if (measure == Measure::deviation) slope = x * 0.5;
    slope -= reduce_mean(slope, axes, true);
    slope -= reduce_mean(slope, axes, true);  // what rounding left in the first mean
    grad = grad * (2 / count);
  }
  if (measure != Measure::variance) slope = div_no_nan(slope, kept(step.output()));
  step.give(0, in_dtype(mul_no_nan(slope, grad), step.input_dtype(0)));
}

template <Measure measure, Reducer reduce>
struct Dispersing : Reducing<reduce> {
  static constexpr auto dtypes = inexact;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs | (measure == Measure::variance ? 0 : saves::outputs);
  static constexpr auto function = measure == Measure::norm       ? "norm"
                                   : measure == Measure::variance ? "reduce_variance"
                                                                  : "reduce_std";

  Tensor forward(const Tensor& x) const {
    return dispersion(function, x, this->reduction, measure);
  }
  void backward(Backward& step) const { dispersion_backward(step, this->reduction, measure); }
};

struct Norm : Dispersing<Measure::norm, norm> {
  static constexpr auto name = "EuclideanNorm";

  // A power of two keeps the squares in range.
  Tensor expand(const Tensors& inputs) const {
    const Tensor x = widened(inputs[0]);
    const Axes axes = axes_of(reduction.axes);
    const bool keepdims = reduction.keepdims, is_single = x.dtype() == float32;
    if (is_complex(x.dtype())) {
      return abs(complex(norm(real(x), axes, keepdims), norm(imag(x), axes, keepdims)));
    }
    const double large = is_single ? 0x1p40 : 0x1p450, step = is_single ? 0x1p86 : 0x1p600;
    const Tensor largest = reduce_max(abs(stop_gradient(x)), axes, keepdims);
    const Tensor one = scalar_tensor(function, 1.0, x.dtype());
    const Tensor scale = where(largest > large, 1 / step, where(largest < 1 / large, step, one));
    const Tensor squares = square(x * with_kept_axes(scale, reduction, x.shape()));
    return in_dtype(sqrt(reduce_sum(squares, axes, keepdims)) / scale, inputs[0].dtype());
  }
};

struct Variance : Dispersing<Measure::variance, reduce_variance> {
  static constexpr auto name = "ReduceVariance";
};

struct StandardDeviation : Dispersing<Measure::deviation, reduce_std> {
  static constexpr auto name = "ReduceStd";
};

struct LogSumExp : Reducing<reduce_logsumexp> {
  static constexpr auto name = "ReduceLogSumExp";
  static constexpr auto function = "reduce_logsumexp";
  static constexpr auto dtypes = floats;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs;

  // It subtracts the greatest element before `exp`, unless that would make inf - inf.
  Tensor forward(const Tensor& x) const {
    const Tensor shifts = fold(function, x, reduction, {Fold::max, folding_dtype(node(x).dtype)});
    visit<wide_floats>(node(shifts).dtype, [&](auto zero) {
      auto* values = mutable_data<decltype(zero)>(shifts);
      std::replace_if(
          values, values + node(shifts).size, [](auto value) { return std::isinf(value); }, zero);
    });
    return in_dtype(shifted_log_sum_exp(function, x, reduction, shifts) + shifts, node(x).dtype);
  }

  // The greatest terms are summed apart, as beside their 1 the others might round away.
  Tensor expand(const Tensors& inputs) const {
    const Tensor x = widened(inputs[0]), shifts = shifts_of(x);
    const Tensor terms = exp(x - shifts), is_greatest = x == shifts;
    const auto sum = [&](const Tensor& y) { return reduce_sum(y, axes_of(reduction.axes), true); };
    const Tensor excess = sum(where(is_greatest, terms, 0)) - 1 + sum(where(is_greatest, 0, terms));
    return in_dtype(reshape(log1p(excess) + shifts, reduction.shape_from(x.shape())),
                    inputs[0].dtype());
  }

  Tensor shifts_of(const Tensor& x) const {
    const Tensor greatest = reduce_max(stop_gradient(x), axes_of(reduction.axes), true);
    return where(is_inf(greatest), 0, greatest);
  }

  // The slope is the softmax. As exp(x - result) it would suffer the rounding of a large result.
  void backward(Backward& step) const {
    const Tensor x = widened(step.input(0));
    const Axes axes = axes_of(reduction.axes);
    const Tensor terms = exp(x - shifts_of(x));
    const Tensor grad = with_kept_axes(widened(step.grad()), reduction, x.shape());
    const Tensor factor = div_no_nan(grad, reduce_sum(terms, axes, true));
    step.give(0, in_dtype(mul_no_nan(terms, factor), step.input_dtype(0)));
  }
};

}  // namespace

Tensor shifted_log_sum_exp(const char* function, const Tensor& x, Reduction reduction,
                           const Tensor& shifts) {
  const DType dtype = folding_dtype(node(x).dtype);
  const void* centers = shifts.defined() ? data_of(shifts) : nullptr;
  const Tensor sums = fold(function, x, reduction, {Fold::exponentials, dtype, centers});
  Tensor result = log(sums);

  // A sum near 1 has rounded away the other terms, which matters unless a shift dwarfs them too.
  visit<wide_floats>(dtype, [&](auto zero) {
    using T = decltype(zero);
    Tensor careful;
    const T *sum = data_of<T>(sums), *shift = static_cast<const T*>(centers);
    for (std::int64_t i = 0, size = node(sums).size; i < size; ++i) {
      if (!(sum[i] < T{1 + 0x1p-6}) || sum[i] == 0) continue;
      if (shift != nullptr && std::abs(shift[i]) > T{0x1p-4}) continue;
      if (!careful.defined()) {
        Tensor shifted = widened(x);
        if (shift != nullptr) shifted = shifted - with_kept_axes(shifts, reduction, x.shape());
        const Tensor others = where(shifted < 0, exp(shifted), 0);
        careful = log1p(fold(function, others, reduction, {Fold::sum, dtype}));
      }
      mutable_data<T>(result)[i] = data_of<T>(careful)[i];
    }
  });
  return result;
}

void list_dispersion_ops(OpList& ops) { ops.add<Norm, Variance, StandardDeviation, LogSumExp>(); }

}  // namespace xtape::detail

namespace xtape {

Tensor norm(const Tensor& x, const Axes& axes, bool keepdims) {
  return detail::run_reduction<detail::Norm>(x, axes, keepdims);
}

Tensor reduce_variance(const Tensor& x, const Axes& axes, bool keepdims) {
  return detail::run_reduction<detail::Variance>(x, axes, keepdims);
}

Tensor reduce_std(const Tensor& x, const Axes& axes, bool keepdims) {
  return detail::run_reduction<detail::StandardDeviation>(x, axes, keepdims);
}

Tensor reduce_logsumexp(const Tensor& x, const Axes& axes, bool keepdims) {
  return detail::run_reduction<detail::LogSumExp>(x, axes, keepdims);
}

}  // namespace xtape
