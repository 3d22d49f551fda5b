#include <cmath>

#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/matmul.hpp"
#include "xtape/nn.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"

using namespace xtape;
using testing::same_bits;

namespace {

struct Holder : nn::Module {
  using Module::add_buffer;
  using Module::add_module;
  using Module::add_parameter;
};

std::vector<std::string> paths(const nn::Module& module) {
  std::vector<std::string> names;
  for (const auto& entry : module.state()) names.push_back(entry.first);
  return names;
}

// Biases start at zero, where a wrong one would go unseen.
template <class Layer>
Layer randomized(Layer layer) {
  random::Generator generator(5);
  for (Variable& v : layer.variables()) v.assign(generator.normal(v.shape(), v.dtype()));
  return layer;
}

Tensor noise(const Shape& shape) { return random::Generator(6).normal(shape, float64); }

}  // namespace

TEST_CASE("a module names its variables by path, and lists a shared one once") {
  const nn::Dense shared(3, 3);
  Holder model;
  model.add_parameter("gain", ones({3}));
  model.add_module("body", nn::Sequential{shared, nn::relu, nn::BatchNorm(3), shared});
  CHECK(paths(model) == std::vector<std::string>{"body/0/bias", "body/0/kernel", "body/2/offset",
                                                 "body/2/running_mean", "body/2/running_variance",
                                                 "body/2/scale", "gain"});
  CHECK(model.variables().size() == 7);
  CHECK(model.trainable_variables().size() == 5);
  CHECK(model.parameter_count() == 21);
  CHECK(model.variables()[1].is(shared.variable("kernel")));

  CHECK_ERROR(ValueError, "it has kernel, bias", shared.variable("weight"));
  CHECK_ERROR(ValueError, "already has \"gain\"", model.add_buffer("gain", ones({})));
  CHECK_ERROR(ValueError, "'/'", model.add_parameter("a/b", ones({})));
  CHECK_ERROR(TypeError, "int32", model.add_parameter("count", constant(1)));
  Holder outer;
  outer.add_module("model", model);
  CHECK_ERROR(ValueError, "would hold itself", model.add_module("outer", outer));
}

TEST_CASE("load_state lists every misfit, and changes nothing unless all fit") {
  nn::Sequential model{nn::Dense(2, 3), nn::Dense(3, 1)};
  const TensorMap saved = model.state();
  const TensorMap faulty = {{"0/bias", ones({3})},
                            {"0/kernel", ones({3, 2})},
                            {"1/bias", ones({1}, float64)},
                            {"2/bias", ones({1})}};
  CHECK(testing::message_of<ValueError>([&] { model.load_state(faulty); }) ==
        "load_state: the state does not fit Sequential:\n"
        "  misshapen: 0/kernel should be float32[2, 3], got float32[3, 2]\n"
        "  another dtype: 1/bias should be float32, got float64\n"
        "  missing: 1/kernel\n"
        "  extra: 2/bias");
  CHECK_VALUES(model.variable("0/bias"), {0, 0, 0});

  const Tensor before = model(ones({1, 2}));
  CHECK_FALSE(same_bits(randomized(model)(ones({1, 2})), before));
  model.load_state(saved);
  CHECK(same_bits(model(ones({1, 2})), before));
}

TEST_CASE("freezing, and the printed table") {
  nn::Dense first(784, 256);
  nn::Sequential model{first, nn::relu, nn::BatchNorm(256), nn::Dropout(0.5)};
  first.set_trainable(false);
  CHECK(model.summarize() ==
        "name  layer       variables                      parameters\n"
        "      Sequential\n"
        "0     Dense       kernel [784, 256] frozen          200,704\n"
        "                  bias [256] frozen                     256\n"
        "2     BatchNorm   scale [256]                           256\n"
        "                  offset [256]                          256\n"
        "                  running_mean [256] buffer\n"
        "                  running_variance [256] buffer\n"
        "3     Dropout\n"
        "201,472 parameters, 512 trainable");
  GradientTape tape;
  model(ones({2, 784}));
  CHECK(tape.watched_variables().size() == 2);
  model.set_trainable(true);
  CHECK(model.trainable_variables().size() == 4);
  CHECK_FALSE(model.variable("2/running_mean").trainable());
}

