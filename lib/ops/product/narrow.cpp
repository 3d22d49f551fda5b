#include "ops/product/narrow.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/check.hpp"
#include "core/parallel.hpp"
#include "kernels/half_gemv.hpp"
#include "ops/product/product.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

// The elements of a block: enough that widening it costs little beside multiplying it.
constexpr int64_t block = 512 * 512;

// A view of the matrices, with leading dimensions of length 1 up to `batch_rank`.
Tensor matrices_of(const MatrixStack& stack, std::size_t batch_rank) {
  Shape batch;
  while (batch.size() + stack.batch_rank < batch_rank) batch.push_back(1);
  batch = joined(batch, stack.batch());
  return view(*stack.tensor, joined(batch, {stack.rows, stack.columns}),
              joined(stack.batch_strides(batch), {stack.row_stride, stack.column_stride}));
}

Tensor part_of(const Tensor& x, int axis, int64_t begin, int64_t end) {
  Shape shape = x.shape();
  shape[axis] = end - begin;
  const Strides strides = strides_of(x);
  return view(x, shape, strides, begin * strides[axis]);
}

// The wide product, summed over pieces of the inner dimension.
Tensor wide_product(const char* function, const Tensor& a, const Tensor& b) {
  const DType wide = product_dtype(a.dtype());
  const int last = a.rank() - 1;
  const int64_t depth = a.dim(last);
  if (a.size() + b.size() <= 2 * block) {
    return matrix_product(function, converted(a, wide), converted(b, wide), {});
  }
  const int64_t piece = std::max<int64_t>(1, 2 * block / ((a.size() + b.size()) / depth));
  Tensor sum;
  for (int64_t begin = 0; begin < depth; begin += piece) {
    const int64_t end = std::min(begin + piece, depth);
    Tensor term = matrix_product(function, converted(part_of(a, last, begin, end), wide),
                                 converted(part_of(b, last - 1, begin, end), wide), {});
    sum = sum.defined() ? std::move(sum) + term : std::move(term);
  }
  return sum;
}

// Halves the work along the axis that shrinks the most elements, until a block is left.
void multiply_blocks(const char* function, const Tensor& a, const Tensor& b, const Tensor& out) {
  const int rank = out.rank();
  const auto cuts_a = [&](int axis) { return axis != rank - 1 && a.dim(axis) > 1; };
  const auto cuts_b = [&](int axis) { return axis != rank - 2 && b.dim(axis) > 1; };
  int best = 0;
  int64_t most = 0;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t shrunk =
        out.size() + (cuts_a(axis) ? a.size() : 0) + (cuts_b(axis) ? b.size() : 0);
    if (out.dim(axis) > 1 && shrunk > most) {
      best = axis;
      most = shrunk;
    }
  }
  const int64_t operands = a.size() + b.size();
  if (out.size() <= block && (operands <= 2 * block || operands > most)) {
    const Tensor result = converted(wide_product(function, a, b), out.dtype());
    return copy_strided(mutable_data(out), strides_of(out), data_of(result), strides_of(result),
                        out.shape(), dtype_size(out.dtype()));
  }
  const int64_t cuts[] = {0, out.dim(best) / 2, out.dim(best)};
  for (const int half : {0, 1}) {
    const auto part = [&](const Tensor& x) { return part_of(x, best, cuts[half], cuts[half + 1]); };
    multiply_blocks(function, cuts_a(best) ? part(a) : a, cuts_b(best) ? part(b) : b, part(out));
  }
}

}  // namespace

Tensor few_times_halves(const char* function, const MatrixStack& a, const MatrixStack& b) {
  const DType dtype = b.tensor->dtype();
  const int64_t depth = b.rows, length = b.columns;
  const bool by_rows = b.column_stride == 1 && length >= 32;
  if (!is_half(dtype) || b.batch_rank > 0 || a.tensor->size() == 0 || length < 2 ||
      a.tensor->size() / depth > kernels::most_half_vectors || (!by_rows && b.row_stride != 1)) {
    return {};
  }
  const int64_t count = a.tensor->size() / depth;
  const Tensor x = packed(converted(matrices_of(a, a.batch_rank), float32));
  Tensor y = allocate(function, float32, {count, length});
  const kernels::HalfGemvKernels& table = kernels::half_gemv_kernels();
  const kernels::HalfLoops& loops = dtype == float16 ? table.float16 : table.bfloat16;
  constexpr int64_t part = 64;  // of a result
  const double nanoseconds = 0.05 * static_cast<double>(part * depth * count);
  parallel_for(divide_up(length, part), nanoseconds, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * part, size = std::min(end * part, length) - first;
    kernels::HalfProduct product = {b.matrix<std::uint16_t>().from(0, first).data,
                                    depth,
                                    size,
                                    b.row_stride,
                                    data_of<float>(x),
                                    mutable_data<float>(y) + first,
                                    count,
                                    depth,
                                    length};
    if (by_rows) return loops.combine_rows(product);
    std::swap(product.rows, product.columns);
    product.stride = b.column_stride;
    loops.dot_rows(product);
  });
  return y;
}

void multiply_narrow(const char* function, const MatrixStack& a, const MatrixStack& b,
                     const Tensor& out) {
  Tensor sums = few_times_halves(function, a, b);
  if (b.columns == 1) {  // a matrix times a vector is the vector times its transpose
    MatrixStack vector = b, matrix = a;
    vector.transpose();
    matrix.transpose();
    sums = few_times_halves(function, vector, matrix);
  }
  if (sums.defined()) {
    return convert(mutable_data(out), out.dtype(), data_of(sums), float32, out.size());
  }
  const std::size_t batch_rank = std::max(a.batch_rank, b.batch_rank);
  const Shape shape = joined(subshape(out.shape(), 0, batch_rank), {a.rows, b.columns});
  multiply_blocks(function, matrices_of(a, batch_rank), matrices_of(b, batch_rank),
                  contiguous_view(out, shape));
}

}  // namespace xtape::detail
