#include "xtape/matmul.hpp"

#include <array>
#include <cmath>

#include "products/samples.hpp"
#include "support/shorthands.hpp"
#include "support/views.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/nn/dense.hpp"
#include "xtape/reduction.hpp"
#include "xtape/tape.hpp"

using namespace xtape;
using namespace xtape::testing;

namespace {

using Sizes = std::array<std::int64_t, 3>;  // m, n and k

// Each crosses a boundary: of a block, of packing, or of a kernel for few rows or columns.
const Sizes larger_sizes[] = {{13, 300, 353}, {101, 37, 710}, {9, 150, 129}, {50, 4200, 17},
                              {1, 2100, 267}, {301, 1, 77},   {67, 3, 131},  {4, 45, 70},
                              {1, 1, 40001},  {5, 19, 9000},  {130, 131, 1}, {130, 140, 150}};

Tensor naive_product(const Tensor& a, const Tensor& b) {
  const std::int64_t m = a.dim(0), k = a.dim(1), n = b.dim(1);
  const std::vector<double> left = a.to_vector<double>(), right = b.to_vector<double>();
  std::vector<double> sums(m * n);
  for (std::int64_t i = 0; i < m * k; ++i) {
    double* to = sums.data() + i / k * n;
    const double factor = left[i], *from = right.data() + i % k * n;
    for (std::int64_t j = 0; j < n; ++j) to[j] += factor * from[j];
  }
  return constant(sums, a.dtype(), {m, n});
}

void check_every_transposition(const Sizes& sizes, DType dtype) {
  const auto [m, n, k] = sizes;
  INFO(m << " x " << k << " x " << n << " " << dtype);
  const Tensor a = whole_numbers({m, k}, dtype), b = whole_numbers({k, n}, dtype);
  const Tensor bias = whole_numbers({n}, dtype), expected = naive_product(a, b);
  for (const Tensor& left : {a, in_layout(a, Layout::transposed)}) {
    for (const Tensor& right : {b, in_layout(b, Layout::transposed)}) {
      CHECK(allclose(matmul(left, right), expected, 0, 0));
      CHECK(allclose(nn::dense(left, right, bias), expected + bias, 0, 0));
    }
  }
}

}  // namespace

TEST_CASE("matmul is exact for every ragged tile") {
  random::set_seed(1);
  for (const DType dtype : {float32, float64}) {
    for (std::int64_t m = 1; m <= 15; ++m) {
      for (const std::int64_t n : {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 33}) {
        check_every_transposition({m, n, 1 + (5 * m + n) % 19}, dtype);
      }
    }
  }
}

// Only a product of some size takes the AVX-512 tiles, which are up to 64 columns wide.
TEST_CASE("matmul is exact for every ragged tile of a deep product") {
  random::set_seed(5);
  for (const DType dtype : {float32, float64}) {
    for (const std::int64_t m : {3, 4, 5, 6, 7, 8, 9, 11, 13, 16, 17, 20, 23}) {
      for (const std::int64_t n : {5, 9, 16, 23, 32, 41, 48, 55, 64, 71}) {
        check_every_transposition({m, n, 70000 / (m * n) + 1}, dtype);
      }
    }
  }
}

TEST_CASE("matmul is exact across blocks, in any layout") {
  random::set_seed(2);
  for (const Sizes& sizes : larger_sizes) {
    for (const DType dtype : {float32, float64}) check_every_transposition(sizes, dtype);
    const Tensor a = whole_numbers({sizes[0], sizes[2]}), b = whole_numbers({sizes[2], sizes[1]});
    const Tensor expected = matmul(a, b);
    for (const Layout layout : layouts) {
      CHECK(allclose(matmul(in_layout(a, layout), in_layout(b, layout)), expected, 0, 0));
    }
    const Tensor row = broadcast_to(a[0], a.shape());
    const Tensor column = broadcast_to(b(all, Slice{0, 1}), b.shape());
    CHECK(allclose(matmul(row, column), expected(0, 0), 0, 0));
    for (const DType dtype : {int32, int64, complex64}) {
      CHECK(allclose(cast(matmul(cast(a, dtype), cast(b, dtype)), float32), expected, 0, 0));
    }
  }
}

