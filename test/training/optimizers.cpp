#include "xtape/optim/optimizers.hpp"

#include <cfloat>
#include <cmath>

#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"
#include "xtape/runtime.hpp"

using namespace xtape;
using testing::same_bits;

namespace {

// One element under the algorithms that PyTorch's manual gives, in plain doubles.
struct Element {
  double x, m = 0, v = 0, buffer = 0;
  int t = 0;

  void step(const optim::SGDOptions& o, double g) {
    g += o.weight_decay * x;
    if (o.momentum != 0) {
      buffer = ++t == 1 ? g : o.momentum * buffer + (1 - o.dampening) * g;
      g = o.nesterov ? g + o.momentum * buffer : buffer;
    }
    x -= o.learning_rate * g;
  }
  void step(const optim::AdamOptions& o, double g) {
    g += o.weight_decay * x;
    m = o.beta1 * m + (1 - o.beta1) * g;
    v = o.beta2 * v + (1 - o.beta2) * g * g;
    ++t;
    const double mean = m / (1 - std::pow(o.beta1, t)), square = v / (1 - std::pow(o.beta2, t));
    x -= o.learning_rate * mean / (std::sqrt(square) + o.epsilon);
  }
  void step(const optim::AdamWOptions& o, double g) {
    x -= o.learning_rate * o.weight_decay * x;
    step(optim::AdamOptions{o.learning_rate, o.beta1, o.beta2, o.epsilon}, g);
  }
  void step(const optim::RMSpropOptions& o, double g) {
    g += o.weight_decay * x;
    v = o.alpha * v + (1 - o.alpha) * g * g;
    if (o.centered) m = o.alpha * m + (1 - o.alpha) * g;
    buffer = o.momentum * buffer + g / (std::sqrt(v - m * m) + o.epsilon);
    x -= o.learning_rate * buffer;
  }
};

// Two variables, of which the second has no gradient at every third step.
template <class Optimizer, class Options>
void check_rule(const Options& options) {
  for (const DType dtype : {float64, float32}) {
    random::Generator generator(1);
    const Variables variables = {Variable(generator.normal({19}, dtype)),
                                 Variable(generator.normal({3}, dtype))};
    std::vector<Element> elements[2];
    for (int i = 0; i < 2; ++i) {
      for (const double x : variables[i].to_vector<double>()) elements[i].push_back({x});
    }
    Optimizer optimizer(variables, options);
    for (int step = 0; step < 12; ++step) {
      Tensors gradients(2);
      for (int i = 0; i < (step % 3 == 0 ? 1 : 2); ++i) {
        gradients[i] = generator.normal(variables[i].shape(), dtype);
        const std::vector<double> g = gradients[i].to_vector<double>();
        for (std::size_t j = 0; j < g.size(); ++j) elements[i][j].step(options, g[j]);
      }
      optimizer.apply(gradients);
    }
    for (int i = 0; i < 2; ++i) {
      std::vector<double> expected;
      for (const Element& element : elements[i]) expected.push_back(element.x);
      CHECK_VALUES(variables[i], expected, dtype == float64 ? 1e-13 : 1e-5);
    }
  }
}

// The value after a few Adam steps from `start`, each with the gradient `gradient`.
Tensor after_adam(const Tensor& start, const Tensor& gradient, int steps = 3) {
  const Variable x(start);
  optim::Adam adam({x}, {0.1});
  for (int step = 0; step < steps; ++step) adam.apply({gradient});
  return x;
}

}  // namespace

TEST_CASE("each optimizer follows PyTorch's rule") {
  using namespace optim;
  check_rule<SGD>(SGDOptions{0.1});
  check_rule<SGD>(SGDOptions{0.1, 0.9, false, 0.05, 0.3});
  check_rule<SGD>(SGDOptions{0.1, 0.9, true, 0.05});
  check_rule<Adam>(AdamOptions{});
  check_rule<Adam>(AdamOptions{0.1, 0.8, 0.9, 0.01, 0.2});
  check_rule<Adam>(AdamOptions{0.1, 0, 0});
  check_rule<AdamW>(AdamWOptions{0.1, 0.8, 0.9, 0.01, 0.2});
  check_rule<RMSprop>(RMSpropOptions{});
  check_rule<RMSprop>(RMSpropOptions{0.1, 0.9, 0.01, 0.2, 0.5});
  check_rule<RMSprop>(RMSpropOptions{0.1, 0.9, 0.01, 0, 0, true});
}

