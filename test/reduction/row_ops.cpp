// Softmax, the cross-entropies, layer normalization and pooling.
#include "support/shorthands.hpp"
#include "xtape/nn/losses.hpp"
#include "xtape/nn/normalization.hpp"
#include "xtape/nn/pooling.hpp"
#include "xtape/nn/softmax.hpp"
#include "xtape/registry.hpp"

namespace xtape::testing {
namespace {

// Checks the value, and the fused gradient, against a formula in float64.
void check_against(const Function& fused, const Function& formula, const Tensor& x) {
  const Tensor weights = random::normal(fused(x).shape(), x.dtype());
  const Function gradient = [&](const Tensor& v) { return vjp(fused, v, weights).grad; };
  const ValueAndGrad expected = vjp(formula, cast(x, float64), cast(weights, float64));
  const double tolerance = x.dtype() == float32 ? 2e-5 : 1e-12;
  CHECK_TENSOR(cast(fused(x), float64), expected.value, tolerance);
  CHECK_TENSOR(cast(gradient(x), float64), expected.grad, tolerance);
  check_reproducible(gradient, x);
}

Tensor plain_log_softmax(const Tensor& x) { return x - log(reduce_sum(exp(x), -1, true)); }

Tensor plain_layer_norm(const Tensor& x, const Tensor& scale, const Tensor& offset) {
  return (x - reduce_mean(x, -1, true)) * rsqrt(reduce_variance(x, -1, true) + 1e-5) * scale +
         offset;
}

TEST_CASE("fused rows agree with their formulas at every length") {
  random::set_seed(4);
  for (const Shape& shape :
       {Shape{1, 1}, {70, 3}, {33, 8}, {9, 16}, {150, 45}, {5, 700}, {2, 5000}}) {
    for (const DType dtype : {float32, float64}) {
      INFO(shape << ' ' << dtype);
      const Tensor x = random::normal(shape, dtype);
      const Tensor labels = random::integers({shape[0]}, 0, shape[1]);
      const auto hot = [&](const Tensor& like) {
        return cast(one_hot(labels, shape[1]), like.dtype());
      };
      const Function entropy = [&](const Tensor& v) {
        return -reduce_sum(hot(v) * plain_log_softmax(v), -1);
      };
      check_against([](const Tensor& v) { return nn::softmax(v); },
                    [](const Tensor& v) { return exp(plain_log_softmax(v)); }, x);
      check_against([](const Tensor& v) { return nn::log_softmax(v); }, plain_log_softmax, x);
      check_against(
          [&](const Tensor& v) { return nn::sparse_softmax_cross_entropy_with_logits(labels, v); },
          entropy, x);
      check_against(
          [&](const Tensor& v) { return nn::softmax_cross_entropy_with_logits(hot(v), v); },
          entropy, x);
      if (shape[1] < 8) continue;  // too ill-conditioned for float32
      check_against([](const Tensor& v) { return nn::layer_norm(v, v[0], v[-1]); },
                    [](const Tensor& v) { return plain_layer_norm(v, v[0], v[-1]); }, x);
    }
  }
}

TEST_CASE("softmax is right at huge and infinite logits") {
  const Tensor masked = floats({0, -infinity, 0});
  CHECK_VALUES(nn::log_softmax(floats({3e8, 3e8, 3e8})), std::vector<double>(3, -1.0986123), 1e-7);
  CHECK_VALUES(nn::log_softmax(fill({3, 2}, 3e8F), 0), std::vector<double>(6, -1.0986123), 1e-7);
  CHECK_VALUES(nn::softmax(masked), {0.5, 0, 0.5});
  CHECK_VALUES(nn::softmax(floats({1, not_a_number})), {not_a_number, not_a_number});
  CHECK_VALUES(nn::softmax(fill({1 << 20}, -3.F))[7] * (1 << 20), {1});
  CHECK_VALUES(slope([](const Tensor& v) { return nn::softmax(v)[0]; }, masked), {0.25, 0, -0.25});
  CHECK(nn::softmax(zeros({2, 0})).shape() == Shape{2, 0});
  CHECK_ERROR(ShapeError, "softmax", nn::softmax(constant(1.F)));
}

TEST_CASE("cross-entropies are right at their edges") {
  const Tensor masked = floats({0, -infinity, 0});
  const auto dense = [](const Tensor& labels) -> Function {
    return [=](const Tensor& v) { return nn::softmax_cross_entropy_with_logits(labels, v); };
  };
  CHECK_VALUES(dense(floats({1, 0, 0}))(masked), {0.6931472}, 1e-7);
  CHECK_VALUES(slope(dense(floats({1, 0, 0})), masked), {-0.5, 0, 0.5});
  CHECK_VALUES(slope(dense(zeros({3})), floats({1, 2, 3})), {0, 0, 0});
  CHECK_VALUES(dense(floats({0, 2}))(zeros({2, 2})), {1.3862944, 1.3862944}, 1e-7);
  CHECK_VALUES(dense(zeros({2, 0}))(zeros({2, 0})), {0, 0});
  CHECK_VALUES(nn::sparse_softmax_cross_entropy_with_logits(constant(2), masked), {0.6931472},
               1e-7);

  const Function first_only = [](const Tensor& v) {
    return nn::sparse_softmax_cross_entropy_with_logits(constant({0, 0}), v)[0];
  };
  CHECK_VALUES(slope(first_only, constant({{0.0, 0.0}, {-infinity, -infinity}})),
               {-0.5, 0.5, 0, 0});

  const Function binary = [](const Tensor& v) {
    return nn::sigmoid_cross_entropy_with_logits(constant(1.F), v);
  };
  CHECK_VALUES(hessian(binary, constant(0.F)), {0.25});
  CHECK_VALUES(binary(floats({infinity, -200, -infinity})), {0, 200, infinity});
  CHECK_VALUES(binary(constant(30.F)) * 1e14, {9.357623}, 1e-6);
  CHECK_VALUES(slope(binary, constant(30.F)) * 1e14, {-9.357623}, 1e-6);
}

TEST_CASE("cross-entropies check their labels") {
  const Tensor logits = zeros({2, 3});
  const auto sparse = [&](const Tensor& labels) {
    return nn::sparse_softmax_cross_entropy_with_logits(labels, logits);
  };
  CHECK_ERROR(ValueError, "in [0, 3), got 3", sparse(constant({0, 3})));
  CHECK_ERROR(ValueError, "got -1", sparse(constant({-1, 0})));
  CHECK_ERROR(ShapeError, "labels of shape [2]", sparse(constant({0, 1, 2})));
  CHECK_ERROR(TypeError, "labels", sparse(zeros({2})));
  CHECK_ERROR(ShapeError, "last dimension",
              nn::softmax_cross_entropy_with_logits(zeros({2, 1}), logits));
  CHECK_ERROR(TypeError, "same dtype",
              nn::sigmoid_cross_entropy_with_logits(zeros({2, 3}, float64), logits));
}

TEST_CASE("layer normalization is right far from zero") {
  const auto normalized = [](const Tensor& x) {
    return nn::layer_norm(x, ones({x.dim(-1)}), zeros({x.dim(-1)}));
  };
  CHECK_VALUES(normalized(floats({16777216, 16777218})), {-1, 1}, 1e-5);
  CHECK_VALUES(normalized(floats({3e38, -3e38})), {1, -1}, 1e-6);
  CHECK_TENSOR(normalized(fill({77}, 1.1e10F)), zeros({77}));
  CHECK_TENSOR(normalized(fill({77}, 3e38F)), zeros({77}));
  CHECK_TENSOR(slope(normalized, zeros({0, 3})), zeros({0, 3}));
  CHECK_ERROR(ShapeError, "of shape [3]", nn::layer_norm(ones({2, 3}), ones({2}), ones({3})));
  CHECK_ERROR(ValueError, "epsilon", nn::layer_norm(ones({3}), ones({3}), ones({3}), -1));
}

TEST_CASE("pooling agrees with reducing reshaped windows") {
  random::set_seed(5);
  // Windows of over 256 elements name their winners in more than a byte.
  for (const int side : {2, 17}) {
    for (const int channels : {1, 16, 19}) {
      const Tensor x = random::normal({3, 3 * side + 1, 2 * side, channels});
      const auto windows = [&](const Tensor& v) {
        return reshape(v(all, Slice{0, 3 * side}), {3, 3, side, 2, side, channels});
      };
      check_against([&](const Tensor& v) { return nn::max_pool2d(v, side, side); },
                    [&](const Tensor& v) {
                      return reduce_max(windows(v), {2, 4});
                    },
                    x);
      check_against([&](const Tensor& v) { return nn::avg_pool2d(v, side, side); },
                    [&](const Tensor& v) {
                      return reduce_mean(windows(v), {2, 4});
                    },
                    x);
    }
  }
}

TEST_CASE("pooling is right at ties, NaN and padding") {
  const auto image = [](const std::vector<double>& values) {
    return reshape(floats(values), {1, 2, 2, 1});
  };
  const Function max_of_four = [](const Tensor& v) { return nn::max_pool2d(v, 2, 2); };
  CHECK_VALUES(slope(max_of_four, image({1, 5, 5, 5})), {0, 1, 0, 0});
  CHECK_VALUES(slope(max_of_four, image(std::vector<double>(4, -infinity))), {1, 0, 0, 0});
  CHECK_VALUES(max_of_four(image({1, not_a_number, 9, 2})), {not_a_number});
  CHECK_VALUES(nn::max_pool2d(image({-1, -2, -3, -4}), 2, 1, nn::Padding::same), {-1, -2, -3, -4});
  CHECK_VALUES(nn::avg_pool2d(image({1, 2, 3, 6}), 2, 1, nn::Padding::same), {3, 4, 4.5, 6});
  CHECK_VALUES(nn::avg_pool2d(fill({1, 2, 2, 1}, 3e38F), 2, 2), {3e38}, 1e-6);
  CHECK_TENSOR(slope(max_of_four, zeros({0, 4, 4, 3})), zeros({0, 4, 4, 3}));
  CHECK_ERROR(ShapeError, "max_pool2d", max_of_four(zeros({4, 4})));
  CHECK_ERROR(ValueError, "avg_pool2d", nn::avg_pool2d(zeros({1, 4, 4, 1}), 2, 0));
  CHECK_ERROR(ValueError, "NCHW",
              call("MaxPool", {zeros({1, 4, 4, 1})},
                   {{"ksize", std::int64_t{2}}, {"data_format", std::string("NCHW")}}));
}

TEST_CASE("max pooling keeps about a byte for each element of its result") {
  const Tensor source = ones({});
  GradientTape tape;
  tape.watch(source);
  const std::int64_t before = memory_stats().live_bytes;
  const Tensor total = reduce_sum(nn::max_pool2d(zeros({8, 32, 32, 16}) + source, 2, 2));
  CHECK(memory_stats().live_bytes - before < 2 * 8 * 16 * 16 * 16);
  CHECK_VALUES(tape.gradient(total, source), {8 * 16 * 16 * 16});
}

}  // namespace
}  // namespace xtape::testing
