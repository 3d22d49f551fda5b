#include "xtape/derivatives.hpp"

#include <random>

#include "support/shorthands.hpp"
#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/matmul.hpp"
#include "xtape/names.hpp"
#include "xtape/nn/softmax.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"
#include "xtape/runtime.hpp"
#include "xtape/tape.hpp"

using namespace xtape;
using namespace xtape::testing;

namespace {

Function forward_derivative(const Function& f) {
  return [=](const Tensor& x) { return jvp(f, x, ones_like(x)).tangent; };
}

Tensor cube(const Tensor& x) { return x * x * x; }

Tensor unrecorded(const std::function<Tensor()>& f) {
  const NoGrad no_grad;
  return f();
}

Function recomputed(const Function& f) {
  const MultiFunction wrapped = recompute_grad([=](const Tensors& x) { return Tensors{f(x[0])}; });
  return [=](const Tensor& x) { return wrapped({x})[0]; };
}

}  // namespace

TEST_CASE("the modes nest in every order") {
  for (int modes = 0; modes < 32; ++modes) {
    Function f = [](const Tensor& x) { return exp(2 * x) + cube(x) * cube(x); };
    for (int level = 0; level < 5; ++level) {
      f = ((modes >> level) & 1) != 0 ? forward_derivative(f) : grad(f);
    }
    CHECK_VALUES(f(constant(0.5)), {32 * std::exp(1.0) + 360}, 1e-13);
  }
}

TEST_CASE("levels are not confused") {
  using Transform = Function (*)(const Function&);
  const Transform transforms[] = {[](const Function& f) { return grad(f); }, forward_derivative};
  for (const Transform outer : transforms) {
    for (const Transform inner : transforms) {
      const auto sum = [&](const Tensor& x) {
        return x * inner([&](const Tensor& y) { return x + y; })(x);
      };
      const auto product = [&](const Tensor& x) {
        return x * inner([&](const Tensor& y) { return x * y; })(x);
      };
      CHECK_VALUES(outer(sum)(constant(3.0)), {1});
      CHECK_VALUES(outer(product)(constant(3.0)), {6});
    }
  }
}

TEST_CASE("transforms work inside NoGrad, unseen by outer tapes") {
  const Tensor x = constant(2.0);
  GradientTape tape;
  tape.watch(x);
  const Tensor slope =
      unrecorded([&] { return grad(cube)(x) + jvp(cube, x, x).tangent + hessian(cube, x); });
  CHECK_VALUES(tape.gradient(slope * x, x), {48});
  const Function partly = [](const Tensor& v) { return v * unrecorded([&] { return v * v; }); };
  CHECK_VALUES(grad(partly)(x), {4});
  CHECK_VALUES(forward_derivative(partly)(x), {4});
}

TEST_CASE("an unconnected input gets zeros, unless its value was read out") {
  const Tensor x = constant({1.0, 2.0});
  const Function through_item = [](const Tensor& v) { return constant(v[0].item<double>()); };
  const Function branching = [](const Tensor& v) { return v[0].item<double>() > 0 ? v * 3 : -v; };
  CHECK_VALUES(grad([&](const Tensor&) { return x; })(x), {0, 0});
  CHECK_ERROR(GradientError, "item()", grad(through_item)(x));
  CHECK_ERROR(GradientError, "item()", jvp(through_item, x, x));
  CHECK_VALUES(hessian(branching, x), {0, 0, 0, 0});
  CHECK_ERROR(TypeError, "got int32", grad(cube)(constant(2)));
  CHECK_ERROR(ShapeError, "tangent must have shape [2]", jvp(cube, x, x[0]));
  CHECK_ERROR(TypeError, "cotangent must have dtype float64", vjp(cube, x, ones({2})));
}