TEST_CASE("the defaults are PyTorch's") {
  const Variable a(constant(1.0)), b(constant(1.0)), c(constant(1.0)), d(constant(1.0));
  const Tensors gradient = {constant(2.0)};
  optim::SGD({a}).apply(gradient);
  optim::Adam({b}).apply(gradient);
  optim::AdamW({c}).apply(gradient);
  optim::RMSprop({d}).apply(gradient);
  CHECK_VALUES(stack({a, b, c, d}), {0.998, 0.999000000005, 0.998990000005, 0.900000005}, 1e-14);
}

TEST_CASE("halves step in float32, and complex numbers as pairs of reals") {
  const Variable half(constant({1, 1}, float16));
  optim::Adam adam({half});
  adam.apply({constant({0.0, 1e-3}, float16)});
  CHECK_VALUES(half, {1, 0.9990234}, 1e-7);
  CHECK(adam.state().at("0/second_moment").dtype() == float32);

  random::Generator generator(2);
  for (const DType dtype : {float16, bfloat16}) {
    const Tensor x = generator.normal({2500}, dtype), g = generator.normal({2500}, dtype);
    const Tensor wide = after_adam(cast(x, float32), cast(g, float32), 1);
    CHECK(same_bits(after_adam(x, g, 1), cast(wide, dtype)));
  }
  for (const DType dtype : {float32, float64}) {
    const Tensor x = generator.normal({2, 9}, dtype), g = generator.normal({2, 9}, dtype);
    const Tensor parts = after_adam(x, g);
    CHECK(same_bits(after_adam(complex(x[0], x[1]), complex(g[0], g[1])),
                    complex(parts[0], parts[1])));
  }
}

TEST_CASE("a step does not depend on layout, position or thread count") {
  random::Generator generator(3);
  const Tensor x = generator.normal({301, 333}), g = transpose(generator.normal({333, 301}));
  const int threads = num_threads();
  set_num_threads(1);
  const Tensor serial = after_adam(x, contiguous(g));
  set_num_threads(3);
  CHECK(same_bits(after_adam(x, g), serial));
  set_num_threads(threads);
  CHECK(same_bits(after_adam(x(7, Slice{2, 5}), g(7, Slice{2, 5})), serial(7, Slice{2, 5})));
  CHECK(after_adam(zeros({0, 2}), zeros({0, 2})).shape() == Shape{0, 2});
}

TEST_CASE("a gradient may be the variable's own value, which earlier reads keep") {
  const Variable x(constant({2.0, 4.0}));
  const Tensor before = x;
  optim::SGD({x}, {0.5}).apply({before});
  CHECK_VALUES(x, {1, 2});
  CHECK_VALUES(before, {2, 4});
}

#ifdef __SSE2__
TEST_CASE("idle moments reach zero instead of lingering among the subnormals") {
  const Variable x(ones({5}));
  optim::Adam adam({x});
  adam.apply({ones({5})});
  for (int step = 0; step < 1000; ++step) adam.apply({zeros({5})});
  CHECK(same_bits(adam.state().at("0/first_moment"), zeros({5})));
  const volatile float least_normal = FLT_MIN;
  CHECK(least_normal / 4 > 0);  // the caller's mode is as it was
}
#endif

TEST_CASE("a bad gradient changes nothing") {
  const Variable a(ones({2})), b(ones({3}), {"bias"});
  optim::Adam adam({a, b});
  CHECK_ERROR(ShapeError, "Adam: gradient 1 must be [3] like its variable (bias), got [1]",
              adam.apply({ones({2}), ones({1})}));
  CHECK_ERROR(TypeError, "got float64", adam.apply({ones({2}), ones({3}, float64)}));
  CHECK_ERROR(ValueError, "expected 2 gradients", adam.apply({ones({2})}));
  adam.set_schedule([](std::int64_t) { return NAN; });
  CHECK_ERROR(ValueError, "schedule", adam.apply({ones({2}), ones({3})}));
  CHECK_VALUES(a, {1, 1});
  CHECK_VALUES(adam.state().at("0/first_moment"), {0, 0});
  CHECK(adam.steps() == 0);
}

TEST_CASE("optimizers refuse bad settings") {
  const Variable x(ones({2}));
  CHECK_ERROR(ValueError, "at least one", optim::Adam(Variables{}));
  CHECK_ERROR(ValueError, "0 and 1 are the same", optim::Adam({x, x}));
  CHECK_ERROR(TypeError, "int32", optim::SGD({Variable(constant(1))}));
  CHECK_ERROR(ValueError, "learning_rate", optim::SGD({x}, {-1}));
  CHECK_ERROR(ValueError, "nesterov", optim::SGD({x}, {0.1, 0, true}));
  CHECK_ERROR(ValueError, "AdamW: beta2 must be in [0, 1)", optim::AdamW({x}, {0.1, 0.9, 1}));
  CHECK_ERROR(ValueError, "epsilon", optim::RMSprop({x}, {0.1, 0.9, NAN}));
}

