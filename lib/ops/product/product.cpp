#include "ops/product/product.hpp"

#include <complex>

#include "core/check.hpp"
#include "core/loop.hpp"
#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "ops/product/blocking.hpp"
#include "ops/product/gemm.hpp"
#include "ops/product/narrow.hpp"
#include "ops/product/stack.hpp"
#include "xtape/runtime.hpp"

namespace xtape::detail {
namespace {

// One m by k by n product into contiguous rows, for each element type.
template <class T>
void multiply(std::int64_t m, std::int64_t n, std::int64_t k, Matrix<T> a, Matrix<T> b, T* c,
              const T* bias) {
  if constexpr (std::is_floating_point_v<T>) {
    gemm(m, n, k, a, b, c, n, Update::assign, bias);
  } else {
    const Scratch<T> rows(b.column_stride == 1 ? 0 : k * n);
    if (b.column_stride != 1) {
      copy_strided(rows.data(), {n, 1}, b.data, {b.row_stride, b.column_stride}, {k, n}, sizeof(T));
      b = {rows.data(), n, 1};
    }
    kernels::IntegerKernel<T> combine_rows = nullptr;
    if constexpr (sizeof(T) == 4) {
      combine_rows = kernels::gemv_kernels().combine_4_byte_rows;
    } else {
      combine_rows = kernels::gemv_kernels().combine_8_byte_rows;
    }
    parallel_for(m, 4 * product_nanoseconds<T>(1, n, k), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        combine_rows(c + i * n, a.from(i, 0).data, a.column_stride, b, k, n);
      }
    });
  }
}

// It is one real product. A is read as pairs of reals, and each element of B, x + iy, becomes the
// block [x y; -y x].
template <class T>
void multiply(std::int64_t m, std::int64_t n, std::int64_t k, Matrix<std::complex<T>> a,
              Matrix<std::complex<T>> b, std::complex<T>* c, const std::complex<T>* /*bias*/) {
  const Scratch<std::complex<T>> rows(a.column_stride == 1 ? 0 : m * k), blocks(2 * k * n);
  if (a.column_stride != 1) {
    copy_strided(rows.data(), {k, 1}, a.data, {a.row_stride, a.column_stride}, {m, k}, sizeof *c);
    a = {rows.data(), k, 1};
  }
  for (std::int64_t p = 0; p < k; ++p) {
    for (std::int64_t j = 0; j < n; ++j) {
      const std::complex<T> z = *b.from(p, j).data;
      blocks[2 * p * n + j] = z;
      blocks[(2 * p + 1) * n + j] = {-z.imag(), z.real()};
    }
  }
  gemm<T>(m, 2 * n, 2 * k, {reinterpret_cast<const T*>(a.data), 2 * a.row_stride, 1},
          {reinterpret_cast<const T*>(blocks.data()), 2 * n, 1}, reinterpret_cast<T*>(c), 2 * n);
}

// `count` products, whose operands are evenly spaced.
template <class T>
void multiply_each(std::int64_t count, std::int64_t m, std::int64_t n, std::int64_t k, Matrix<T> a,
                   std::int64_t a_step, Matrix<T> b, std::int64_t b_step, T* c, const T* bias) {
  if constexpr (std::is_floating_point_v<T>) {
    if (is_tiny(m, n, k) && b.column_stride == 1) {
      const auto& tiles = tiles_for<T>(count * m, n, k);
      kernels::Block<T> block = {
          m, n, k, a, {b.data, b.row_stride, tiles.width}, c, n, Update::assign, bias};
      for (std::int64_t i = 0; i < count; ++i, block.c += m * n) {
        block.a.data = a.data + i * a_step;
        block.b.data = b.data + i * b_step;
        tiles.multiply(block);
      }
      return;
    }
  }
  for (std::int64_t i = 0; i < count; ++i) {
    multiply(m, n, k, Matrix<T>{a.data + i * a_step, a.row_stride, a.column_stride},
             Matrix<T>{b.data + i * b_step, b.row_stride, b.column_stride}, c + i * m * n, bias);
  }
}