TEST_CASE("initializers have the variance that their fans call for") {
  random::set_seed(1);
  const Shape filters = {3, 3, 20, 100};  // fans of 180 and 900
  const auto variance = [](const Tensor& x) { return reduce_mean(square(x)); };
  CHECK_VALUES(variance(nn::glorot_uniform(filters)) * 540, {1}, 0.04);
  CHECK_VALUES(variance(nn::glorot_normal(filters)) * 540, {1}, 0.04);
  CHECK_VALUES(variance(nn::he_uniform(filters)) * 90, {1}, 0.04);
  CHECK_VALUES(variance(nn::he_normal(filters, float64)) * 90, {1}, 0.04);
  CHECK_VALUES(reduce_max(abs(nn::he_uniform(filters))), {std::sqrt(6.0 / 180)}, 1e-3);
  CHECK(nn::he_normal({2, 2}, bfloat16).dtype() == bfloat16);
  CHECK(nn::he_normal({0, 2}).shape() == Shape{0, 2});
  CHECK_ERROR(ShapeError, "inputs, outputs", nn::he_normal({4}));
  const auto wrong = [](const Shape&, DType) { return ones({1}); };
  CHECK_ERROR(ValueError, "gave float32[1]", nn::Dense(2, 2, {float32, true, wrong}));
}

TEST_CASE("the plain layers apply their ops") {
  const Tensor x = noise({2, 5, 5, 4});
  const auto dense = randomized(nn::Dense(4, 3, {float64}));
  CHECK_TENSOR(dense(x), matmul(x, dense.variable("kernel")) + dense.variable("bias"), 1e-12);
  CHECK_TENSOR(nn::Dense(4, 1, {float64, false, ones})(x), reduce_sum(x, -1, true), 1e-12);

  const auto conv = randomized(nn::Conv2D(4, 6, {3, 2}, {2, nn::Padding::same, 1, 2, float64}));
  CHECK(conv.variable("kernel").shape() == Shape{3, 2, 2, 6});
  const Tensor filtered = nn::conv2d(x, conv.variable("kernel"), {2, nn::Padding::same, 1, 2});
  CHECK_TENSOR(conv(x), filtered + conv.variable("bias"), 1e-12);
  CHECK_ERROR(ValueError, "groups must divide", nn::Conv2D(4, 6, 3, {1, nn::Padding::same, 1, 4}));

  const auto norm = randomized(nn::LayerNorm(4, {float64, 0.1}));
  CHECK_TENSOR(norm(x), nn::layer_norm(x, norm.variable("scale"), norm.variable("offset"), 0.1));
  CHECK_TENSOR(nn::MaxPool2D(2)(x), nn::max_pool2d(x, 2, 2));
  CHECK(nn::flatten(zeros({0, 2, 3})).shape() == Shape{0, 6});

  const nn::Embedding embedding(5, 3);
  CHECK_TENSOR(embedding(constant({{4, 1}}))(0, 1), embedding.variable("embeddings")[1]);
  CHECK_ERROR(ValueError, "index 5", embedding(constant(5)));
}

TEST_CASE("Dropout acts in training mode only") {
  random::set_seed(2);
  nn::Sequential model{nn::relu, nn::Sequential{nn::relu, nn::Dropout(0.25)}};
  CHECK_VALUES(reduce_mean(cast(model(ones({4000})) == 0, float32)), {0.25}, 0.03);
  model.set_training(false);
  CHECK_VALUES(model(ones({4})), {1, 1, 1, 1});
  CHECK_ERROR(ValueError, "rate", nn::Dropout(1));
}

TEST_CASE("BatchNorm trains on the batch's statistics, and infers from running ones") {
  nn::BatchNorm layer(2, {float64, 0, 0.5});
  layer.variable("scale").assign(constant({1.0, 2.0}));
  layer.variable("offset").assign(constant({0.0, 10.0}));
  const Tensor x = constant({{{1.0, 0.0}}, {{3.0, 8.0}}});
  CHECK_VALUES(layer(x), {-1, 8, 1, 12}, 1e-15);
  CHECK_VALUES(layer.variable("running_mean"), {1, 2});
  CHECK_VALUES(layer.variable("running_variance"), {1.5, 16.5});
  CHECK_ERROR(ValueError, "two values", layer(ones({1, 2}, float64)));
  CHECK_ERROR(ShapeError, "[batch, ..., 2]", layer(ones({4, 1}, float64)));
  CHECK_ERROR(TypeError, "cast", layer(ones({4, 2})));

  layer.set_training(false);
  CHECK_VALUES(layer(x[1]), {2 / std::sqrt(1.5), 10 + 12 / std::sqrt(16.5)}, 1e-15);
  CHECK_VALUES(layer.variable("running_mean"), {1, 2});

  const nn::BatchNorm half(1, {float16});
  CHECK_TENSOR(half(constant({{0}, {2000}}, float16)), constant({{-1}, {1}}, float16));
  CHECK_VALUES(half.variable("running_variance"), {200000.9}, 1e-6);
}