TEST_CASE("Jacobians agree in both modes, for several inputs") {
  const Tensor a = reshape(range(12.0), {2, 3, 2}), x = constant({1.0, 2.0}), u = constant(3.0);
  const Function tall = [&](const Tensor& v) { return matmul(a, square(v)); };
  CHECK_TENSOR(jacobian(tall, x), a * 2 * x);
  const Function wide = [&](const Tensor& m) { return reduce_sum(m * m, {0, 1}); };
  CHECK_TENSOR(jacobian(wide, a), eye(2, float64)(all, newaxis, newaxis) * 2 * a);

  const ManyToOneFunction step = [](const Tensors& in) {
    return stack({in[0][0] * in[1], in[0][1], 1.0, in[1] * in[1]});
  };
  const Tensors both = jacobian(step, {x, u});
  CHECK_TENSOR(both[0], constant({{3.0, 0.0}, {0.0, 1.0}, {0.0, 0.0}, {0.0, 0.0}}));
  CHECK_TENSOR(both[1], constant({1.0, 0.0, 0.0, 6.0}));
  CHECK_VALUES(jvp(step, {x, u}, {Tensor(), constant(2.0)}).tangent, {2, 0, 0, 12});
  CHECK_VALUES(vjp(step, {x, u}, ones({4}, float64)).grads[1], {7});
  const auto generic = [](const auto& v) { return square(v); };
  CHECK_VALUES(jacobian(generic, u) + jvp(generic, u, u).tangent + vjp(generic, u, u).grad, {42});
  CHECK(jacobian(cube, zeros({0, 3})).shape() == Shape{0, 3, 0, 3});
}

TEST_CASE("batch_jacobian sweeps once for each output of a row") {
  int sweeps = 0;
  const MultiFunction counted = custom_gradient([](const Tensors& x) { return x; },
                                                [&](const Operation&, const Tensors& grads) {
                                                  ++sweeps;
                                                  return grads;
                                                });
  const Tensor x = reshape(range(150.0), {50, 3}), w = reshape(range(6.0), {3, 2});
  const Tensor expected = transpose(w) * 2 * x(all, newaxis);
  CHECK_TENSOR(
      batch_jacobian([&](const Tensor& v) { return matmul(square(counted({v})[0]), w); }, x),
      expected);
  CHECK(sweeps == 2);
  CHECK_TENSOR(
      batch_jacobian([&](const Tensor& v) { return matmul(v, transpose(w)); }, x(all, Slice{0, 2})),
      broadcast_to(w, {50, 3, 2}));
  CHECK_ERROR(ShapeError, "same first dimension",
              batch_jacobian([](const Tensor& v) { return transpose(v); }, x));
}

TEST_CASE("hessian and hvp") {
  const Function f = [](const Tensor& x) { return x[0] * x[0] * x[1] + cube(x[1]); };
  const Tensor x = constant({2.0, 3.0});
  CHECK_TENSOR(hessian(f, x), constant({{6.0, 4.0}, {4.0, 18.0}}));
  CHECK_VALUES(hvp(f, x, constant({1.0, -1.0})), {2, -14});
  CHECK_VALUES(value_and_grad(f)(x).value, {39});
}

TEST_CASE("third derivatives of random compositions match finite differences") {
  using Step = Tensor (*)(const Tensor&, const Tensor&);
  const Step steps[] = {
      [](const Tensor& a, const Tensor& b) { return tanh(a) * b; },
      [](const Tensor& a, const Tensor& b) { return sin(a) + sigmoid(b); },
      [](const Tensor& a, const Tensor& b) { return a / (2 + square(b)); },
      [](const Tensor& a, const Tensor& b) {
        return matmul(a, b, {true, false}) / 3;
      },
      [](const Tensor& a, const Tensor& b) { return nn::softmax(a) - reduce_mean(b, 0); },
      [](const Tensor& a, const Tensor& b) {
        return log1p(exp(a)) * b(Slice{none, none, -1});
      },
      [](const Tensor& a, const Tensor& b) { return erf(a) + reduce_logsumexp(b, 1, true); },
      [](const Tensor& a, const Tensor& b) {
        return cumsum(a, 1) * gather(b, constant({2, 0, 2}));
      },
      [](const Tensor& a, const Tensor& b) { return sqrt(1 + a * a) * reduce_prod(b, 0); }};
  std::mt19937 dice(5);
  random::set_seed(5);
  for (int trial = 0; trial < 25; ++trial) {
    std::vector<std::size_t> choices(12);
    for (std::size_t& choice : choices) choice = dice();
    const MultiFunction f = [&](Tensors values) {
      for (std::size_t at = 0; at < choices.size(); at += 3) {
        const Tensor other = values[choices[at + 1] % values.size()];
        values.push_back(steps[choices[at] % std::size(steps)](values.back(), other));
      }
      return Tensors{values.back()};
    };
    INFO("trial " << trial);
    CHECK_NOTHROW(check_gradients(
        f, {random::uniform({3, 3}, float64), random::uniform({3, 3}, float64)}, 3));
  }
}

