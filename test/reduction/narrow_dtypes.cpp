// Narrow tensors give what their wide copies give, without such a copy being made.
#include <cmath>

#include "support/shorthands.hpp"
#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/matmul.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"

namespace xtape::testing {
namespace {

Tensor small_integers(const Shape& shape, DType dtype) {
  return cast(cast(random::Generator(1).normal(shape) * 3, int32), dtype);
}

void check_like_wide(const Function& f, const Tensor& x, DType wide) {
  const Tensor result = f(x);
  CHECK_TENSOR(result, cast(f(cast(x, wide)), result.dtype()));
}

}  // namespace

TEST_CASE("narrow scans carry their totals from tile to tile") {
  for (const Shape& shape : {Shape{1, 9000, 1}, Shape{2, 40, 300}, Shape{700, 3, 3}}) {
    for (const ScanOptions options :
         {ScanOptions{}, {true, false}, {false, true}, ScanOptions{true, true}}) {
      const Function sums = [&](const Tensor& x) { return cumsum(x, 1, options); };
      const Function products = [&](const Tensor& x) { return cumprod(2 * x + 1, 1, options); };
      check_like_wide(sums, small_integers(shape, int8), int64);
      check_like_wide(sums, small_integers(shape, float16), float32);
      check_like_wide(sums, small_integers(shape, complex64), complex128);
      check_like_wide(products, small_integers(shape, int32), int64);
    }
  }
}

TEST_CASE("narrow elements are ordered as wide ones are") {
  const Tensor odd = constant({-0.0, 0.0, -HUGE_VAL, -std::nan(""), HUGE_VAL, std::nan(""), -1.0});
  for (const Tensor& x : {small_integers({600, 20}, int8), small_integers({70, 200}, uint8),
                          small_integers({70, 200}, boolean), small_integers({70, 200}, bfloat16),
                          cast(stack({odd, -odd}), float16), cast(stack({odd, -odd}), bfloat16)}) {
    for (const int axis : {0, 1}) {
      check_like_wide([&](const Tensor& v) { return argmax(v, axis); }, x, float32);
      check_like_wide([&](const Tensor& v) { return argmin(v, axis); }, x, float32);
    }
    check_like_wide([](const Tensor& v) { return top_k(v, 3).indices; }, x, float32);
    check_like_wide([](const Tensor& v) { return searchsorted(sort(v), v); }, x, float32);
  }
}

TEST_CASE("narrow products are right across blocks") {
  for (const auto& shapes : {std::pair<Shape, Shape>{{600, 3}, {3, 700}},
                             {{3, 150000}, {150000, 2}},
                             {{2, 1, 500, 300}, {3, 300, 2}},
                             {{900}, {900, 700}},
                             {{2, 0}, {0, 3}}}) {
    for (const DType dtype : {int8, bfloat16}) {
      const Tensor b = small_integers(shapes.second, dtype);
      check_like_wide([&](const Tensor& a) { return matmul(a, cast(b, a.dtype())); },
                      small_integers(shapes.first, dtype), dtype == int8 ? int32 : float32);
    }
  }
}

TEST_CASE("a narrow tensor is not widened whole") {
  for (const DType dtype : {int8, float16}) {
    const Tensor x = contiguous(ones({1 << 23}, dtype)), square = reshape(x, {2048, 4096});
    const std::int64_t bytes = x.size() * (dtype == int8 ? 1 : 2);
    CHECK(peak_of([&] { cumsum(x, 0); }) < bytes * 3 / 2);
    CHECK(peak_of([&] { cumprod(square, 0); }) < bytes * 3 / 2);
    CHECK(peak_of([&] { reduce_prod(x); }) < bytes / 2);
    CHECK(peak_of([&] { argmax(x, 0); }) < bytes / 2);
    CHECK(peak_of([&] { top_k(x, 5); }) < bytes / 2);
    CHECK(peak_of([&] { searchsorted(x, ones({3}, dtype)); }) < bytes / 2);
    CHECK(peak_of([&] { matmul(square, square[0]); }) < bytes / 2);
    CHECK(peak_of([&] { matmul(x, x); }) < bytes / 2);
  }
}

}  // namespace xtape::testing