template <class T>
void multiply_batches(const MatrixStack& a, const MatrixStack& b, const Shape& batch, T* c,
                      const T* bias) {
  const std::int64_t m = a.rows, n = b.columns, k = a.columns;
  const std::int64_t count = product(batch, 0, batch.size());
  const Strides strides[] = {a.batch_strides(batch), b.batch_strides(batch),
                             row_major_strides(batch)};
  const Loop loop(batch, strides);
  const std::int64_t a_step = loop.column_stride(0), b_step = loop.column_stride(1);

  // A batch against one matrix is one larger product, if its rows are evenly spaced.
  if (loop.columns() == count) {
    const Matrix<T> left = a.matrix<T>(), right = b.matrix<T>();
    if (b_step == 0 && (m == 1 || a_step == m * a.row_stride)) {
      const Matrix<T> rows = {left.data, m == 1 ? a_step : a.row_stride, a.column_stride};
      return multiply(count * m, n, k, rows, right, c, bias);
    }
    if (a_step == 0 && n == 1 && bias == nullptr) {
      return multiply(count, m, k, Matrix<T>{right.data, b_step, b.row_stride}, left.transposed(),
                      c, bias);
    }
  }

  const double each = product_nanoseconds<T>(m, n, k);
  const std::int64_t run = each < 500 ? 32 : 1, runs = loop.count_tiles(1, run);
  const auto multiply_runs = [&](std::int64_t begin, std::int64_t end) {
    loop.visit_tiles(1, run, begin, end, [&](const Loop::Tile& tile) {
      multiply_each(tile.columns, m, n, k, a.matrix<T>(tile.offsets[0]), a_step,
                    b.matrix<T>(tile.offsets[1]), b_step, c + tile.offsets[2] * m * n, bias);
    });
  };
  // A few large matrices do not share out evenly, so then each is split among the threads.
  if (each > 10 * least_parallel_nanoseconds && count < 4 * num_threads()) {
    return multiply_runs(0, runs);
  }
  parallel_for(runs, each * static_cast<double>(count) / static_cast<double>(runs), multiply_runs);
}

template <class T>
void multiply_stacks(const MatrixStack& a, const MatrixStack& b, const Tensor& out,
                     const void* bias_bytes) {
  const auto* bias = static_cast<const T*>(bias_bytes);
  if (a.batch_rank + b.batch_rank == 0) {
    return multiply(a.rows, b.columns, a.columns, a.matrix<T>(), b.matrix<T>(),
                    mutable_data<T>(out), bias);
  }
  const Shape batch = subshape(out.shape(), 0, std::max(a.batch_rank, b.batch_rank));
  multiply_batches(a, b, batch, mutable_data<T>(out), bias);
}

}  // namespace

Tensor matrix_product(const char* function, const Tensor& a, const Tensor& b, MatMulOptions options,
                      const void* bias) {
  const DType dtype = a.dtype();
  if (a.rank() == 0 || b.rank() == 0) {
    fail<ShapeError>(function, "expected vectors or matrices, got shapes ", a.shape(), " and ",
                     b.shape());
  }
  MatrixStack left(a), right(b);
  if (options.transpose_a && a.rank() > 1) left.transpose();
  if (options.transpose_b || b.rank() == 1) right.transpose();
  if (left.columns != right.rows) {
    fail<ShapeError>(function, "cannot multiply shapes ", a.shape(),
                     options.transpose_a ? " transposed" : "", " and ", b.shape(),
                     options.transpose_b ? " transposed" : "", ": the inner dimensions are ",
                     left.columns, " and ", right.rows);
  }
  Shape shape;
  if (left.batch_rank + right.batch_rank > 0) {
    shape = broadcast_batches(function, left.batch(), right.batch(), a, b);
  }
  if (a.rank() > 1) shape.push_back(left.rows);
  if (b.rank() > 1) shape.push_back(right.columns);
  Tensor out = allocate(function, dtype, shape);
  if (out.size() == 0) return out;
  if (dtype_size(dtype) < 4) {
    constexpr std::int64_t few = 1 << 14;
    if (a.size() + b.size() + out.size() <= few) {
      const DType wide = product_dtype(dtype);
      return converted(matrix_product(function, converted(a, wide), converted(b, wide), options),
                       dtype);
    }
    multiply_narrow(function, left, right, out);
    return out;
  }
  visit<wide_floats | complexes | set_of({int32, int64})>(dtype, [&](auto element) {
    using T = decltype(element);
    if constexpr (std::is_integral_v<T>) {
      multiply_stacks<std::make_unsigned_t<T>>(left, right, out, nullptr);
    } else {
      multiply_stacks<T>(left, right, out, bias);
    }
  });
  return out;
}

}  // namespace xtape::detail
