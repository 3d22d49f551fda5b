// Layer normalization. The gradient measures each row again, which costs little while it is cached.
#include "xtape/nn/normalization.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "kernels/layer_norm.hpp"
#include "nn/rows/rows.hpp"
#include "ops/reduction/reducing.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

// The packed inputs, as the kernels take them.
class Rows {
 public:
  Rows(const Tensor& x, const Tensor& scale, double epsilon)
      : x_(packed(x)), scale_(packed(scale)), length_(node(x).shape.back()), epsilon_(epsilon) {}

  int64_t count() const { return node(x_).size / length_; }
  double nanoseconds_each() const { return 10 + 0.2 * static_cast<double>(length_); }

  const kernels::LayerNormKernels& kernels() const {
    return kernel_for(kernels::layer_norm_table(width_for_rows(x_)), node(x_).dtype);
  }

  // A row of any contiguous tensor whose rows are like these.
  char* row(const Tensor& rows, int64_t index) const {
    return mutable_data<char>(rows) +
           index * length_ * static_cast<int64_t>(dtype_size(node(x_).dtype));
  }

  kernels::NormRows range(int64_t begin, int64_t end) const {
    return {row(x_, begin), data_of(scale_), end - begin, length_, epsilon_};
  }

 private:
  Tensor x_, scale_;
  int64_t length_;
  double epsilon_;
};

struct LayerNorm : Op {
  static constexpr auto name = "LayerNorm";
  static constexpr auto function = "layer_norm";
  static constexpr auto dtypes = floats;
  static constexpr bool widens_halves = true;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::input(0) | saves::input(1);
  double epsilon;

  Tensor forward(const Tensor& x, const Tensor& scale, const Tensor& offset) const {
    check_same_dtype(function, x, scale, "x and scale");
    check_same_dtype(function, x, offset, "x and offset");
    check_has_rows(function, x, "x");
    const Shape row = {x.shape().back()};
    if (scale.shape() != row || offset.shape() != row) {
      fail<ShapeError>(function, "expected scale and offset of shape ", row, " for x of shape ",
                       x.shape(), ", got ", scale.shape(), " and ", offset.shape());
    }
    if (!(epsilon >= 0)) fail<ValueError>(function, "expected epsilon >= 0, got ", epsilon);
    Tensor result = allocate_like(x);
    if (x.size() == 0) return result;
    const Rows rows(x, scale, epsilon);
    const Tensor offsets = packed(offset);
    parallel_for(rows.count(), rows.nanoseconds_each(), [&](int64_t begin, int64_t end) {
      rows.kernels().forward(rows.row(result, begin), rows.range(begin, end), data_of(offsets));
    });
    return result;
  }

  void backward(Backward& step) const {
    const Tensor x = widened(step.input(0));
    const Tensor scale = widened(step.input(1));
    const Tensor grad = widened(step.grad());
    Tensor results[3];
    if (is_recording() || x.size() == 0) {
      gradients_by_formula(results, x, scale, grad);
    } else {
      fused_gradients(results, x, scale, packed(grad));
    }
    for (int input = 0; input < 3; ++input) {
      if (step.needs(input)) {
        step.give(input, in_dtype(std::move(results[input]), step.input_dtype(input)));
      }
    }
  }

  void gradients_by_formula(Tensor* results, const Tensor& x, const Tensor& scale,
                            const Tensor& grad) const {
    const auto mean = [](const Tensor& rows) { return reduce_mean(rows, -1, true); };
    const Tensor rough = x - mean(x);
    const Tensor centered = rough - mean(rough);
    const Tensor inverse = rsqrt(mean(square(centered)) + epsilon);
    const Tensor unit = centered * inverse;
    const Tensor scaled = grad * scale;
    const Axes leading = axes_of((AxisSet{1} << (x.rank() - 1)) - 1);
    results[0] = (scaled - mean(scaled) - unit * mean(scaled * unit)) * inverse;
    results[1] = reduce_sum(grad * unit, leading);
    results[2] = reduce_sum(grad, leading);
  }

  // Each block of rows sums into a place of its own, so the thread count changes nothing.
  void fused_gradients(Tensor* results, const Tensor& x, const Tensor& scale,
                       const Tensor& grad) const {
    constexpr int64_t block = 64;
    const Rows rows(x, scale, epsilon);
    const int64_t count = rows.count(), blocks = divide_up(count, block);
    const int64_t length = scale.size();
    results[0] = allocate_like(x);
    Tensor sums = allocate(function, x.dtype(), {blocks, 2, length});
    parallel_for(blocks, 2 * block * rows.nanoseconds_each(), [&](int64_t index, int64_t end) {
      for (; index < end; ++index) {
        const int64_t first = index * block;
        rows.kernels().backward(rows.row(results[0], first), rows.row(sums, 2 * index),
                                rows.range(first, std::min(first + block, count)),
                                rows.row(grad, first));
      }
    });
    if (blocks > 1) sums = reduce_sum(sums, 0);
    results[1] = contiguous_view(sums, {length});
    results[2] = contiguous_view(sums, {length}, length);
  }

  Attrs attributes() const { return {{"epsilon", epsilon}}; }

  static Tensors call(const Call& call) {
    call.expect_inputs(3, 3);
    return {
        nn::layer_norm(call.input(0), call.input(1), call.input(2), call.real("epsilon", 1e-5))};
  }
};

}  // namespace

void list_normalization_ops(OpList& ops) { ops.add<LayerNorm>(); }

}  // namespace xtape::detail

namespace xtape::nn {

Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& offset, double epsilon) {
  return detail::run(detail::LayerNorm{{}, epsilon}, x, scale, offset);
}

}  // namespace xtape::nn
