// Softmax and its logarithm. Along the last axis they are fused kernels; along another, their
// formulas already run across contiguous elements.
#include "xtape/nn/softmax.hpp"

#include "core/parallel.hpp"
#include "nn/rows/rows.hpp"
#include "ops/reduction/reducing.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

bool runs_along_rows(const Shape& shape, int axis) {
  return static_cast<std::size_t>(axis) + 1 == shape.size();
}

template <bool is_log>
struct Softmax : Op {
  static constexpr auto name = is_log ? "LogSoftmax" : "Softmax";
  static constexpr auto function = is_log ? "log_softmax" : "softmax";
  static constexpr auto dtypes = floats;
  static constexpr bool widens_halves = true;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::outputs;
  int axis;

  Tensor forward(const Tensor& logits) const {
    if (runs_along_rows(node(logits).shape, axis)) {
      const kernels::SoftmaxKernels& table = softmax_kernels(logits);
      Tensor result = allocate_like(logits);
      run_on_rows(is_log ? table.log_softmax : table.softmax, result, packed(logits));
      return result;
    }
    const Tensor shifted = logits - reduce_max(logits, axis, true);
    if (is_log) {
      const Reduction along = {AxisSet{1} << axis, true};
      return shifted - log(fold(function, shifted, along, {Fold::exponentials, logits.dtype()}));
    }
    const Tensor terms = exp(shifted);
    return terms * reciprocal(reduce_sum(terms, axis, true));
  }

  void backward(Backward& step) const {
    const Tensor y = widened(step.output());
    const Tensor grad = widened(step.grad());
    Tensor result;
    if (runs_along_rows(y.shape(), axis) && !is_recording()) {
      const kernels::SoftmaxKernels& table = softmax_kernels(y);
      const Tensor grads = packed(grad);
      result = allocate_like(y);
      run_on_rows(is_log ? table.log_softmax_gradient : table.softmax_gradient, result, packed(y),
                  &grads);
    } else if (is_log) {
      result = grad - exp(y) * reduce_sum(grad, axis, true);
    } else {
      result = (grad - reduce_sum(grad * y, axis, true)) * y;
    }
    step.give(0, in_dtype(std::move(result), step.input_dtype(0)));
  }

  Attrs attributes() const { return {{"axis", std::int64_t{axis}}}; }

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
