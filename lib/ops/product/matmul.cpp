#include "xtape/matmul.hpp"

#include "autodiff/op.hpp"
#include "ops/casts.hpp"
#include "ops/product/product.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/nn/dense.hpp"

namespace xtape {
namespace detail {
namespace {

// An operand of a product, and whether it is transposed first.
struct Factor {
  const Tensor& value;
  bool transposed;

  Factor operator~() const { return {value, !transposed}; }
};

// The matrices of a stack, one below another.
Tensor stacked_rows(Factor x) {
  const auto rank = static_cast<std::size_t>(x.value.rank());
  Tensor rows = x.value;
  if (x.transposed) {
    Axes order;
    for (int axis = 0; axis < x.value.rank() - 2; ++axis) order.push_back(axis);
    order.push_back(-1);
    order.push_back(-2);
    rows = transpose(rows, order);
  }
  return reshape(rows, {product(rows.shape(), 0, rank - 1), rows.shape().back()});
}

// The product x y, as the gradient of an operand of that rank. One matrix's gradient is a sum over
// the batch, which one long product gives without holding a term for each.
Tensor gradient_product(Factor x, Factor y, std::size_t rank) {
  if (rank <= 2 && x.value.rank() > 2) {
    return matmul(stacked_rows(~x), stacked_rows(y), {true, false});
  }
  return matmul(x.value, y.value, {x.transposed, y.transposed});
}

// Gives inputs 0 and 1 their gradients, where the output is their product.
void give_factors(const Backward& step, MatMulOptions options) {
  const Shape &a_shape = step.input_shape(0), &b_shape = step.input_shape(1);
  const bool a_is_vector = a_shape.size() == 1, b_is_vector = b_shape.size() == 1;
  // Any vector is made one row, which on the right is transposed.
  const bool transposed[] = {options.transpose_a && !a_is_vector,
                             options.transpose_b || b_is_vector};
  Tensor grad = step.grad();
  if (b_is_vector) grad = expand_dims(grad, -1);
  if (a_is_vector) grad = expand_dims(grad, -2);
  // The left factor is usually the large one, and is freed before its gradient is made.
  for (const int input : {1, 0}) {
    if (!step.needs(input)) continue;
    Tensor other = conjugated(step.input(1 - input));
    step.done_with(1 - input);
    if (other.rank() == 1) other = expand_dims(other, 0);
    const Factor g = {grad, false}, adjoint = {other, !transposed[1 - input]};
    const Factor left = input == 0 ? g : adjoint, right = input == 0 ? adjoint : g;
    const Shape& shape = step.input_shape(input);
    Tensor result = transposed[input] ? gradient_product(~right, ~left, shape.size())
                                      : gradient_product(left, right, shape.size());
    step.give(input, shape.size() == 1 ? reshape(result, shape) : std::move(result));
  }
}

struct MatMul : Op {
  static constexpr auto name = "MatMul";
  static constexpr auto function = "matmul";
  static constexpr auto calculus = Calculus::bilinear;
  static constexpr auto dtypes = numbers;
  static constexpr auto saved = saves::crosswise;
  MatMulOptions options;

  Tensor forward(const Tensor& a, const Tensor& b) const {
    check_same_dtype(function, a, b);
    return matrix_product(function, a, b, options);
  }
  void backward(Backward& step) const { give_factors(step, options); }
  Attrs attributes() const {
    return {{"transpose_a", options.transpose_a}, {"transpose_b", options.transpose_b}};
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(2, 2);
    return {
        matmul(call.input(0), call.input(1), {call.flag("transpose_a"), call.flag("transpose_b")})};
  }
};

// TensorFlow's batched product, whose flags conjugate as well as transpose.
struct BatchMatMul : Op {
  static constexpr auto name = "BatchMatMulV2";
  static constexpr auto alias = "BatchMatMul";
  static constexpr auto function = "matmul";
  static constexpr auto calculus = Calculus::composite;
  static constexpr auto dtypes = numbers;
  bool adjoint_x, adjoint_y;

  Tensor forward(const Tensor& x, const Tensor& y) const {
    return matmul(adjoint_x ? conjugated(x) : x, adjoint_y ? conjugated(y) : y,
                  {adjoint_x, adjoint_y});
  }
  Attrs attributes() const { return {{"adj_x", adjoint_x}, {"adj_y", adjoint_y}}; }
  static Tensors call(const Call& call) {
    call.expect_inputs(2, 2);
    const BatchMatMul op{{}, call.flag("adj_x"), call.flag("adj_y")};
    return {run(op, call.input(0), call.input(1))};
  }
};

struct Dense : Op {
  static constexpr auto name = "Dense";
  static constexpr auto function = "nn::dense";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = inexact;
  static constexpr auto widens_halves = true;
  static constexpr auto saved = saves::crosswise;

  Tensor forward(const Tensor& x, const Tensor& kernel, const Tensor& bias) const {
    check_same_dtype(function, x, kernel, "x and kernel");
    check_same_dtype(function, x, bias, "x and bias");
    if (x.rank() < 1 || kernel.rank() != 2 || bias.rank() != 1 ||
        x.shape().back() != kernel.shape()[0] || bias.size() != kernel.shape()[1]) {
      fail<ShapeError>(function, "expected x [..., in], kernel [in, out] and bias [out], got ",
                       x.shape(), ", ", kernel.shape(), " and ", bias.shape());
    }
    if (is_complex(x.dtype())) return matmul(x, kernel) + bias;
    return matrix_product(function, x, kernel, {}, data_of(packed(bias)));
  }
  void backward(Backward& step) const {
    if (step.needs(0) || step.needs(1)) give_factors(step, {});
    if (step.needs(2)) step.give(2, step.grad());
  }
  Tensor tangent(const Recorded& op, const Tensor* tangents) const {
    Tensors terms;
    if (tangents[0].defined()) terms.push_back(matmul(tangents[0], op.input(1)));
    if (tangents[1].defined()) terms.push_back(matmul(op.input(0), tangents[1]));
    if (tangents[2].defined()) terms.push_back(broadcast_to(tangents[2], op.output_shape()));
    return add_n(terms);
  }
};

}  // namespace

void list_matmul_ops(OpList& ops) { ops.add<MatMul, BatchMatMul, Dense>(); }

}  // namespace detail

Tensor matmul(const Tensor& a, const Tensor& b, MatMulOptions options) {
  return detail::run(detail::MatMul{{}, options}, a, b);
}

Tensor nn::dense(const Tensor& x, const Tensor& kernel, const Tensor& bias) {
  return detail::run(detail::Dense{}, x, kernel, bias);
}

}  // namespace xtape
