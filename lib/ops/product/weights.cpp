#include "ops/product/weights.hpp"

#include "dispatch/op.hpp"
#include "ops/casts.hpp"
#include "ops/product/narrow.hpp"
#include "xtape/array.hpp"
#include "xtape/matmul.hpp"

namespace xtape::detail {
namespace {

// A float32 matrix times one of halves, with no float32 copy of that where it would cost most.
struct WideningMatMul : Unlisted {
  static constexpr auto name = "WideningMatMul", function = "matmul";
  static constexpr auto calculus = Calculus::bilinear;
  static constexpr auto saved = saves::crosswise;
  bool transposed;

  void fields(Fields& field) { field("transpose_b", transposed); }

  Tensor forward(const Tensor& x, const Tensor& weights) const {
    MatrixStack matrix(weights);
    if (transposed) matrix.transpose();
    Tensor product = few_times_halves(function, MatrixStack(x), matrix);
    return product.defined() ? product : expand({x, weights});
  }
  Tensor expand(const Tensors& in) const {
    return matmul(in[0], widened(in[1]), {false, transposed});
  }

  void backward(Backward& step) const {
    const Tensor &x = step.input(0), &grad = step.grad();
    if (step.needs(0)) step.give(0, times_weights(grad, step.input(1), !transposed));
    if (!step.needs(1)) return;
    const Tensor wide = transposed ? matmul(grad, x, {true}) : matmul(x, grad, {true});
    step.give(1, cast(wide, step.input_dtype(1)));
  }
  Tensor batch(Batch& rows) const {
    return rows.is_mapped(1) ? expand({rows[0], rows[1]})
                             : times_weights(rows[0], rows[1], transposed);
  }
};

}  // namespace

bool is_wider_than_weights(const Tensor& x, DType weights) {
  return is_half(weights) && x.defined() && x.dtype() == float32;
}

Tensor times_weights(const Tensor& x, const Tensor& weights, bool transposed) {
  if (!is_wider_than_weights(x, weights.dtype())) return matmul(x, weights, {false, transposed});
  const std::int64_t inputs = weights.dim(transposed ? 1 : 0),
                     outputs = weights.dim(transposed ? 0 : 1);
  if (x.rank() == 0 || x.dim(-1) != inputs) {
    fail<ShapeError>("matmul", "expected [..., ", inputs, "], got ", x.shape());
  }
  const Shape leading = subshape(x.shape(), 0, x.shape().size() - 1);
  const Tensor rows = reshape(x, {product(leading, 0, leading.size()), inputs});
  return reshape(run(WideningMatMul{{}, transposed}, rows, weights), joined(leading, {outputs}));
}

}  // namespace xtape::detail
