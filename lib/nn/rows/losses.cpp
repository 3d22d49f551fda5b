// The cross-entropies. As ops they take the logits first, as TensorFlow's do. They save only their
// inputs: recomputing the softmax of a cached row costs about as much as reading it back.
#include "xtape/nn/losses.hpp"

#include <algorithm>

#include "core/map.hpp"
#include "kernels/elementwise.hpp"
#include "nn/rows/rows.hpp"
#include "ops/elementwise/elementwise_op.hpp"
#include "ops/elementwise/slopes.hpp"
#include "ops/reduction/reducing.hpp"
#include "ops/terms.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/nn/softmax.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

constexpr auto logits_and_labels = "logits and labels";

struct Loss : Op {
  static constexpr auto dtypes = floats;
  static constexpr bool widens_halves = true;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs;
};

// The formula of SoftmaxLossGrad for dense labels. That for sparse ones would not check them.
struct DenseSlopes : Unlisted {
  static Tensor expand(const Tensors& in) {
    const Tensor probabilities = nn::softmax(in[0]), &labels = in[1];
    const auto spread_sum = [&](const Tensor& x) {
      return mul_no_nan(probabilities, reduce_sum(x, -1, true));
    };
    // The slopes sum to 0. What they are off by, rounding took from the likeliest class.
    const Tensor rough = spread_sum(labels) - labels;
    return mul_no_nan(rough - spread_sum(rough), expand_dims(in[2], -1));
  }
};

// Takes the logits, the labels and the gradient of each loss, and gives that of the logits:
// (softmax * the sum of the labels - labels) * gradient.
template <class Of>
struct SoftmaxLossGrad : Of::GradientBase {
  static constexpr auto name = Of::gradient_name;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto batching = Batching::leading;
  static constexpr auto saved = saves::inputs;

  static Tensor forward(const Tensor& logits, const Tensor& labels, const Tensor& grads) {
    const Tensor rows = Of::kernel_labels(logits, labels), row_grads = packed(grads);
    Tensor result = allocate_like(logits);
    run_on_rows(softmax_kernels(logits).*Of::gradient_kernel, result, packed(logits), &rows,
                &row_grads);
    return result;
  }

  // How the result changes with the logits. It is symmetric, so it serves both modes.
  static Tensor curvature(const Recorded& op, const Tensor& direction) {
    const Tensor &logits = op.input(0), &labels = op.input(1);
    Tensor weights = op.input(2);
    if (is_differentiable(labels.dtype())) weights = weights * reduce_sum(labels, -1);
    return mul_no_nan(softmax_gradient(nn::softmax(logits), direction, logits.rank() - 1),
                      expand_dims(weights, -1));
  }

  static void backward(Backward& step) {
    const Tensor &logits = step.input(0), &labels = step.input(1), &outer = step.grad();
    if (step.needs(0)) step.give(0, curvature(step, outer));
    if (step.needs(1)) {
      const Tensor mean = reduce_sum(nn::softmax(logits) * outer, -1, true);
      step.give(1, mul_no_nan(mean - outer, expand_dims(step.input(2), -1)));
    }
    if (step.needs(2)) step.give(2, reduce_sum(mul_no_nan(Of::slope(logits, labels), outer), -1));
  }

  static Tensor tangent(const Recorded& op, const Tensor* tangents) {
    const Tensor &logits = op.input(0), &labels = op.input(1);
    Tensor result;
    if (tangents[0].defined()) result = curvature(op, tangents[0]);
    if (tangents[1].defined()) {
      add_term_to(result, run(SoftmaxLossGrad{}, logits, tangents[1], op.input(2)));
    }
    if (tangents[2].defined()) {
      add_term_to(result, run(SoftmaxLossGrad{}, logits, labels, tangents[2]));
    }
    return result;
  }
};

// What the two softmax losses share. `Self` has `kernel_labels`, two kernels, and the name and base
// of its gradient's op.
template <class Self>
struct SoftmaxLoss : Loss {
  static constexpr auto batching = Batching::leading;

  static Tensor losses(const Tensor& logits, const Tensor& labels) {
    const Shape& shape = node(logits).shape;
    const DType dtype = node(logits).dtype;
    const Tensor rows = Self::kernel_labels(logits, labels);
    Tensor result = allocate(Self::function, dtype, subshape(shape, 0, shape.size() - 1));
    run_on_rows(softmax_kernels(logits).*Self::loss_kernel, result, packed(logits), &rows);
    return result;
  }

  // The gradient of each loss in its logits.
  static Tensor slope(const Tensor& logits, const Tensor& labels) {
    const Shape rows = subshape(logits.shape(), 0, logits.shape().size() - 1);
    return run(SoftmaxLossGrad<Self>{}, logits, labels, ones(rows, logits.dtype()));
  }

