// Containers, errors' paths, clones, and calls with other values.
#include "support/shorthands.hpp"
#include "xtape/compile.hpp"
#include "xtape/nn.hpp"
#include "xtape/vmap.hpp"

using namespace xtape;

namespace {

struct Residual : nn::Module {
  explicit Residual(DType dtype = float64)
      : Module("Residual"),
        inner(add_module("inner", nn::Dense(3, 3, {dtype}))),
        gain(add_parameter("gain", ones({3}, dtype))) {}
  Tensor operator()(const Tensor& x) const { return x + gain * tanh(inner(x)); }

  nn::Dense inner;
  Variable gain;
};

// Runs its block through `wrap`, which may keep the function and run it later.
struct Wrapped : nn::Module {
  explicit Wrapped(const std::function<MultiFunction(MultiFunction)>& wrap)
      : run(wrap([part = block](const Tensors& x) { return Tensors{part(x[0])}; })) {}
  Tensor operator()(const Tensor& x) const { return run({x})[0]; }

  Residual block = add_module("block", Residual());
  MultiFunction run;
};

Tensor normal(const Shape& shape) { return cast(random::normal(shape), float64); }

Tensors random_values(const nn::Module& model) {
  Tensors values;
  for (const Variable& variable : model.trainable_variables())
    values.push_back(normal(variable.shape()));
  return values;
}

void assign(const nn::Module& model, const Tensors& values) {
  Variables variables = model.trainable_variables();
  for (std::size_t i = 0; i < values.size(); ++i) variables[i].assign(values[i]);
}

// What a Residual with these values gives.
Tensor formula(const Tensors& values, const Tensor& x) {
  return x + values[2] * tanh(nn::dense(x, values[0], values[1]));
}

Tensors slopes(const std::function<Tensor(const Tensors&)>& f, const Tensors& values) {
  GradientTape tape;
  for (const Tensor& value : values) tape.watch(value);
  return tape.gradients(f(values), values);
}

}  // namespace

TEST_CASE("a Lambda holds what it captures") {
  const nn::Dense inner(2, 2);
  const Variable gain(ones({2}));
  const nn::Sequential model{nn::relu,
                             nn::Lambda({{"inner", inner}, {"gain", gain}},
                                        [=](const Tensor& x) { return gain * inner(x); })};
  CHECK(model.variable("1/inner/kernel").is(inner.variable("kernel")));
  CHECK(model.variable("1/gain").is(gain));
  CHECK(model.trainable_variables().size() == 3);
  CHECK_TENSOR(model(ones({1, 2})), inner(ones({1, 2})));
  CHECK_ERROR(ValueError, "already has", nn::Lambda({{"a", inner}, {"a", gain}}, nn::relu));
}

TEST_CASE("a ModuleList names its modules by position, and its copies are the same list") {
  const auto list = nn::ModuleList<nn::Dense>::of(2, 3, 3);
  CHECK_FALSE(list[0].variable("kernel").is(list[1].variable("kernel")));
  nn::ModuleList<nn::Dense>(list).push_back(nn::Dense(3, 1));
  CHECK(list.variable("2/kernel").shape() == Shape{3, 1});
  Tensor x = ones({3});
  for (const nn::Dense& layer : list) x = layer(x);
  CHECK(x.shape() == Shape{1});
  CHECK_ERROR(ValueError, "position 3 is not in [0, 3)", list[3]);
}

TEST_CASE("an error from inside a model has the layer's path, once") {
  const nn::Sequential model{nn::relu, nn::Sequential{nn::Dense(2, 4), Residual(float32)}};
  const std::string message = testing::message_of<ShapeError>([&] { model(ones({1, 2})); });
  CHECK(message.substr(message.find(" (in ")) == " (in the Dense at 1/1/inner)");
  CHECK_ERROR(TypeError, "(in the Dense at 1/0)", model(ones({1, 2}, float64)));
  CHECK_ERROR(ShapeError, "(in the function at 1)",
              nn::Sequential{nn::relu, nn::flatten}(ones({})));

  struct Mine : ValueError {
    using ValueError::ValueError;
  };
  CHECK_ERROR(Mine, "mine",
              nn::Sequential{[](const Tensor&) -> Tensor { throw Mine("mine"); }}(ones({})));
}

