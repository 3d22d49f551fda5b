// Softmax and its logarithm. Along the last axis they are fused kernels; along another, their
// formulas already run across contiguous elements.
#include "xtape/nn/softmax.hpp"

#include "core/parallel.hpp"
#include "nn/rows/rows.hpp"
#include "ops/reduction/dispersion.hpp"
#include "ops/reduction/reducing.hpp"
#include "ops/terms.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

bool runs_along_rows(const Shape& shape, int axis) {
  return static_cast<std::size_t>(axis) + 1 == shape.size();
}

// `x` less its mean under the probabilities. Where one of them is nearly 1, rounding leaves nothing
// of that element's difference, and the second mean restores it.
Tensor centered(const Tensor& x, const Tensor& probabilities, int axis) {
  const Tensor rough = x - reduce_sum(x * probabilities, axis, true);
  const Tensor lost = reduce_sum(rough * probabilities, axis, true);
  return rough - where(is_finite(lost), lost, 0);
}

// Takes the result of Softmax and its gradient, and gives the gradient of the logits.
template <bool is_log>
struct SoftmaxGrad : Unlisted {
  static constexpr auto name = is_log ? "LogSoftmaxGrad" : "SoftmaxGrad";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs;
  int axis;

  void fields(Fields& field) { field("axis", axis); }
  Tensor batch(Batch& rows) const { return run(SoftmaxGrad{{}, axis + 1}, rows.all_mapped()); }

  Tensor sum(const Tensor& x) const { return reduce_sum(x, axis, true); }

  Tensor forward(const Tensor& y, const Tensor& grad) const {
    if (!runs_along_rows(node(y).shape, axis)) return expand({y, grad});
    const kernels::SoftmaxKernels& table = softmax_kernels(y);
    const Tensor grads = packed(grad);
    Tensor result = allocate_like(y);
    run_on_rows(is_log ? table.log_softmax_gradient : table.softmax_gradient, result, packed(y),
                &grads);
    return result;
  }

  Tensor expand(const Tensors& in) const {
    const Tensor &y = in[0], &grad = in[1];
    if (!is_log) return centered(grad, y, axis) * y;
    // The result sums to 0. What it is off by, rounding took from the likeliest element.
    const Tensor probabilities = exp(y);
    const Tensor rough = grad - mul_no_nan(sum(grad), probabilities);
    return rough - mul_no_nan(sum(rough), probabilities);
  }

  void backward(Backward& step) const {
    const Tensor &y = step.input(0), &grad = step.input(1), &outer = step.grad();
    if (is_log) {
      const Tensor probabilities = exp(y);
      if (step.needs(0)) step.give(0, outer * probabilities * -sum(grad));
      if (step.needs(1)) step.give(1, centered(outer, probabilities, axis));
    } else {
      if (step.needs(0)) step.give(0, outer * (grad - sum(grad * y)) - grad * sum(outer * y));
      if (step.needs(1)) step.give(1, run(*this, y, outer));
    }
  }

  Tensor tangent(const Recorded& op, const Tensor* tangents) const {
    const Tensor &y = op.input(0), &grad = op.input(1), &dy = tangents[0];
    Tensor result;
    if (dy.defined()) {
      result =
          is_log ? dy * exp(y) * -sum(grad) : dy * centered(grad, y, axis) - y * sum(dy * grad);
    }
    if (tangents[1].defined()) add_term_to(result, run(*this, y, tangents[1]));
    return result;
  }
};

template <bool is_log>
struct Softmax : Op {
  static constexpr auto name = is_log ? "LogSoftmax" : "Softmax";
  static constexpr auto function = is_log ? "log_softmax" : "softmax";
  static constexpr auto dtypes = floats;
  static constexpr bool widens_halves = true;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::outputs;
  int axis;

  void fields(Fields& field) { field("axis", axis); }
  Tensor batch(Batch& rows) const { return run(Softmax{{}, axis + 1}, rows[0]); }

