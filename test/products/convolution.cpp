#include "xtape/nn/convolution.hpp"
#include "support/shorthands.hpp"

#include <algorithm>

#include "products/samples.hpp"
#include "xtape/creation.hpp"
#include "xtape/registry.hpp"
#include "xtape/tape.hpp"

using namespace xtape;
using namespace xtape::testing;
using nn::Padding;

namespace {

struct Case {
  Shape images, filters;
  nn::ConvOptions options;
};

// Between them: several images a piece, bands of rows and parts of a row; several blocks of taps
// and of outputs; every way that channels mix; and taps that never meet the image.
const Case cases[] = {
    {{70, 5, 6, 1}, {3, 3, 1, 20}, {1, Padding::same}},
    {{2, 45, 41, 3}, {3, 2, 3, 5}, {1, Padding::same}},
    {{2, 45, 41, 2}, {2, 3, 2, 3}, {}},
    {{3, 9, 7, 16}, {3, 3, 16, 12}, {1, Padding::same}},
    {{3, 9, 7, 11}, {3, 2, 11, 7}, {1, Padding::same, {1, 2}}},
    {{1, 2, 4501, 2}, {2, 3, 2, 2}, {{1, 2}, Padding::same}},
    {{1, 3, 3, 70}, {3, 3, 70, 230}, {1, Padding::same}},
    {{3, 19, 23, 6}, {3, 4, 2, 27}, {{2, 3}, Padding::same, {2, 2}, 3}},
    {{3, 21, 20, 19}, {3, 3, 1, 19}, {1, Padding::same, 1, 19}},
    {{2, 11, 10, 5}, {3, 3, 1, 15}, {2, Padding::valid, 1, 5}},
    {{2, 7, 7, 2}, {2, 2, 1, 18}, {1, Padding::valid, 1, 2}},
    {{2, 13, 14, 4}, {1, 2, 4, 9}, {{3, 5}, Padding::valid}},
    {{2, 4, 5, 3}, {3, 7, 3, 2}, {1, Padding::same, {1000000000, 2}}},
    {{1, 3, 3, 2}, {2, 2, 2, 2}, {{1, 2000000000}, Padding::same, 50}},
};

Tensors output_and_gradients(const Case& c, const Tensor& x, const Tensor& filters,
                             const Tensor& grad) {
  GradientTape tape;
  tape.watch(x);
  tape.watch(filters);
  const Tensor y = nn::conv2d(x, filters, c.options);
  Tensors results = tape.gradients(y, {x, filters}, {{grad}});
  results.push_back(y);
  return results;
}

// The same three, straight from the definition.
std::vector<std::vector<double>> naive(const Case& c, const Tensor& x, const Tensor& filters,
                                       const Tensor& grad) {
  const std::vector<double> xs = x.to_vector<double>(), ws = filters.to_vector<double>();
  const std::vector<double> gs = grad.to_vector<double>();
  std::vector<double> dx(xs.size()), dw(ws.size()), y(gs.size());
  const Shape &in = c.images, &window = c.filters, &out = grad.shape();
  const auto source = [&](std::size_t axis, std::int64_t at, std::int64_t tap) {
    const std::int64_t stride = axis == 1 ? c.options.strides.height : c.options.strides.width;
    const std::int64_t gap = axis == 1 ? c.options.dilations.height : c.options.dilations.width;
    const std::int64_t excess =
        (out[axis] - 1) * stride + (window[axis - 1] - 1) * gap + 1 - in[axis];
    return at * stride + tap * gap - std::max<std::int64_t>(excess, 0) / 2;
  };
  const std::int64_t inputs = window[2], outputs = window[3];
  for (std::int64_t pixel = 0; pixel < grad.size() / outputs; ++pixel) {
    for (std::int64_t tap = 0; tap < window[0] * window[1]; ++tap) {
      const std::int64_t row = source(1, pixel / out[2] % out[1], tap / window[1]);
      const std::int64_t column = source(2, pixel % out[2], tap % window[1]);
      if (row < 0 || row >= in[1] || column < 0 || column >= in[2]) continue;
      const std::int64_t first = ((pixel / out[2] / out[1] * in[1] + row) * in[2] + column) * in[3];
      for (std::int64_t pair = 0; pair < inputs * outputs; ++pair) {
        const std::int64_t o = pair % outputs, group = o / (outputs / c.options.groups);
        const std::int64_t i = first + group * inputs + pair / outputs;
        const std::int64_t w = tap * inputs * outputs + pair, g = pixel * outputs + o;
        y[g] += xs[i] * ws[w];
        dx[i] += gs[g] * ws[w];
        dw[w] += gs[g] * xs[i];
      }
    }
  }
  return {dx, dw, y};
}

Shape output_shape(const Case& c) {
  return nn::conv2d(zeros(c.images), zeros(c.filters), c.options).shape();
}

}  // namespace