  static void give_logits_gradient(Backward& step) {
    Tensor result = run(SoftmaxLossGrad<Self>{}, widened(step.input(0)), widened(step.input(1)),
                        widened(step.grad()));
    step.give(0, in_dtype(std::move(result), step.input_dtype(0)));
  }

  static Tensor tangent(const Recorded& op, const Tensor* tangents) {
    const Tensor logits = widened(op.input(0));
    Tensor terms;
    if (tangents[0].defined()) {
      terms = mul_no_nan(slope(logits, widened(op.input(1))), widened(tangents[0]));
    }
    if (tangents[1].defined()) {
      add_term_to(terms, mul_no_nan(nn::log_softmax(logits), -widened(tangents[1])));
    }
    return in_dtype(reduce_sum(terms, -1), op.output_dtype());
  }

  // TensorFlow's op has a second output: the gradient of each loss in its logits.
  static Tensors call(const Call& call) {
    call.expect_inputs(2, 2);
    const Tensor &logits = call.input(0), &labels = call.input(1);
    const Tensor losses = Self::apply(labels, logits);
    const Shape shape = joined(losses.shape(), {logits.dim(-1)});
    const auto whole = [&](const Tensor& x) {
      return is_differentiable(x.dtype()) ? broadcast_to(widened(x), shape) : x;
    };
    return {losses, in_dtype(slope(whole(logits), whole(labels)), logits.dtype())};
  }
};

struct DenseLoss : SoftmaxLoss<DenseLoss> {
  static constexpr auto name = "SoftmaxCrossEntropyWithLogits";
  static constexpr auto gradient_name = "SoftmaxCrossEntropyWithLogitsGrad";
  static constexpr auto function = "softmax_cross_entropy_with_logits";
  static constexpr auto loss_kernel = &kernels::SoftmaxKernels::dense_loss;
  static constexpr auto gradient_kernel = &kernels::SoftmaxKernels::dense_loss_gradient;
  using GradientBase = DenseSlopes;

  static Tensor apply(const Tensor& labels, const Tensor& logits) {
    check_defined(function, labels);
    check_defined(function, logits);
    check_dtype(function, logits.dtype(), dtypes);
    check_same_dtype(function, logits, labels, logits_and_labels);
    check_has_rows(function, logits, "logits");
    if (labels.shape() == logits.shape()) return run(DenseLoss{}, logits, labels);
    // A column of class numbers, passed by mistake, must not broadcast along the classes.
    if (labels.rank() == 0 || labels.shape().back() != logits.shape().back()) {
      fail<ShapeError>(function, "expected labels and logits with the same last dimension, got ",
                       labels.shape(), " and ", logits.shape());
    }
    const Shape shape = broadcast_shapes(function, labels.shape(), logits.shape());
    return run(DenseLoss{}, broadcast_to(logits, shape), broadcast_to(labels, shape));
  }

  static Tensor kernel_labels(const Tensor& /*logits*/, const Tensor& labels) {
    return packed(labels);
  }

  Tensor forward(const Tensor& logits, const Tensor& labels) const {
    return losses(logits, labels);
  }

  static Tensor expand(const Tensors& in) {
    const Tensor terms = mul_no_nan(-nn::log_softmax(widened(in[0])), widened(in[1]));
    return in_dtype(reduce_sum(terms, -1), in[0].dtype());
  }

  void backward(Backward& step) const {
    if (step.needs(0)) give_logits_gradient(step);
    if (!step.needs(1)) return;
    const Tensor log_probabilities = nn::log_softmax(widened(step.input(0)));
    const Tensor grads = expand_dims(-widened(step.grad()), -1);
    step.give(1, in_dtype(mul_no_nan(log_probabilities, grads), step.input_dtype(1)));
  }
};

struct SparseLoss : SoftmaxLoss<SparseLoss> {
  static constexpr auto name = "SparseSoftmaxCrossEntropyWithLogits";
  static constexpr auto gradient_name = "SparseSoftmaxCrossEntropyWithLogitsGrad";
  static constexpr auto function = "sparse_softmax_cross_entropy_with_logits";
  static constexpr auto loss_kernel = &kernels::SoftmaxKernels::sparse_loss;
  static constexpr auto gradient_kernel = &kernels::SoftmaxKernels::sparse_loss_gradient;
  using GradientBase = Unlisted;

  static Tensor apply(const Tensor& labels, const Tensor& logits) {
    check_defined(function, labels);
    check_dtype(function, labels.dtype(), integers, "the labels' dtype");
    return run(SparseLoss{}, logits, labels);
  }

  static Tensor kernel_labels(const Tensor& logits, const Tensor& labels) {
    Tensor wide = node(labels).dtype == int64 ? packed(labels) : converted(labels, int64);
    const std::int64_t classes = node(logits).shape.back();
    const auto* label = data_of<std::int64_t>(wide);
    for (const auto* end = label + node(wide).size; label != end; ++label) {
      if (*label < 0 || *label >= classes) {
        fail<ValueError>(function, "expected labels in [0, ", classes, "), got ", *label);
      }
    }
    return wide;
  }

