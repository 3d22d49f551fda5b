#include "xtape/matmul.hpp"

#include <algorithm>
#include <utility>

#include "dispatch/op.hpp"
#include "ops/casts.hpp"
#include "ops/product/narrow.hpp"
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

Tensor swap_last_axes(const Tensor& x) {
  Axes order;
  for (int axis = 0; axis < x.rank() - 2; ++axis) order.push_back(axis);
  order.push_back(-1);
  order.push_back(-2);
  return transpose(x, order);
}

// The matrices of a stack, one below another.
Tensor stacked_rows(Factor x) {
  const auto rank = static_cast<std::size_t>(x.value.rank());
  const Tensor rows = x.transposed ? swap_last_axes(x.value) : x.value;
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

using Multiply = Tensor (*)(const Tensor& a, const Tensor& b, MatMulOptions options);

// Whether a stack of short matrices should be copied into one tall one, so that the large matrix
// that they all meet is read once.
bool repays_stacking(Factor stack, const Tensor& matrix) {
  constexpr std::int64_t side = 32;
  return stack.value.rank() > 2 && matrix.rank() == 2 && matrix.size() > side * side &&
         stack.value.dim(stack.transposed ? -1 : -2) < side;
}

// The product of inputs 0 and 1, for each row. At least one of them is mapped.
Tensor product_of_rows(const Batch& rows, MatMulOptions options, Multiply multiply) {
  const int a_rank = rows.row_rank(0), b_rank = rows.row_rank(1);
  const Factor a = {rows[0], options.transpose_a && a_rank > 1};
  const Factor b = {rows[1], options.transpose_b && b_rank > 1};
  Shape shape = rows.with_rows(rows.result_shape());

  // Against one shared matrix or vector, mapped vectors are the rows of a matrix.
  if (!rows.is_mapped(1) && b_rank <= 2) {
    if (!repays_stacking(a, b.value)) {
      return multiply(a.value, b.value, {a.transposed, b.transposed});
    }
    return reshape(multiply(stacked_rows(a), b.value, {false, b.transposed}), shape);
  }
  if (!rows.is_mapped(0) && a_rank <= 2) {
    if (b_rank == 1) return multiply(b.value, a.value, {false, a_rank > 1 && !a.transposed});
    if (!repays_stacking(~b, a.value)) {
      return multiply(a.value, b.value, {a.transposed, b.transposed});
    }
    std::swap(shape[shape.size() - 2], shape[shape.size() - 1]);
    const Tensor flipped = multiply(stacked_rows(~b), a.value, {false, !a.transposed});
    return swap_last_axes(reshape(flipped, shape));
  }

  // Any vector here is mapped. It is made one row, which on the right is transposed.
  const auto rank = static_cast<std::size_t>(std::max({a_rank, b_rank, 2}));
  const Tensor result = multiply(rows.aligned(0, rank), rows.aligned(1, rank),
                                 {a.transposed, b.transposed || b_rank == 1});
  return a_rank > 1 && b_rank > 1 ? result : reshape(result, shape);
}

struct MatMul : Op {
  static constexpr auto name = "MatMul";
  static constexpr auto function = "matmul";
  static constexpr auto calculus = Calculus::bilinear;
  static constexpr auto dtypes = numbers;
  static constexpr auto saved = saves::crosswise;
  MatMulOptions options;

  void fields(Fields& field) {
    field("transpose_a", options.transpose_a, Fields::optional);
    field("transpose_b", options.transpose_b, Fields::optional);
  }
  Tensor forward(const Tensor& a, const Tensor& b) const {
    check_same_dtype(function, a, b);
    return matrix_product(function, a, b, options);
  }
  void backward(Backward& step) const { give_factors(step, options); }
  Tensor batch(Batch& rows) const { return product_of_rows(rows, options, matmul); }
};

// TensorFlow's batched product, whose flags conjugate as well as transpose.
struct BatchMatMul : Op {
  static constexpr auto name = "BatchMatMulV2";
  static constexpr auto alias = "BatchMatMul";
  static constexpr auto function = "matmul";
  static constexpr auto calculus = Calculus::composite;
  static constexpr auto dtypes = numbers;
  bool adjoint_x = false, adjoint_y = false;

  void fields(Fields& field) {
    field("adj_x", adjoint_x, Fields::optional);
    field("adj_y", adjoint_y, Fields::optional);
  }
  Tensor forward(const Tensor& x, const Tensor& y) const {
    return matmul(adjoint_x ? conjugated(x) : x, adjoint_y ? conjugated(y) : y,
                  {adjoint_x, adjoint_y});
  }
};

struct Dense : Op {
  static constexpr auto name = "Dense";
  static constexpr auto function = "nn::dense";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = inexact;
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
    if (!is_half(x.dtype())) return matrix_product(function, x, kernel, {}, data_of(packed(bias)));
    Tensor sums = few_times_halves(function, MatrixStack(x), MatrixStack(kernel));
    if (!sums.defined())
      return cast(forward(widened(x), widened(kernel), widened(bias)), x.dtype());
    Shape shape = x.shape();
    shape[shape.size() - 1] = bias.size();
    return reshape(cast(std::move(sums) + widened(bias), x.dtype()), shape);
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

  static Tensor wide_product(const Tensor& x, const Tensor& kernel, MatMulOptions options = {}) {
    return matmul(widened(x), widened(kernel), options);
  }
  static Tensor expand(const Tensors& in) {
    return in_dtype(wide_product(in[0], in[1]) + widened(in[2]), in[0].dtype());
  }
  static Tensor batch(Batch& rows) {
    if (!rows.is_mapped(1) && !rows.is_mapped(2)) return nn::dense(rows[0], rows[1], rows[2]);
    Tensor sums = rows.is_mapped(0) || rows.is_mapped(1) ? product_of_rows(rows, {}, wide_product)
                                                         : wide_product(rows[0], rows[1]);
    const Tensor bias = widened(rows.aligned(2, rows.result_shape().size()));
    return in_dtype(std::move(sums) + bias, rows[0].dtype());
  }
};

}  // namespace

void list_matmul_ops(OpList& ops) { ops.add<MatMul, BatchMatMul, Dense>(); }

}  // namespace detail

Tensor matmul(const Tensor& a, const Tensor& b, MatMulOptions options) {
  const detail::MatMul op{{}, options};
  if (!a.defined() || !b.defined() || a.dtype() == b.dtype()) return detail::run(op, a, b);
  Tensor left = a, right = b;
  detail::match_complex(left, right);
  return detail::run(op, left, right);
}

Tensor nn::dense(const Tensor& x, const Tensor& kernel, const Tensor& bias) {
  return detail::run(detail::Dense{}, x, kernel, bias);
}

}  // namespace xtape