TEST_CASE("a state is a snapshot, and loads whole or not at all") {
  const Variable x(zeros({2}));
  optim::SGD sgd({x}, {1, 0.5});
  sgd.apply({ones({2})});
  const TensorMap saved = sgd.state();
  sgd.set_learning_rate(3);
  sgd.apply({ones({2})});
  CHECK_VALUES(saved.at("0/velocity"), {1, 1});

  TensorMap faulty = saved;
  faulty["0/steps"] = constant(-1, int64);
  CHECK_ERROR(ValueError, "0/steps", sgd.load_state(faulty));
  CHECK_ERROR(ValueError, "extra: 0/first_moment", sgd.load_state(optim::Adam({x}).state()));
  CHECK(sgd.steps() == 2);
  CHECK_VALUES(sgd.state().at("0/velocity"), {1.5, 1.5});

  sgd.load_state(saved);
  CHECK(sgd.learning_rate() == 1);
  sgd.apply({zeros({2})});
  CHECK_VALUES(x, {-6, -6});
  CHECK_VALUES(saved.at("0/velocity"), {1, 1});
}

TEST_CASE("minimize leaves frozen variables alone") {
  Variables xs = {Variable(constant(1.0)), Variable(constant(2.0)), Variable(constant(3.0))};
  optim::SGD sgd(xs, {0.5});
  xs[0].set_trainable(false);
  xs[2].set_trainable(false);
  GradientTape tape;
  sgd.minimize(tape, xs[0] * xs[1] * xs[2]);
  CHECK_VALUES(stack({xs[0], xs[1], xs[2]}), {1, 0.5, 3});
  sgd.apply({constant(1.0), constant(1.0), constant(1.0)});
  CHECK_VALUES(stack({xs[0], xs[1], xs[2]}), {1, 0, 3});
}

TEST_CASE("schedules") {
  const auto rates = [](const optim::Schedule& schedule) {
    std::vector<double> values;
    values.reserve(6);
    for (int step = 0; step < 6; ++step) values.push_back(schedule(step));
    return constant(values);
  };
  CHECK_VALUES(rates(optim::step_decay(8, 2, 0.5)), {8, 8, 4, 4, 2, 2});
  CHECK_VALUES(rates(optim::cosine_decay(5, 3, 1)), {5, 4, 2, 1, 1, 1}, 1e-15);
  CHECK_VALUES(rates(optim::warm_up(4, 8)), {2, 4, 6, 8, 8, 8});
  CHECK_VALUES(rates(optim::warm_up(2, optim::step_decay(8, 1, 0.5))), {4, 8, 8, 4, 2, 1});
  CHECK_ERROR(ValueError, "period", optim::step_decay(1, 0));
  CHECK_ERROR(ValueError, "steps", optim::cosine_decay(1, 0));

  const Variable x(constant(0.0));
  optim::SGD sgd({x});
  sgd.set_schedule(optim::step_decay(100, 1));
  for (int step = 0; step < 3; ++step) sgd.apply({constant(-1.0)});
  CHECK_VALUES(x, {111}, 1e-15);
}

TEST_CASE("clipping by global norm") {
  const Tensors gradients = {constant({3.F, 0.F}), Tensor(), constant(4.0)};
  CHECK_VALUES(optim::global_norm(gradients), {5});
  const Tensors clipped = optim::clip_by_global_norm(gradients, 2.5);
  CHECK_TENSOR(clipped[0], constant({1.5F, 0.F}));
  CHECK_FALSE(clipped[1].defined());
  CHECK_TENSOR(clipped[2], constant(2.0));
  CHECK(same_bits(optim::clip_by_global_norm(gradients, 6)[0], gradients[0]));

  const auto clip = [](const Tensor& x) { return optim::clip_by_global_norm({x}, 1)[0]; };
  CHECK_VALUES(clip(zeros({2})), {0, 0});
  CHECK_VALUES(clip(constant({3e20F, 4e20F})), {0.6, 0.8}, 1e-6);
  CHECK_VALUES(clip(constant({45000, 60000}, float16)), {0.6, 0.8}, 1e-3);
  CHECK_TENSOR(clip(constant(std::complex(3.0, 4.0))), constant(std::complex(0.6, 0.8)), 1e-15);
  CHECK_VALUES(clip(constant({1.F, INFINITY})), {NAN, NAN});
  CHECK_VALUES(optim::global_norm({}), {0});
  CHECK_ERROR(ValueError, "max_norm", optim::clip_by_global_norm(gradients, 0));
  CHECK_ERROR(TypeError, "global_norm", optim::global_norm({constant(1)}));
}
