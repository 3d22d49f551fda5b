// The matrix ops that only move or add elements.
#include <algorithm>
#include <cstring>

#include "core/doubles.hpp"
#include "dispatch/op.hpp"
#include "linalg/batches.hpp"
#include "xtape/linalg.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

struct MatrixTranspose : Op {
  static constexpr auto name = "MatrixTranspose";
  static constexpr auto function = "matrix_transpose";
  static constexpr auto calculus = Calculus::linear;
  static constexpr auto batching = Batching::leading;

  static Tensor forward(const Tensor& a) {
    check_matrices(function, a);
    Shape shape = a.shape();
    Strides strides = strides_of(a);
    const std::size_t last = shape.size() - 1;
    std::swap(shape[last - 1], shape[last]);
    std::swap(strides[last - 1], strides[last]);
    return view(a, shape, strides);
  }
  static void backward(Backward& step) { step.give(0, linalg::matrix_transpose(step.grad())); }
};

// The main diagonals of `a`, as a view.
Tensor diagonal_view(const Tensor& a) {
  const std::size_t rows = a.shape().size() - 2;
  const Strides strides = strides_of(a);
  return view(a, joined(batch_shape(a), {std::min(a.dim(-2), a.dim(-1))}),
              joined(subshape(strides, 0, rows), {strides[rows] + strides[rows + 1]}));
}

// TensorFlow's later versions of these ops take an offset and a padding, among other inputs.
void expect_zeros(const Call& call, std::size_t input, const char* what) {
  if (input >= call.inputs().size()) return;
  check_defined(call.op(), call.input(input));
  for (const double value : doubles_of(call.input(input))) {
    if (value != 0) fail<ValueError>(call.op(), "expected ", what, " to be 0, got ", value);
  }
}

struct MatrixDiag : Op {
  static constexpr auto name = "MatrixDiag";
  static constexpr auto alias = "MatrixDiagV3";
  static constexpr auto function = "diag";
  static constexpr auto calculus = Calculus::linear;
  static constexpr auto batching = Batching::leading;
  std::int64_t rows = -1, columns = -1;  // negative for the diagonal's length

  void fields(Fields& field) { field("num_rows", rows), field("num_cols", columns); }

  Tensor forward(const Tensor& diagonal) const {
    if (diagonal.rank() == 0) fail<ShapeError>(function, "expected rank 1 or more, got a scalar");
    const Shape& shape = diagonal.shape();
    const Shape matrix = {rows < 0 ? shape.back() : rows, columns < 0 ? shape.back() : columns};
    if (std::min(matrix[0], matrix[1]) != shape.back()) {
      fail<ShapeError>(function, "a diagonal of length ", shape.back(), " does not fit ", matrix);
    }
    Tensor out = allocate_zeros(function, diagonal.dtype(),
                                joined(subshape(shape, 0, shape.size() - 1), matrix));
    copy_strided(mutable_data(out), strides_of(diagonal_view(out)), data_of(diagonal),
                 strides_of(diagonal), shape, dtype_size(out.dtype()));
    return out;
  }
  static void backward(Backward& step) { step.give(0, linalg::diag_part(step.grad())); }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 5);
    expect_zeros(call, 1, "k");
    expect_zeros(call, 4, "padding_value");
    const MatrixDiag op{{}, call.integer(2, "num_rows", -1), call.integer(3, "num_cols", -1)};
    return {run(op, call.input(0))};
  }
};

struct MatrixDiagPart : Op {
  static constexpr auto name = "MatrixDiagPart";
  static constexpr auto alias = "MatrixDiagPartV3";
  static constexpr auto function = "diag_part";
  static constexpr auto calculus = Calculus::linear;
  static constexpr auto batching = Batching::leading;

  static Tensor forward(const Tensor& a) {
    check_matrices(function, a);
    return diagonal_view(a);
  }
  static void backward(Backward& step) {
    const Shape& shape = step.input_shape(0);
    step.give(0, run(MatrixDiag{{}, shape[shape.size() - 2], shape.back()}, step.grad()));
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 3);
    expect_zeros(call, 1, "k");
    return {linalg::diag_part(call.input(0))};
  }
};

struct MatrixBandPart : Op {
  static constexpr auto name = "MatrixBandPart";
  static constexpr auto function = "band_part";
  static constexpr auto calculus = Calculus::linear;
  static constexpr auto batching = Batching::leading;
  std::int64_t lower, upper;

  void fields(Fields& field) {
    field("num_lower", lower, Fields::or_input);
    field("num_upper", upper, Fields::or_input);
  }

  Tensor forward(const Tensor& a) const {
    check_matrices(function, a);
    Tensor out = copy_of(a);
    if (out.size() == 0) return out;
    const std::int64_t rows = a.dim(-2);
    const std::int64_t columns = a.dim(-1);
    const std::int64_t below = lower < 0 ? rows : lower;
    const std::int64_t above = upper < 0 ? columns : std::min(upper, columns);
    const auto width = static_cast<std::int64_t>(dtype_size(a.dtype()));
    char* row = mutable_data<char>(out);
    for (std::int64_t left = batch_size(a); left > 0; --left) {
      for (std::int64_t i = 0; i < rows; ++i, row += columns * width) {
        const std::int64_t begin = std::min(i - below, columns);
        const std::int64_t end = i + above + 1;
        if (begin > 0) std::memset(row, 0, begin * width);
        if (end < columns) std::memset(row + end * width, 0, (columns - end) * width);
      }
    }
    return out;
  }
  void backward(Backward& step) const { step.give(0, run(*this, step.grad())); }
};

struct Trace : Op {
  static constexpr auto name = "Trace";
  static constexpr auto function = "trace";
  static constexpr auto calculus = Calculus::composite;
  static constexpr auto dtypes = numbers;

  static Tensor forward(const Tensor& a) {
    check_matrices(function, a);
    return reduce_sum(linalg::diag_part(a), -1);
  }
};

}  // namespace

void list_diagonal_ops(OpList& ops) {
  ops.add<MatrixTranspose, MatrixDiag, MatrixDiagPart, MatrixBandPart, Trace>();
}

}  // namespace xtape::detail

namespace xtape::linalg {

Tensor matrix_transpose(const Tensor& a) { return detail::run(detail::MatrixTranspose{}, a); }

Tensor diag(const Tensor& diagonal) { return detail::run(detail::MatrixDiag{}, diagonal); }

Tensor diag_part(const Tensor& a) { return detail::run(detail::MatrixDiagPart{}, a); }

Tensor band_part(const Tensor& a, std::int64_t lower, std::int64_t upper) {
  return detail::run(detail::MatrixBandPart{{}, lower, upper}, a);
}

Tensor trace(const Tensor& a) { return detail::run(detail::Trace{}, a); }

}  // namespace xtape::linalg
