// What the normalizations share: elements less their mean, over their standard deviation.
#include "ops/reduction/dispersion.hpp"
#include "ops/reduction/reducing.hpp"
#include "ops/terms.hpp"
#include "xtape/array.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

// Its outputs are the members of Standardized.
struct Standardize : Unlisted {
  static constexpr auto name = "Standardize", function = "standardize";
  static constexpr auto dtypes = wide_floats;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::outputs;
  AxisSet axes;
  double epsilon;

  void fields(Fields& field) { field.axes("axes", axes), field("epsilon", epsilon); }
  Tensors batch(Batch& rows) const { return run(Standardize{{}, axes << 1, epsilon}, rows[0]); }

  Tensor mean_by(Fold kind, const Tensor& x, const void* centers = nullptr) const {
    const Reduction along = {axes, true};
    return fold(function, x, along, {kind, x.dtype(), centers}) / along.count_in(x.shape());
  }

  // The second mean makes the center of equal elements exact. The third is what a center, being
  // rounded, cannot hold.
  Standardized measured(const Tensor& x, const Operand& floor) const {
    const Tensor rough = mean_of(function, x, {axes, true});
    const Tensor center = rough + mean_by(Fold::deviations, x, data_of(rough));
    Tensor centered = x - center;
    centered -= mean_by(Fold::sum, centered);
    const Tensor variance = mean_by(Fold::squares, centered);
    const Tensor inverse = rsqrt(add(variance, floor));
    return {std::move(centered) * inverse, inverse, center, variance};
  }

  Tensors forward(const Tensor& x) const {
    Standardized found = measured(x, epsilon);
    const bool is_single = x.dtype() == float32;
    const Tensor overflows = !is_finite(found.variance);
    const Tensor underflows = found.inverse > (is_single ? 0x1p50 : 0x1p450) && abs(found.mean) < 1;
    if (reduce_any(overflows || underflows).item<bool>()) {
      const Tensor step = scalar_tensor(function, is_single ? 0x1p86 : 0x1p600, x.dtype());
      const Tensor scale = where(overflows, 1 / step, where(underflows, step, 1));
      found = measured(x * scale, epsilon * scale * scale);
      found.inverse *= scale;
      found.mean /= scale;
      found.variance = found.variance / scale / scale;
    }
    return {std::move(found.unit), found.inverse, found.mean, found.variance};
  }

  void backward(Backward& step) const {
    const Tensor &unit = step.output(0), &inverse = step.output(1);
    const double share = 1 / Reduction{axes, true}.count_in(unit.shape());
    const auto mean = [&](const Tensor& x) { return reduce_mean(x, axes_of(axes), true); };
    Tensor result;
    if (const Tensor& grad = step.grad(0); grad.defined()) {
      result = (grad - mean(grad) - unit * mean(grad * unit)) * inverse;
    }
    if (const Tensor& grad = step.grad(1); grad.defined()) {
      add_term_to(result, unit * (grad * inverse * inverse * -share));
    }
    if (const Tensor& grad = step.grad(2); grad.defined()) {
      add_term_to(result, broadcast_to(grad * share, unit.shape()));
    }
    if (const Tensor& grad = step.grad(3); grad.defined()) {
      add_term_to(result, unit * (grad * (2 * share) / inverse));
    }
    step.give(0, std::move(result));
  }
};

}  // namespace

Standardized standardize(const Tensor& x, AxisSet axes, double epsilon) {
  Tensors outputs = run(Standardize{{}, axes, epsilon}, x);
  return {std::move(outputs[0]), outputs[1], outputs[2], outputs[3]};
}

}  // namespace xtape::detail
