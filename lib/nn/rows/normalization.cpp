// Layer normalization. The gradient measures each row again, which costs little while it is cached.
#include "xtape/nn/normalization.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "kernels/layer_norm.hpp"
#include "nn/rows/rows.hpp"
#include "ops/reduction/dispersion.hpp"
#include "ops/reduction/reducing.hpp"
#include "ops/terms.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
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

// The gradients of x, the scale and the offset.
Tensors gradients_of(const Tensor& x, const Tensor& scale, const Tensor& grad, double epsilon);

// How the standardized rows of `x` change in a direction. Their Jacobian is symmetric.
Tensor change_of_unit(const Tensor& x, const Tensor& direction, double epsilon) {
  return std::move(gradients_of(x, ones({x.dim(-1)}, x.dtype()), direction, epsilon)[0]);
}

// The standardized rows alone.
Tensor unit_of(const Tensor& x, double epsilon) {
  const Shape row = {x.dim(-1)};
  return nn::layer_norm(x, ones(row, x.dtype()), zeros(row, x.dtype()), epsilon);
}

Standardized standardize_rows(const Tensor& x, double epsilon) {
  return standardize(x, AxisSet{1} << (x.rank() - 1), epsilon);
}

// The sum along the axes from `first` on, but for the last.
Tensor sum_of_rows(const Tensor& x, int first = 0) {
  Axes axes;
  for (int axis = first; axis < x.rank() - 1; ++axis) axes.push_back(axis);
  return reduce_sum(x, axes);
}

// Takes x, the scale and the gradient of the result.
struct LayerNormGrad : Unlisted {
  static constexpr auto name = "LayerNormGrad";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs | saves::outputs;
  double epsilon;

  void fields(Fields& field) { field("epsilon", epsilon); }

  // Each block of rows sums into a place of its own, so the thread count changes nothing.
  Tensors forward(const Tensor& x, const Tensor& scale, const Tensor& grad) const {
    Tensors results(3);
    results[0] = allocate_like(x);
    if (x.size() == 0) return {results[0], zeros_like(scale), zeros_like(scale)};
    constexpr int64_t block = 64;
    const Rows rows(x, scale, epsilon);
    const Tensor grads = packed(grad);
    const int64_t count = rows.count(), blocks = divide_up(count, block);
    const int64_t length = scale.size();
    Tensor sums = allocate(function, x.dtype(), {blocks, 2, length});
    parallel_for(blocks, 2 * block * rows.nanoseconds_each(), [&](int64_t index, int64_t end) {
      for (; index < end; ++index) {
        const int64_t first = index * block;
        rows.kernels().backward(rows.row(results[0], first), rows.row(sums, 2 * index),
                                rows.range(first, std::min(first + block, count)),
                                rows.row(grads, first));
      }
    });
    if (blocks > 1) sums = reduce_sum(sums, 0);
    results[1] = contiguous_view(sums, {length});
    results[2] = contiguous_view(sums, {length}, length);
    return results;
  }

  // The kernel's sums would run through all the calls, so they are taken again for each.
  Tensors batch(Batch& rows) const {
    const Tensor x = rows.mapped(0), grad = rows.mapped(2);
    const Tensor of_x =
        rows.is_mapped(1)
            ? change_of_unit(x, grad * rows.aligned(1, rows.row_shape().size()), epsilon)
            : gradients_of(x, rows[1], grad, epsilon)[0];
    return {of_x, sum_of_rows(grad * unit_of(rows[0], epsilon), 1), sum_of_rows(grad, 1)};
  }

  // How the first output changes as x moves by `dx`, which moves the standardized rows by `dunit`.
  static Tensor curvature(const Recorded& op, const Standardized& rows, const Tensor& dx,
                          const Tensor& dunit) {
    const Tensor &scale = op.input(1), &grad = op.input(2), &slope = op.output(0);
    const auto along = [&](const Tensor& a, const Tensor& b) {
      return reduce_mean(a * b, -1, true) * -rows.inverse;
    };
    return rows.unit * along(dx, slope) + dunit * along(grad * scale, rows.unit) +
           slope * along(dx, rows.unit);
  }