  Tensor forward(const Tensor& logits, const Tensor& labels) const {
    check_has_rows(function, logits, "logits");
    const Shape& shape = node(logits).shape;
    const Shape& given = node(labels).shape;
    if (!std::equal(given.begin(), given.end(), shape.begin(), shape.end() - 1)) {
      fail<ShapeError>(function, "expected labels of shape ", subshape(shape, 0, shape.size() - 1),
                       " for logits of shape ", shape, ", got ", given);
    }
    return losses(logits, labels);
  }

  void backward(Backward& step) const { give_logits_gradient(step); }
};

// The sigmoid loss is written around the label that a logit's sign predicts, so that nothing large
// cancels.
struct Prediction {
  Tensor is_one;
  Tensor miss;  // the prediction less the label
  Tensor odds;  // against the prediction

  Prediction(const Tensor& logits, const Tensor& labels)
      : is_one(logits > 0),
        miss(cast(is_one, labels.dtype()) - labels),
        odds(exp(where(is_one, -logits, logits))) {}
};

// Takes the logits, the labels and the gradient, and gives (sigmoid(logits) - labels) * gradient.
struct SigmoidLossGrad : Unlisted {
  static constexpr auto name = "SigmoidCrossEntropyWithLogitsGrad";
  static constexpr auto calculus = Calculus::elementwise;
  static constexpr auto batching = Batching::elementwise;
  static constexpr auto saved = saves::inputs;

  static Tensor forward(const Tensor& logits, const Tensor& labels, const Tensor& grad) {
    const DType dtype = node(logits).dtype;
    const auto kernel = kernel_for(kernels::activation_kernels().sigmoid_loss_gradient, dtype);
    return map({function, kernel, dtype, 0.5F}, labels, logits, grad);
  }

  static Tensor expand(const Tensors& in) {
    const Prediction guess(in[0], in[1]);
    const Tensor doubt = guess.odds / (guess.odds + 1);
    return mul_no_nan(guess.miss + where(guess.is_one, -doubt, doubt), in[2]);
  }

  static void backward(Backward& step) {
    const Tensor &logits = step.input(0), &grad = step.input(2), &outer = step.grad();
    if (step.needs(0)) {
      step.give(0, absorbing_multiply(sigmoid_slope(logits), absorbing_multiply(grad, outer)));
    }
    if (step.needs(1)) step.give(1, -absorbing_multiply(grad, outer));
    if (step.needs(2)) step.give(2, run(SigmoidLossGrad{}, logits, step.input(1), outer));
  }
};

struct SigmoidLoss : Loss {
  static constexpr auto name = "SigmoidCrossEntropyWithLogits";
  static constexpr auto function = "sigmoid_cross_entropy_with_logits";
  static constexpr auto calculus = Calculus::elementwise;
  static constexpr auto batching = Batching::elementwise;

  Tensor forward(const Tensor& logits, const Tensor& labels) const {
    check_same_dtype(function, logits, labels, logits_and_labels);
    const DType dtype = node(logits).dtype;
    return map({function, kernel_for(kernels::activation_kernels().sigmoid_loss, dtype), dtype, 1},
               labels, logits);
  }

  static Tensor expand(const Tensors& in) {
    const Tensor logits = widened(in[0]);
    const Prediction guess(logits, widened(in[1]));
    return in_dtype(mul_no_nan(logits, guess.miss) + log1p(guess.odds), in[0].dtype());
  }

  void backward(Backward& step) const {
    const Tensor logits = widened(step.input(0));
    const Tensor labels = widened(step.input(1));
    const Tensor grad = widened(step.grad());
    if (step.needs(0)) {
      step.give(0, in_dtype(run(SigmoidLossGrad{}, logits, labels, grad), step.input_dtype(0)));
    }
    if (step.needs(1)) step.give(1, in_dtype(mul_no_nan(-logits, grad), step.input_dtype(1)));
  }
};

}  // namespace

void list_loss_ops(OpList& ops) { ops.add<DenseLoss, SparseLoss, SigmoidLoss>(); }

}  // namespace xtape::detail

namespace xtape::nn {

Tensor softmax_cross_entropy_with_logits(const Tensor& labels, const Tensor& logits) {
  return detail::DenseLoss::apply(labels, logits);
}

Tensor sparse_softmax_cross_entropy_with_logits(const Tensor& labels, const Tensor& logits) {
  return detail::SparseLoss::apply(labels, logits);
}

Tensor sigmoid_cross_entropy_with_logits(const Tensor& labels, const Tensor& logits) {
  return detail::run(detail::SigmoidLoss{}, logits, labels);
}

}  // namespace xtape::nn
