// Normalizations of constant and huge inputs, and the tails of softmax and its kin.
#include <cmath>

#include "support/shorthands.hpp"
#include "xtape/nn/layers.hpp"
#include "xtape/nn/losses.hpp"
#include "xtape/nn/normalization.hpp"
#include "xtape/nn/pooling.hpp"
#include "xtape/nn/softmax.hpp"
#include "xtape/registry.hpp"

namespace xtape::testing {
namespace {

// Each takes a vector.
std::vector<Function> normalizations(double epsilon) {
  const auto fused_batch_norm = [=](const Tensor& x) {
    const Tensor one = ones({1}, x.dtype());
    return call("FusedBatchNormV3", {reshape(x, {-1, 1, 1, 1}), one, 0 * one, one, one},
                {{"epsilon", epsilon}})[0];
  };
  return {[=](const Tensor& x) { return nn::layer_norm(x, ones_like(x), zeros_like(x), epsilon); },
          [=](const Tensor& x) {
            nn::BatchNormOptions options;
            options.epsilon = epsilon;
            options.dtype = x.dtype();
            return squeeze(nn::BatchNorm(1, options)(expand_dims(x, 1)));
          },
          [=](const Tensor& x) { return squeeze(fused_batch_norm(x)); }};
}

// The gradient of the first result: plain, under another tape, and by forward mode.
Tensors first_slopes(const Function& f, const Tensor& x) {
  const Function first = [&](const Tensor& v) { return f(v)[0]; };
  Tensors forwards;
  for (const Tensor& direction : unstack(eye(x.size(), x.dtype()))) {
    forwards.push_back(jvp(first, x, direction).tangent);
  }
  return {slope(first, x), vjp(grad(first), x, ones_like(x)).value, stack(forwards)};
}

TEST_CASE("normalizations give zeros, and their slope, on equal elements of any size") {
  for (const Function& f : normalizations(0.25)) {
    for (const double value : {0.0, 1e-30, 98765.43, 1.234567e15, -7.7e29, 3.3e38}) {
      INFO(value);
      for (const std::int64_t count : {3, 100, 70001}) {
        CHECK_TENSOR(f(fill({count}, static_cast<float>(value))), zeros({count}));
      }
      for (const Tensor& slopes : first_slopes(f, floats(std::vector<double>(5, value)))) {
        CHECK_VALUES(slopes, {1.6, -0.4, -0.4, -0.4, -0.4}, 1e-6);
      }
    }
    CHECK_TENSOR(f(fill({77}, 1.1e300)), zeros({77}, float64));
  }
}

TEST_CASE("normalizations do not depend on the size of their input") {
  const Tensor x = floats({-1, 1, 1, 0.75, 0.5});
  for (const Function& f : normalizations(0)) {
    const Tensor expected = first_slopes(f, x)[0];
    for (const double size : {1e-30, 1e-21, 2e19, 3e25, 3e38}) {
      INFO(size);
      CHECK_VALUES(f(floats({-size, size})), {-1, 1}, 1e-6);
      CHECK_TENSOR(f(x * size), f(x), 1e-6);
      for (const Tensor& slopes : first_slopes(f, x * size)) {
        CHECK_TENSOR(slopes * size, expected, 1e-5);
      }
    }
    for (const double size : {1e-300, 1e308}) {
      CHECK_VALUES(f(floats({-size, size}, float64)), {-1, 1}, 1e-15);
    }
    const Tensor nearly_equal = concat({floats({98765.44}), fill({1000}, 98765.43F)}, 0);
    CHECK_VALUES(f(nearly_equal)[0], {std::sqrt(1000)}, 1e-5);
  }
  const Function deviation = [](const Tensor& v) { return reduce_std(v); };
  CHECK_TENSOR(slope(deviation, x * 3e38), slope(deviation, x), 1e-6);
}

TEST_CASE("BatchNorm's running variance overflows to infinity, and never to NaN") {
  const nn::BatchNorm layer(1);
  for (int step = 0; step < 3; ++step) layer(constant({{-3e25F}, {3e25F}}));
  for (const Variable& variable : layer.variables()) CHECK_VALUES(is_nan(variable)[0], {0});
}

TEST_CASE("normalizations have right derivatives to the third order") {
  const Tensor x = floats({0.3, -1, 2, 0.5}, float64);
  for (const Function& f : normalizations(0.1)) {
    CHECK_NOTHROW(check_gradients([&](const Tensors& v) -> Tensors { return {f(v[0])}; }, {x}, 3));
  }
}

TEST_CASE("softmax and the cross-entropies keep a confident class's tail") {
  for (const std::int64_t classes : {2, 40}) {
    const Tensor x = concat({floats({20}), zeros({classes - 1})}, 0);
    const double each = std::exp(-20), tail = static_cast<double>(classes - 1) * each;
    const Tensor hot = one_hot(constant({0}), classes);
    const auto columns = [](const Tensor& v) { return stack({v, v}, 1); };
    // Each is the likeliest class's probability or its logarithm.
    const Function functions[] = {
        [](const Tensor& v) { return nn::softmax(v); },
        [&](const Tensor& v) { return nn::softmax(columns(v), 0)(all, 0); },
        [](const Tensor& v) { return nn::log_softmax(v); },
        [&](const Tensor& v) { return nn::log_softmax(columns(v), 0)(all, 0); },
        [&](const Tensor& v) { return -nn::softmax_cross_entropy_with_logits(hot, v); },
        [](const Tensor& v) {
          return -nn::sparse_softmax_cross_entropy_with_logits(constant({0}), expand_dims(v, 0));
        }};
    for (int i = 0; i < 6; ++i) {
      INFO(classes << " classes, function " << i);
      if (i >= 2) CHECK_VALUES(functions[i](x)[0] / tail, {-1}, 1e-6);
      for (const Tensor& slopes : first_slopes(functions[i], x)) {
        CHECK_VALUES(slopes[0] / tail, {1}, 1e-6);
        CHECK_VALUES(slopes[1] / each, {-1}, 1e-6);
      }
    }
    CHECK_VALUES(reduce_logsumexp(x - 20) / tail, {1}, 1e-6);
  }
}

TEST_CASE("a recorded backward pass gives the bits of a plain one") {
  random::set_seed(6);
  const Tensor x = random::normal({2, 6, 6, 19});
  const Tensor labels = random::integers({2, 6, 6}, 0, 19), targets = random::uniform(x.shape());
  for (const Function& f : std::initializer_list<Function>{
           [](const Tensor& v) { return nn::softmax(v); },
           [](const Tensor& v) { return nn::log_softmax(v); },
           [&](const Tensor& v) { return nn::layer_norm(v, targets(0, 0, 0), targets(0, 0, 1)); },
           [&](const Tensor& v) { return nn::sparse_softmax_cross_entropy_with_logits(labels, v); },
           [&](const Tensor& v) { return nn::softmax_cross_entropy_with_logits(targets, v); },
           [&](const Tensor& v) { return nn::sigmoid_cross_entropy_with_logits(targets, v); },
           [](const Tensor& v) { return nn::max_pool2d(v, 3, 2); }}) {
    const Tensor weights = random::normal(f(x).shape());
    const Function gradient = [&](const Tensor& v) { return vjp(f, v, weights).grad; };
    CHECK(same_bits(jvp(gradient, x, x).value, gradient(x)));
  }
}

}  // namespace
}  // namespace xtape::testing