TEST_CASE("matmul has the same bits with any number of threads") {
  random::set_seed(3);
  for (const Sizes& sizes : larger_sizes) {
    const Tensor a = random::normal({sizes[0], sizes[2]}), b = random::normal({sizes[2], sizes[1]});
    const Tensor a_turned = in_layout(a, Layout::transposed);
    const Tensor b_turned = in_layout(b, Layout::transposed);
    check_same_bits_with_threads([&]() -> Tensors {
      return {matmul(a, b), matmul(a_turned, b), matmul(a, b_turned), matmul(a_turned, b_turned)};
    });
  }
  const Tensor small = random::normal({7, 99, 5, 5}), large = random::normal({3, 170, 170});
  check_same_bits_with_threads([&]() -> Tensors {
    return {matmul(small, small[0]), matmul(large, large)};
  });
}

TEST_CASE("a batch equals its matrices one by one") {
  random::set_seed(4);
  const Tensor a = whole_numbers({70, 3, 9}), b = whole_numbers({70, 9, 1});
  const Tensor pairs = matmul(a, b), one_left = matmul(a[0], b), one_right = matmul(a, b[0]);
  for (std::int64_t i = 0; i < 70; ++i) {
    CHECK_TENSOR(pairs[i], naive_product(a[i], b[i]));
    CHECK_TENSOR(one_left[i], naive_product(a[0], b[i]));
    CHECK_TENSOR(one_right[i], naive_product(a[i], b[0]));
  }
}

TEST_CASE("a long inner dimension is summed in blocks") {
  const std::int64_t k = 20000000;
  const Tensor one = ones({1, 1}), tenth = fill({1, 1}, 0.1F);
  CHECK_VALUES(matmul(broadcast_to(one, {2, k}), broadcast_to(one, {k, 1})), {2e7, 2e7});
  CHECK_VALUES(matmul(fill({k / 10}, 0.1F), ones({k / 10})), {2e5}, 1e-5);
  CHECK_VALUES(matmul(broadcast_to(tenth, {1, k}), broadcast_to(one, {k, 2})), {2e6, 2e6}, 1e-5);
}

TEST_CASE("matmul takes empty dimensions, wraps integers and widens halves") {
  CHECK_TENSOR(matmul(ones({2, 0}), ones({0, 3})), zeros({2, 3}));
  CHECK_TENSOR(matmul(ones({0}, int32), ones({0}, int32)), zeros({}, int32));
  CHECK(matmul(ones({0, 2, 3}), ones({3, 4})).shape() == Shape{0, 2, 4});
  CHECK_VALUES(nn::dense(ones({2, 0}), ones({0, 1}), fill({1}, 5.0F)), {5, 5});
  CHECK_VALUES(matmul(constant({100, 100}, int8), constant({2, 1}, int8)), {44});
  CHECK_VALUES(matmul(constant({65536, 1}), constant({65536, 7})), {7});
  CHECK_VALUES(matmul(ones({4096}, float16), ones({4096}, float16)), {4096});
}

TEST_CASE("a NaN reaches its own row and column only") {
  const Tensor a = constant({{1.0, std::nan("")}, {1.0, 2.0}});
  CHECK_VALUES(matmul(a, constant({{1.0, 0.0}, {0.0, 0.0}})), {std::nan(""), std::nan(""), 1, 0});
}

TEST_CASE("a matrix's gradient over a batch holds no term for each member") {
  const Tensor w = ones({200, 200}), x = ones({500, 200, 1});
  reset_peak_memory();
  const std::int64_t before = memory_stats().live_bytes;
  GradientTape tape;
  tape.watch(w);
  CHECK_TENSOR(tape.gradient(matmul(w, x), w), fill({200, 200}, 500.0F));
  CHECK(memory_stats().peak_bytes - before < 4 << 20);
}

TEST_CASE("matmul and dense say what is wrong") {
  CHECK_ERROR(ShapeError, "matmul: cannot multiply shapes [2, 3] and [4, 5]",
              matmul(ones({2, 3}), ones({4, 5})));
  CHECK_ERROR(ShapeError, "[2, 3] transposed", matmul(ones({2, 3}), ones({3, 5}), {true, false}));
  CHECK_ERROR(ShapeError, "do not broadcast", matmul(ones({2, 1, 1}), ones({3, 1, 1})));
  CHECK_ERROR(ShapeError, "vectors or matrices", matmul(ones({}), ones({1})));
  CHECK_ERROR(TypeError, "same dtype", matmul(ones({1}), ones({1}, float64)));
  CHECK_ERROR(ValueError, "matmul", matmul(Tensor(), ones({1})));
  CHECK_ERROR(ShapeError, "bias [out]", nn::dense(ones({2, 3}), ones({3, 4}), ones({3})));
  CHECK_ERROR(TypeError, "x and bias", nn::dense(ones({3}), ones({3, 4}), ones({4}, float64)));
}