TEST_CASE("conv2d and its gradients are exact across pieces and blocks") {
  random::set_seed(1);
  for (const Case& c : cases) {
    INFO(c.images << " with " << c.filters);
    const Tensor x = whole_numbers(c.images), filters = whole_numbers(c.filters);
    const Tensor grad = whole_numbers(output_shape(c));
    const auto expected = naive(c, x, filters, grad);
    for (const DType dtype : {float32, float64}) {
      const Tensors results =
          output_and_gradients(c, cast(x, dtype), cast(filters, dtype), cast(grad, dtype));
      for (std::size_t i = 0; i < 3; ++i) CHECK_VALUES(results[i], expected[i]);
    }
  }
}

TEST_CASE("conv2d has the same bits with any number of threads") {
  random::set_seed(2);
  for (const Case& c : cases) {
    const Tensor x = random::normal(c.images), filters = random::normal(c.filters);
    const Tensor grad = random::normal(output_shape(c));
    check_same_bits_with_threads([&] { return output_and_gradients(c, x, filters, grad); });
  }
}

TEST_CASE("conv2d never unfolds a batch") {
  const Case c = {{16, 64, 64, 8}, {5, 5, 8, 1}, {1, Padding::same}};
  const Tensor x = ones(c.images), filters = ones(c.filters), grad = ones(output_shape(c));
  const Threads one(1);
  CHECK(peak_of([&] { output_and_gradients(c, x, filters, grad); }) < 2 * x.size() * 4);
}

TEST_CASE("conv2d takes empty dimensions") {
  for (const Case& c : {Case{{0, 4, 4, 2}, {3, 3, 2, 5}, {}}, Case{{1, 4, 4, 0}, {3, 3, 0, 5}, {}},
                        Case{{1, 4, 4, 2}, {3, 3, 2, 0}, {}},
                        Case{{1, 0, 4, 2}, {3, 3, 2, 5}, {1, Padding::same}}}) {
    const Tensors results =
        output_and_gradients(c, ones(c.images), ones(c.filters), ones(output_shape(c)));
    CHECK_TENSOR(results[0], zeros(c.images));
    CHECK_TENSOR(results[1], zeros(c.filters));
    CHECK_TENSOR(results[2], zeros(output_shape(c)));
  }
}

TEST_CASE("conv2d says what is wrong") {
  const Tensor x = ones({1, 4, 4, 6}), filters = ones({3, 3, 6, 4});
  CHECK_ERROR(ShapeError, "[batch, height, width, channels]", nn::conv2d(x[0], filters));
  CHECK_ERROR(ShapeError, "expected filters", nn::conv2d(x, filters[0]));
  CHECK_ERROR(ShapeError, "filters of 6 input channels", nn::conv2d(x, ones({3, 3, 3, 4})));
  CHECK_ERROR(ShapeError, "3 groups must divide", nn::conv2d(x, filters, {1, Padding::same, 1, 3}));
  CHECK_ERROR(ShapeError, "does not fit", nn::conv2d(x, filters, {1, Padding::valid, 2}));
  CHECK_ERROR(ValueError, "must be positive", nn::conv2d(x, filters, {0}));
  CHECK_ERROR(ValueError, "groups", nn::conv2d(x, filters, {1, Padding::same, 1, 0}));
  CHECK_ERROR(TypeError, "same dtype", nn::conv2d(x, cast(filters, float64)));
  CHECK_ERROR(ValueError, "NHWC",
              call("Conv2D", {x, filters}, {{"data_format", std::string("NCHW")}}));
  CHECK_ERROR(ValueError, "VALID, SAME or EXPLICIT",
              call("Conv2D", {x, filters}, {{"padding", std::string("FULL")}}));
  CHECK_ERROR(ShapeError, "a gradient of shape [1, 2, 2, 4]",
              call("Conv2DBackpropInput", {constant({1, 4, 4, 6}), filters, x}));
}
