// Explicit padding against `pad`, and the convolutions that are made from `conv2d`.
#include "support/shorthands.hpp"
#include "xtape/nn/convolution.hpp"
#include "xtape/nn/pooling.hpp"
#include "xtape/nn/resize.hpp"

using namespace xtape;
using nn::Padding;

namespace {

Tensor normal(const Shape& shape) { return cast(random::normal(shape), float64); }

Tensor framed(const Tensor& x, nn::Margins by, double value = 0) {
  return pad(x, {{}, {by.top, by.bottom}, {by.left, by.right}, {}}, {PadMode::constant, value});
}

void check_same_with_slope(const Function& f, const Function& expected, const Tensor& x) {
  CHECK_TENSOR(f(x), expected(x), 1e-12);
  CHECK_TENSOR(testing::slope([&](const Tensor& y) { return square(f(y)); }, x),
               testing::slope([&](const Tensor& y) { return square(expected(y)); }, x), 1e-10);
}

}  // namespace

TEST_CASE("margins are the same as padding first") {
  random::set_seed(1);
  const Tensor filters = normal({3, 3, 3, 4});
  for (const Shape& shape : {Shape{2, 6, 5, 3}, Shape{1, 1, 2, 3}, Shape{1, 70, 61, 3}}) {
    const Tensor x = normal(shape);
    for (const int stride : {1, 2, 3}) {
      for (const nn::Margins by : {nn::Margins(1), nn::Margins(2, 0, 1, 2), nn::Margins(40, 7)}) {
        const nn::ConvOptions options = {stride, Padding::valid, 1, 1, by};
        check_same_with_slope(
            [&](const Tensor& y) { return nn::conv2d(y, filters, options); },
            [&](const Tensor& y) { return nn::conv2d(framed(y, by), filters, {stride}); }, x);
        check_same_with_slope(
            [&](const Tensor& w) { return nn::conv2d(x, w, options); },
            [&](const Tensor& w) { return nn::conv2d(framed(x, by), w, {stride}); }, filters);
        if (by.top > 2) continue;
        const nn::PoolOptions pooling = {3, stride, by};
        const auto mean = [&](const Tensor& y) { return nn::avg_pool2d(framed(y, by), 3, stride); };
        check_same_with_slope(
            [&](const Tensor& y) { return nn::max_pool(y, pooling); },
            [&](const Tensor& y) { return nn::max_pool2d(framed(y, by, -99), 3, stride); }, x);
        check_same_with_slope([&](const Tensor& y) { return nn::avg_pool(y, pooling); },
                              [&](const Tensor& y) { return mean(y) / mean(ones_like(x)); }, x);
      }
    }
  }
}

TEST_CASE("centered padding starts before the image, where same padding at stride 2 does not") {
  const Tensor x = reshape(range(1.0, 5.0), {1, 4, 1}), filters = ones({3, 1, 1}, x.dtype());
  CHECK_VALUES(nn::conv1d(x, filters, {2, Padding::centered}), {3, 9});
  CHECK_VALUES(nn::conv1d(x, filters, {2, Padding::same}), {6, 7});
  CHECK_VALUES(nn::conv1d(x, filters, {1, Padding::valid, 2, 1, 4}), {1, 2, 4, 6});
  CHECK_VALUES(nn::max_pool2d(expand_dims(x, 0), 3, 2, Padding::centered), {2, 4});
}

TEST_CASE("conv2d_transpose is the adjoint of conv2d") {
  random::set_seed(2);
  const Tensor x = normal({2, 4, 3, 6}), filters = normal({3, 2, 2, 6});
  const auto check = [&](const nn::ConvTransposeOptions& by, const Shape& shape) {
    const Tensor spread = nn::conv2d_transpose(x, filters, by), y = normal(shape);
    REQUIRE(spread.shape() == shape);
    const Tensor pooled =
        nn::conv2d(y, filters, {by.strides, by.padding, by.dilations, by.groups, by.margins});
    CHECK_TENSOR(reduce_sum(spread * y), reduce_sum(x * pooled), 1e-10);
  };
  check({}, {2, 6, 4, 2});
  check({2, Padding::same}, {2, 8, 6, 2});
  check({2, Padding::centered, 1, 1, {}, 1}, {2, 8, 5, 2});
  check({{3, 2}, Padding::valid, 2, 3, {1, 0}, {2, 0}}, {2, 14, 7, 6});
}

TEST_CASE("bad margins and sizes are refused") {
  const Tensor x = ones({1, 4, 4, 1}), filters = ones({3, 3, 1, 1});
  CHECK_ERROR(ValueError, "not be negative", nn::conv2d(x, filters, {1, Padding::valid, 1, 1, -1}));
  CHECK_ERROR(ValueError, "Padding::valid", nn::conv2d(x, filters, {1, Padding::same, 1, 1, 1}));
  CHECK_ERROR(ValueError, "narrower than the window", nn::max_pool(x, {2, 2, 2}));
  CHECK_ERROR(ValueError, "output_padding",
              nn::conv2d_transpose(x, filters, {2, Padding::valid, 1, 1, 0, 2}));
  CHECK_ERROR(ShapeError, "leave nothing",
              nn::conv2d_transpose(x, filters, {1, Padding::valid, 1, 1, 3}));
  CHECK_ERROR(ShapeError, "[batch, time, in]", nn::conv1d(x, filters));
  CHECK_ERROR(ValueError, "must be positive", nn::resize_bilinear(x, 0));
  CHECK_ERROR(ShapeError, "have pixels", nn::resize_nearest(ones({1, 0, 2, 1}), 2));
}
