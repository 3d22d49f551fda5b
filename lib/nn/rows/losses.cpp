// The cross-entropies. As ops they take the logits first, as TensorFlow's do. They save only their
// inputs: recomputing the softmax of a cached row costs about as much as reading it back.
#include "xtape/nn/losses.hpp"

#include <algorithm>

#include "core/map.hpp"
#include "kernels/elementwise.hpp"
#include "nn/rows/rows.hpp"
#include "ops/reduction/reducing.hpp"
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

// What the two softmax losses share. `Self` has `kernel_labels`, `slope` and two kernels.
template <class Self>
struct SoftmaxLoss : Loss {
  static Tensor losses(const Tensor& logits, const Tensor& labels) {
    const Shape& shape = node(logits).shape;
    const DType dtype = node(logits).dtype;
    const Tensor rows = Self::kernel_labels(logits, labels);
    Tensor result = allocate(Self::function, dtype, subshape(shape, 0, shape.size() - 1));
    run_on_rows(softmax_kernels(logits).*Self::loss_kernel, result, packed(logits), &rows);
    return result;
  }

  static void give_logits_gradient(Backward& step) {
    const Tensor logits = widened(step.input(0));
    const Tensor labels = widened(step.input(1));
    const Tensor grads = widened(step.grad());
    Tensor result;
    if (is_recording()) {
      result = mul_no_nan(Self::slope(logits, labels), expand_dims(grads, -1));
    } else {
      const Tensor rows = Self::kernel_labels(logits, labels), row_grads = packed(grads);
      result = allocate_like(logits);
      run_on_rows(softmax_kernels(logits).*Self::gradient_kernel, result, packed(logits), &rows,
                  &row_grads);
    }
    step.give(0, in_dtype(std::move(result), step.input_dtype(0)));
  }

  // TensorFlow's op has a second output: the gradient of each loss in its logits.
  static Tensors call(const Call& call) {
    call.expect_inputs(2, 2);
    const Tensor &logits = call.input(0), &labels = call.input(1);
    return {Self::apply(labels, logits),
            in_dtype(Self::slope(widened(logits), widened(labels)), logits.dtype())};
  }
};

struct DenseLoss : SoftmaxLoss<DenseLoss> {
  static constexpr auto name = "SoftmaxCrossEntropyWithLogits";
  static constexpr auto function = "softmax_cross_entropy_with_logits";
  static constexpr auto loss_kernel = &kernels::SoftmaxKernels::dense_loss;
  static constexpr auto gradient_kernel = &kernels::SoftmaxKernels::dense_loss_gradient;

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

  static Tensor slope(const Tensor& logits, const Tensor& labels) {
    return mul_no_nan(nn::softmax(logits), reduce_sum(labels, -1, true)) - labels;
  }

  Tensor forward(const Tensor& logits, const Tensor& labels) const {
    return losses(logits, labels);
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
  static constexpr auto function = "sparse_softmax_cross_entropy_with_logits";
  static constexpr auto loss_kernel = &kernels::SoftmaxKernels::sparse_loss;
  static constexpr auto gradient_kernel = &kernels::SoftmaxKernels::sparse_loss_gradient;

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

  static Tensor slope(const Tensor& logits, const Tensor& labels) {
    return nn::softmax(logits) - one_hot(labels, logits.shape().back(), {1, 0, -1, logits.dtype()});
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

struct SigmoidLoss : Loss {
  static constexpr auto name = "SigmoidCrossEntropyWithLogits";
  static constexpr auto function = "sigmoid_cross_entropy_with_logits";
  static constexpr auto calculus = Calculus::elementwise;

  Tensor forward(const Tensor& logits, const Tensor& labels) const {
    check_same_dtype(function, logits, labels, logits_and_labels);
    const DType dtype = node(logits).dtype;
    return map({function, kernel_for(kernels::activation_kernels().sigmoid_loss, dtype), dtype, 1},
               labels, logits);
  }

  void backward(Backward& step) const {
    const Tensor logits = widened(step.input(0));
    const Tensor labels = widened(step.input(1));
    const Tensor grad = widened(step.grad());
    if (step.needs(0)) {
      const DType dtype = node(logits).dtype;
      const Mapping fused = {function,
                             kernel_for(kernels::activation_kernels().sigmoid_loss_gradient, dtype),
                             dtype, 0.5F};
      step.give(0, in_dtype(is_recording() ? mul_no_nan(sigmoid(logits) - labels, grad)
                                           : map(fused, labels, logits, grad),
                            step.input_dtype(0)));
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