  // Second derivatives are symmetric, so what flows back is a direction to move the inputs in.
  void backward(Backward& step) const {
    const Tensor &x = step.input(0), &scale = step.input(1), &grad = step.input(2);
    const Tensor &dx = step.grad(0), &dscale = step.grad(1), &doffset = step.grad(2);
    const Standardized rows = standardize_rows(x, epsilon);
    Tensor of_x, of_grad;
    if (dx.defined()) {
      const Tensor dunit = change_of_unit(x, dx, epsilon);
      if (step.needs(0)) of_x = curvature(step, rows, dx, dunit);
      if (step.needs(1)) step.give(1, dunit * grad);
      if (step.needs(2)) of_grad = dunit * scale;
    }
    if (dscale.defined()) {
      if (step.needs(0)) add_term_to(of_x, gradients_of(x, dscale, grad, epsilon)[0]);
      if (step.needs(2)) add_term_to(of_grad, rows.unit * dscale);
    }
    if (doffset.defined() && step.needs(2)) add_term_to(of_grad, broadcast_to(doffset, x.shape()));
    if (of_x.defined()) step.give(0, std::move(of_x));
    if (of_grad.defined()) step.give(2, std::move(of_grad));
  }

  Tensors tangent(const Recorded& op, const Tensor* tangents) const {
    const Tensor &x = op.input(0), &scale = op.input(1), &grad = op.input(2);
    const Tensor &dx = tangents[0], &dscale = tangents[1], &dgrad = tangents[2];
    Tensors results = dgrad.defined() ? gradients_of(x, scale, dgrad, epsilon) : Tensors(3);
    if (dscale.defined()) add_term_to(results[0], gradients_of(x, dscale, grad, epsilon)[0]);
    if (dx.defined()) {
      const Tensor dunit = change_of_unit(x, dx, epsilon);
      add_term_to(results[0], curvature(op, standardize_rows(x, epsilon), dx, dunit));
      add_term_to(results[1], sum_of_rows(dunit * grad));
    }
    return results;
  }
};

Tensors gradients_of(const Tensor& x, const Tensor& scale, const Tensor& grad, double epsilon) {
  return run(LayerNormGrad{{}, epsilon}, x, scale, grad);
}

struct LayerNorm : Op {
  static constexpr auto name = "LayerNorm";
  static constexpr auto function = "layer_norm";
  static constexpr auto dtypes = floats;
  static constexpr bool widens_halves = true;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::input(0) | saves::input(1);
  double epsilon = 1e-5;

  void fields(Fields& field) { field("epsilon", epsilon, Fields::optional); }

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
    Tensors results =
        gradients_of(widened(step.input(0)), widened(step.input(1)), widened(step.grad()), epsilon);
    for (int input = 0; input < 3; ++input) {
      if (step.needs(input)) {
        step.give(input, in_dtype(std::move(results[input]), step.input_dtype(input)));
      }
    }
  }

  // The result is linear in the scale and the offset together.
  Tensor tangent(const Recorded& op, const Tensor* tangents) const {
    const Tensor x = widened(op.input(0)), scale = widened(op.input(1));
    const auto or_zeros = [&](const Tensor& tangent) {
      return tangent.defined() ? widened(tangent) : zeros_like(scale);
    };
    Tensor result;
    if (tangents[0].defined()) result = change_of_unit(x, widened(tangents[0]), epsilon) * scale;
    if (tangents[1].defined() || tangents[2].defined()) {
      add_term_to(result, run(*this, x, or_zeros(tangents[1]), or_zeros(tangents[2])));
    }
    return in_dtype(std::move(result), op.output_dtype());
  }

  Tensor batch(Batch& rows) const {
    if (!rows.is_mapped(1) && !rows.is_mapped(2)) return run(*this, rows[0], rows[1], rows[2]);
    const auto wide = [&](int input) {
      return widened(rows.aligned(input, rows.row_shape().size()));
    };
    return in_dtype(unit_of(wide(0), epsilon) * wide(1) + wide(2), rows[0].dtype());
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
