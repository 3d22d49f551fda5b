#include "kernels/gemm.hpp"
#include "kernels/simd/prefix.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

// The dot products of `rows` rows of A with x. Each has four running sums, however many run at
// once, so that a row's bits do not depend on its neighbours.
template <class T, int rows>
XTAPE_INLINE void dot_rows(T* y, std::int64_t y_stride, const T* a, std::int64_t a_stride,
                           const T* x, std::int64_t k, const Prefix<T>& edge) {
  constexpr int chains = 4;
  Batch<T> sums[rows][chains];
  for (auto& row : sums) {
    for (Batch<T>& sum : row) sum = Batch<T>(T{0});
  }
  const auto add = [&](int chain, std::int64_t p) {
    const Batch<T> right = load(x + p);
    for (int i = 0; i < rows; ++i) {
      sums[i][chain] = mul_add(load(a + i * a_stride + p), right, sums[i][chain]);
    }
  };
  std::int64_t p = 0;
  for (; p + chains * lanes<T> <= k; p += chains * lanes<T>) {
#pragma GCC unroll 4
    for (int chain = 0; chain < chains; ++chain) add(chain, p + chain * lanes<T>);
  }
  for (; p + lanes<T> <= k; p += lanes<T>) add(0, p);
#pragma GCC unroll 3
  for (int i = 0; i < rows; ++i) {
    Batch<T>* sum = sums[i];
    if (p < k) sum[1] = mul_add(edge.read(a + i * a_stride + p), edge.read(x + p), sum[1]);
    y[i * y_stride] = sum_lanes((sum[0] + sum[1]) + (sum[2] + sum[3]));
  }
}

template <class T, int rows>
XTAPE_INLINE std::int64_t dots_from(std::int64_t i, const Dots<T>& product) {
  const Prefix<T> edge((product.k - 1) % lanes<T> + 1);
  for (; i + rows <= product.m; i += rows) {
    for (std::int64_t j = 0; j < product.n; ++j) {
      dot_rows<T, rows>(product.c + i * product.c_row_stride + j * product.c_column_stride,
                        product.c_row_stride, product.a.from(i, 0).data, product.a.row_stride,
                        product.b.from(0, j).data, product.k, edge);
    }
  }
  return i;
}

template <class T>
void dots(const Dots<T>& product) {
  dots_from<T, 1>(dots_from<T, 3>(0, product), product);
}

// Adds `rows` rows of B, each times its element of x, to `sums`, which is padded to whole batches.
template <class T, int rows>
XTAPE_INLINE void add_rows(T* sums, const T* x, std::int64_t x_stride, Matrix<T> b,
                           std::int64_t n) {
  Batch<T> factors[rows];
  for (int i = 0; i < rows; ++i) factors[i] = Batch<T>(x[i * x_stride]);
  const auto add = [&](std::int64_t j, const auto& read) {
    Batch<T> sum = load(sums + j);
#pragma GCC unroll 8
    for (int i = 0; i < rows; ++i) {
      sum = mul_add(factors[i], read(b.data + i * b.row_stride + j), sum);
    }
    store(sums + j, sum);
  };
  std::int64_t j = 0;
  for (; j + lanes<T> <= n; j += lanes<T>) add(j, [](const T* from) { return load(from); });
  if (j < n) {
    const Prefix<T> edge(n - j);
    add(j, [&](const T* from) { return edge.read(from); });
  }
}

template <class T>
void combine_rows(T* y, const T* x, std::int64_t x_stride, Matrix<T> b, std::int64_t k,
                  std::int64_t n) {
  constexpr std::int64_t strip = 8192 / sizeof(T), depth = 256;
  alignas(64) T sums[strip];
  for (std::int64_t column = 0; column < n; column += strip) {
    const std::int64_t count = smaller(strip, n - column);
    for (std::int64_t first = 0; first < k; first += depth) {
      for (std::int64_t j = 0; j < count; j += lanes<T>) store(sums + j, Batch<T>(T{0}));
      const std::int64_t last = smaller(first + depth, k);
      std::int64_t p = first;
      for (; p + 8 <= last; p += 8) {
        add_rows<T, 8>(sums, x + p * x_stride, x_stride, b.from(p, column), count);
      }
      for (; p < last; ++p) add_rows<T, 1>(sums, x + p * x_stride, 0, b.from(p, column), count);
      for (std::int64_t j = 0; j < count; j += lanes<T>) {
        const Prefix<T> part(smaller(lanes<T>, count - j));
        T* to = y + column + j;
        part.write(to, first == 0 ? load(sums + j) : load(sums + j) + part.read(to));
      }
    }
  }
}

template <class T>
void combine_integer_rows(T* __restrict y, const T* x, std::int64_t x_stride, Matrix<T> b,
                          std::int64_t k, std::int64_t n) {
  for (std::int64_t j = 0; j < n; ++j) y[j] = 0;
  for (std::int64_t p = 0; p < k; ++p) {
    const T factor = x[p * x_stride];
    const T* row = b.from(p, 0).data;
    for (std::int64_t j = 0; j < n; ++j) y[j] += factor * row[j];
  }
}

}  // namespace

const GemvKernels& gemv_kernels() {
  static constexpr GemvKernels table = {
      {{dots<float>, combine_rows<float>}, {dots<double>, combine_rows<double>}},
      combine_integer_rows<std::uint32_t>,
      combine_integer_rows<std::uint64_t>};
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