  Tensor forward(const Tensor& logits) const {
    if (runs_along_rows(node(logits).shape, axis)) {
      const kernels::SoftmaxKernels& table = softmax_kernels(logits);
      Tensor result = allocate_like(logits);
      run_on_rows(is_log ? table.log_softmax : table.softmax, result, packed(logits));
      return result;
    }
    if (!is_log) return expand({logits});
    const Tensor shifted = logits - reduce_max(logits, axis, true);
    return shifted - shifted_log_sum_exp(function, shifted, {AxisSet{1} << axis, true}, {});
  }

  Tensor expand(const Tensors& in) const {
    const auto sum = [&](const Tensor& x) { return reduce_sum(x, axis, true); };
    const Tensor logits = widened(in[0]);
    const Tensor shifted = logits - reduce_max(logits, axis, true), terms = exp(shifted);
    if (!is_log) return in_dtype(terms * reciprocal(sum(terms)), in[0].dtype());
    // The greatest terms are 1, which would swamp small ones, so they are counted apart.
    const Tensor greatest = cast(shifted == 0, logits.dtype());
    return in_dtype(shifted - log1p(sum(terms - greatest) + (sum(greatest) - 1)), in[0].dtype());
  }

  void backward(Backward& step) const {
    Tensor result =
        run(SoftmaxGrad<is_log>{{}, axis}, widened(step.output()), widened(step.grad()));
    step.give(0, in_dtype(std::move(result), step.input_dtype(0)));
  }

  Tensor tangent(const Recorded& op, const Tensor* tangents) const {
    const Tensor y = widened(op.output()), dx = widened(tangents[0]);
    return in_dtype(is_log ? centered(dx, exp(y), axis) : softmax_gradient(y, dx, axis),
                    op.output_dtype());
  }

  static Tensor apply(const Tensor& logits, std::int64_t axis) {
    check_defined(function, logits);
    return run(Softmax{{}, normalize_axis(function, axis, logits.rank())}, logits);
  }

  static Tensors call(const Call& call) {
    call.expect_inputs(1, 1);
    return {apply(call.input(0), call.integer("axis", -1))};
  }
};

}  // namespace

void run_on_rows(kernels::RowKernel kernel, const Tensor& out, const Tensor& x, const Tensor* other,
                 const Tensor* row_grads) {
  if (node(out).size == 0) return;
  const Shape& shape = node(x).shape;
  const std::int64_t length = shape.back();
  const auto row_of = [&](const Tensor* rows, std::int64_t index) -> char* {
    if (rows == nullptr) return nullptr;
    const Node& whole = node(*rows);
    const std::int64_t first = whole.shape.size() == shape.size() ? index * length : index;
    return mutable_data<char>(*rows) + first * static_cast<std::int64_t>(dtype_size(whole.dtype));
  };
  const double nanoseconds = 8 + 0.4 * static_cast<double>(length);
  parallel_for(product(shape, 0, shape.size() - 1), nanoseconds,
               [&](std::int64_t begin, std::int64_t end) {
                 kernel({row_of(&out, begin), row_of(&x, begin), row_of(other, begin),
                         row_of(row_grads, begin), end - begin, length});
               });
}

Tensor softmax_gradient(const Tensor& probabilities, const Tensor& grad, int axis) {
  return run(SoftmaxGrad<false>{{}, axis}, probabilities, grad);
}

void list_softmax_ops(OpList& ops) { ops.add<Softmax<false>, Softmax<true>>(); }

}  // namespace xtape::detail

namespace xtape::nn {

Tensor softmax(const Tensor& logits, int axis) {
  return detail::Softmax<false>::apply(logits, axis);
}

Tensor log_softmax(const Tensor& logits, int axis) {
  return detail::Softmax<true>::apply(logits, axis);
}

}  // namespace xtape::nn