TEST_CASE("a clone trains apart from its original") {
  const Residual block;
  const nn::Sequential model{block, block};
  const Tensor x = normal({4, 3}), before = model(x);
  auto copy = nn::clone(model);
  CHECK_TENSOR(copy(x), before);
  CHECK(copy.variable("0/gain").is(copy.variable("1/gain")));

  optim::SGD optimizer(copy.trainable_variables(), {0.1});
  GradientTape tape;
  optimizer.minimize(tape, reduce_sum(copy(x)));
  const Tensor after = copy(x);
  CHECK_FALSE(allclose(after, before));
  CHECK_TENSOR(model(x), before);
  CHECK_TENSOR(nn::clone(copy)(x), after);
  CHECK_TENSOR(copy.visit([&](const nn::Sequential& same) { return same(x); }), after);
  CHECK_ERROR(ShapeError, "0/inner", copy(normal({2})));
  CHECK_TENSOR(model(x), before);
  copy.load_state(model.state());
  CHECK_TENSOR(copy(x), before);
}

TEST_CASE("a clone has its own buffers and mode, under compile too") {
  nn::BatchNorm norm(1, {float32, 0, 1});
  auto copy = nn::clone(norm);
  norm.set_training(false);
  const auto step = compile([&](const Tensor& x) { return copy(x); });
  CHECK_VALUES(step(constant({{1.F}, {3.F}})), {-1, 1}, 1e-6);
  CHECK_VALUES(step(constant({{2.F}, {6.F}})), {-1, 1}, 1e-6);
  CHECK_VALUES(copy.variable("running_mean"), {4});
  CHECK_VALUES(norm.variable("running_mean"), {0});
  copy.set_training(false);
  CHECK_VALUES(step(constant({{4.F}, {4.F}})), {0, 0});
}

TEST_CASE("call_with is a function of its values, under every transform") {
  const Residual model;
  const Tensor x = normal({4, 3}), own = model(x);
  const Tensors values = random_values(model), others = random_values(model);
  const auto f = [&](const Tensors& given) { return nn::call_with(model, given, x); };
  const auto expected = [&](const Tensors& given) { return formula(given, x); };
  CHECK_TENSOR(f(values), expected(values));
  CHECK_TENSOR(slopes(f, values)[0], slopes(expected, values)[0]);
  CHECK_TENSOR(jvp(f, values, others).tangent, jvp(expected, values, others).tangent);

  const auto compiled = compile(f, {true});
  for (const Tensors& given : {values, others})
    CHECK_TENSOR(compiled(given), expected(given), 1e-12);
  Tensors both;
  for (std::size_t i = 0; i < values.size(); ++i) both.push_back(stack({values[i], others[i]}));
  CHECK_TENSOR(vmap(f, {{}, 0, true})(both), stack({expected(values), expected(others)}), 1e-12);

  CHECK_TENSOR(nn::call_with(model, {{"gain", zeros({3}, float64)}}, x), x);
  CHECK_TENSOR(nn::call_with(nn::clone(model), values, x), expected(values));
  CHECK_TENSOR(model(x), own);
}

TEST_CASE("other weights reach a part that is compiled, or is run again for its gradient") {
  const Wrapped recomputed(recompute_grad);
  const Wrapped compiled(
      [](const MultiFunction& f) { return compile([f](const Tensors& x) { return f(x); }); });
  for (const Wrapped& model : {recomputed, compiled}) {
    const Tensor x = normal({4, 3}), own = model(x);
    const Tensors values = random_values(model);
    const Tensor expected =
        slopes([&](const Tensors& given) { return formula(given, x); }, values)[0];
    CHECK_TENSOR(
        slopes([&](const Tensors& given) { return nn::call_with(model, given, x); }, values)[0],
        expected, 1e-12);
    const auto copy = nn::clone(model);
    assign(copy, values);
    GradientTape tape;
    CHECK_TENSOR(tape.gradient(copy(x), copy.variable("block/inner/kernel")), expected, 1e-12);
    CHECK_TENSOR(model(x), own, 1e-12);
  }
}

TEST_CASE("call_with refuses values that do not fit, and changes to them") {
  const nn::BatchNorm norm(2);
  const Tensor x = ones({3, 2});
  CHECK_ERROR(ValueError, "expected 2 values", nn::call_with(norm, Tensors{x}, x));
  CHECK_ERROR(ValueError, "has no \"gain\"", nn::call_with(norm, {{"gain", x}}, x));
  CHECK_ERROR(ShapeError, "scale must be [2]", nn::call_with(norm, {{"scale", x}}, x));
  CHECK_ERROR(TypeError, "must be float32",
              nn::call_with(norm, {{"scale", ones({2}, float64)}}, x));
  CHECK_ERROR(ValueError, "'running_mean' cannot change", nn::call_with(norm, norm.state(), x));
}