TEST_CASE("recompute_grad updates BatchNorm's statistics once") {
  const nn::BatchNorm layer(1, {float64});
  const auto recomputed = recompute_grad([&](const Tensors& xs) { return Tensors{layer(xs[0])}; });
  GradientTape tape;
  const Tensor y = recomputed({constant({{10.0}, {30.0}})})[0];
  CHECK_VALUES(tape.gradient(y, layer.variable("offset")), {2});
  CHECK_VALUES(layer.variable("running_mean"), {2}, 1e-15);
}

TEST_CASE("MultiHeadAttention attends in each slice of the width") {
  const auto layer = randomized(nn::MultiHeadAttention(6, 2, {false, float64}));
  const auto project = [&](const std::string& name, const Tensor& x) {
    return matmul(x, layer.variable(name + "/kernel")) + layer.variable(name + "/bias");
  };
  const Tensor x = noise({2, 4, 6}), memory = noise({2, 5, 6}) + 1;
  Tensors heads;
  for (const Slice& part : {Slice{0, 3}, Slice{3, 6}}) {
    const Tensor scores = matmul(project("query", x)(ellipsis, part),
                                 project("key", memory)(ellipsis, part), {false, true});
    const Tensor weights = nn::softmax(scores / std::sqrt(3.0));
    heads.push_back(matmul(weights, project("value", memory)(ellipsis, part)));
  }
  CHECK_TENSOR(layer(x, memory), project("output", concat(heads, -1)), 1e-11);
  CHECK_TENSOR(layer(x, memory, range(5) < 3), layer(x, memory(all, Slice{0, 3})), 1e-11);
  CHECK_TENSOR(layer(x[1]), layer(x)[1], 1e-11);

  const auto causal = randomized(nn::MultiHeadAttention(6, 2, {true, float64}));
  CHECK_TENSOR(causal(x)(all, 1), layer(x(all, Slice{0, 2}))(all, 1), 1e-11);
  CHECK_ERROR(ValueError, "divide", nn::MultiHeadAttention(6, 4));
  CHECK_ERROR(ShapeError, "time, width", layer(x(0, 0)));
}

TEST_CASE("LSTM follows the gate equations, and carries its state on") {
  const auto cell = randomized(nn::LSTM(1, 1, {float64}));
  const auto w = cell.variable("kernel").to_vector<double>();
  const auto u = cell.variable("recurrent_kernel").to_vector<double>();
  const auto b = cell.variable("bias").to_vector<double>();
  const std::vector<double> inputs = {0.5, -1, 2};
  std::vector<double> expected;
  double h = 0, c = 0;
  for (const double x : inputs) {
    const auto sum = [&](int i) { return w[i] * x + u[i] * h + b[i]; };
    const auto gate = [&](int i) { return 1 / (1 + std::exp(-sum(i))); };
    c = gate(1) * c + gate(0) * std::tanh(sum(2));
    h = gate(3) * std::tanh(c);
    expected.push_back(h);
  }
  CHECK_VALUES(cell(constant(inputs, float64, {1, 3, 1})), expected, 1e-14);

  const nn::LSTM layer(3, 2, {float64});
  CHECK_VALUES(layer.variable("bias"), {0, 0, 1, 1, 0, 0, 0, 0});
  const Tensor x = noise({2, 5, 3});
  const nn::LSTM::State half_way = layer.run(x(all, Slice{0, 2})).state;
  CHECK_TENSOR(layer.run(x(all, Slice{2}), half_way).outputs, layer(x)(all, Slice{2}), 1e-14);
  CHECK(layer(zeros({2, 0, 3}, float64)).shape() == Shape{2, 0, 2});
  CHECK_ERROR(ShapeError, "[batch, time, 3]", layer(x[0]));
  CHECK_ERROR(ShapeError, "hidden state", layer.run(x(Slice{1}), half_way));
}

TEST_CASE("the layers made of several ops have right derivatives") {
  random::set_seed(3);
  const nn::Sequential model{nn::BatchNorm(2, {float64}), nn::LSTM(2, 4, {float64}),
                             nn::MultiHeadAttention(4, 2, {true, float64})};
  CHECK_NOTHROW(check_gradients([&](const Tensors& xs) { return Tensors{model(xs[0])}; },
                                {noise({2, 3, 2})}));
}