TEST_CASE("the memory of jvp does not grow with the rounds") {
  const Tensor x = random::normal({16384});
  const auto peak = [&](int rounds) {
    const Function chain = [&](const Tensor& start) {
      Tensor y = start;
      for (int round = 0; round < rounds; ++round) y = tanh(y * 0.5 + start);
      return y;
    };
    return peak_of([&] { jvp(chain, x, x); });
  };
  CHECK(peak(100) == peak(10));
}

TEST_CASE("recompute_grad cuts memory and keeps the gradient, random masks included") {
  Variables weights;
  for (int layer = 0; layer < 100; ++layer) weights.emplace_back(random::normal({64, 64}) / 8);
  const Tensor x = random::normal({4096, 64});
  Tensors gradients[2];
  Tensor next_draws[2];
  std::int64_t peaks[2];
  for (const int recompute : {0, 1}) {
    random::set_seed(9);
    peaks[recompute] = peak_of([&] {
      GradientTape tape;
      Tensor y = x;
      for (int first = 0; first < 100; first += 10) {
        const Function segment = [&weights, first](Tensor h) {
          for (int layer = first; layer < first + 10; ++layer) {
            h = where(random::uniform(h.shape()) > 0.1, tanh(matmul(h, weights[layer])), 0);
          }
          return h;
        };
        y = recompute == 1 ? recomputed(segment)(y) : segment(y);
      }
      gradients[recompute] = tape.gradients(y, weights);
    });
    next_draws[recompute] = random::uniform({4});
  }
  CHECK(peaks[0] >= 3 * peaks[1]);
  CHECK(same_bits(next_draws[0], next_draws[1]));
  for (int layer = 0; layer < 100; ++layer) {
    CHECK(same_bits(gradients[0][layer], gradients[1][layer]));
  }
}

TEST_CASE("recompute_grad replays what it read, and repeats no effect") {
  Variable scale(constant(3.0)), runs(constant(0));
  const Tensor x = constant(2.0), captured = constant(5.0);
  const Function inner = recomputed([&](const Tensor& v) {
    runs.assign_add(constant(1));
    add_to_collection("recomputed", v);
    return v * scale * captured;
  });
  GradientTape outer_tape, tape;
  tape.watch(x);
  tape.watch(captured);
  const Tensor y = recomputed([&](const Tensor& v) { return inner(v * scale) * x; })(x);
  scale.assign(constant(100.0));
  const Tensors gradients = tape.gradients(y, {x, captured, scale});
  CHECK_VALUES(stack(gradients), {180, 36, 120});
  CHECK_VALUES(outer_tape.gradient(gradients[2], scale), {40});
  CHECK(runs.item<int>() == 1);
  CHECK(get_collection("recomputed").size() == 1);
  clear_collection("recomputed");
}

TEST_CASE("recompute_grad has higher derivatives in both modes") {
  const MultiFunction f = [](const Tensors& in) {
    const Tensor shift = exp(in[1]);
    return Tensors{recomputed([shift](const Tensor& v) { return sin(v * shift) + shift; })(in[0])};
  };
  CHECK_NOTHROW(check_gradients(f, {constant({0.3, 0.9}), constant(0.2)}, 3));
}

TEST_CASE("recompute_grad notices a captured name that was rebound") {
  const Tensor x = constant(2.0);
  GradientTape tape;
  tape.watch(x);
  Tensor factor = x * 3;
  const Tensor y = recomputed([&](const Tensor& v) { return v * factor; })(x);
  factor = x * 4;
  CHECK_ERROR(GradientError, "capture tensors by value", tape.gradient(y, x));
}
