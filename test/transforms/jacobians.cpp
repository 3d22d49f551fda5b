// Jacobians as batched sweeps, and higher orders through fused gradients.
#include "support/own_allocator.hpp"
#include "transforms/samples.hpp"

using namespace xtape;
using namespace xtape::testing;

namespace {

Tensor by_columns(const Function& f, const Tensor& x) {
  Tensors columns;
  for (const Tensor& unit : unstack(eye(x.size(), x.dtype())))
    columns.push_back(jvp(f, x, unit).tangent);
  return stack(columns, -1);
}

}  // namespace

TEST_CASE("the Jacobian of a complex function of a real is what jvp gives") {
  const Function turn = [](const Tensor& w) { return exp(complex(0, w)); };
  const Function wide = [&](const Tensor& w) { return turn(w(all, newaxis) * range(4.0)); };
  const Function narrow = [&](const Tensor& w) { return reduce_sum(turn(w)); };
  for (const Function& f : {turn, wide, narrow}) {
    for (const Tensor& w : {wave({1}, 1), wave({5})})
      CHECK_TENSOR(jacobian(f, w), by_columns(f, w), 1e-15);
  }
}

TEST_CASE("a tall Jacobian calls a user's rule once") {
  int calls = 0;
  const Tensor times = linspace(0.0, 1.0, 2000), x = constant({1.0, 2.0, 3.0});
  const MultiFunction twice = custom_gradient([](const Tensors& in) { return Tensors{in[0] * 2}; },
                                              [&](const Operation& /*op*/, const Tensors& g) {
                                                ++calls;
                                                return Tensors{g[0] * 2};
                                              });
  const MultiFunction again = recompute_grad([&](const Tensors& in) {
    ++calls;
    return Tensors{sin(in[0])};
  });
  const auto curve = [&](const Tensor& p) { return p[0] * exp(-p[1] * times) + p[2]; };
  const Tensor got = jacobian([&](const Tensor& p) { return again(twice({curve(p)}))[0]; }, x);
  CHECK_TENSOR(got, by_columns([&](const Tensor& p) { return sin(2 * curve(p)); }, x), 1e-14);
  CHECK(calls == 3);
}

TEST_CASE("a rule that forward mode cannot follow is swept in reverse") {
  const Tensor x = constant({0.5, 2.0}), tall = reshape(range(12.0), {6, 2}) - 4;
  const MultiFunction clipped = custom_gradient([](const Tensors& in) { return in; },
                                                [](const Operation& /*op*/, const Tensors& g) {
                                                  return Tensors{clip_by_value(g[0], -2, 2)};
                                                });
  CHECK_TENSOR(jacobian([&](const Tensor& v) { return matmul(tall, clipped({v})[0]); }, x),
               clip_by_value(tall, -2, 2));
  int calls = 0;
  const Function sine = host_sine(calls);
  CHECK_TENSOR(jacobian([&](const Tensor& v) { return matmul(tall, sine(v)); }, x), tall * cos(x),
               1e-15);
}

TEST_CASE("a Jacobian is swept in chunks that bound its memory") {
  const Tensor x = wave({40}), spread = wave({100'000}, 1);
  const Function f = [&](const Tensor& v) { return v * reduce_sum(sin(spread * v[3])); };
  const Function tall = [&](const Tensor& v) { return concat({f(v), v}, 0); };
  Tensor square_one, tall_one;
  CHECK(peak_of([&] {
          square_one = jacobian(f, x);
          tall_one = jacobian(tall, x);
        }) < 20 << 20);
  CHECK_TENSOR(square_one, by_columns(f, x), 1e-10);
  CHECK_TENSOR(tall_one, by_columns(tall, x), 1e-10);

  const auto of_two = [&](const Tensors& in) { return tall(concat({in[0], in[1]}, 0)); };
  const Tensors blocks = jacobian(of_two, {x(Slice{0, 13}), x(Slice{13, none})});
  CHECK_TENSOR(concat(blocks, 1), tall_one, 1e-10);
}

#ifndef XTAPE_OWN_ALLOCATOR
TEST_CASE("a Hessian too large for memory is refused at its first rows") {
  const Tensor x = ones({2'000'000});
  const Function f = [](const Tensor& v) { return reduce_sum(square(v)); };
  CHECK(peak_of([&] { CHECK_THROWS_AS(hessian(f, x), MemoryError); }) < 200 << 20);
}
#endif

TEST_CASE("hessian takes several inputs") {
  const auto f = [](const Tensors& in) { return reduce_sum(square(in[0])) * exp(in[1]) + in[2]; };
  const Tensor x = wave({5}), s = constant(0.0);
  const std::vector<Tensors> blocks = hessian(f, {x, s, s});
  CHECK_TENSOR(blocks[0][0], 2 * eye(5, float64));
  CHECK_TENSOR(blocks[0][1], 2 * x);
  CHECK_TENSOR(blocks[1][0], 2 * x);
  CHECK_TENSOR(blocks[1][1], reduce_sum(square(x)));
  CHECK_TENSOR(blocks[2][0], zeros({5}, float64));
}

TEST_CASE("hvp is the gradient of the gradient, whichever mode gives the first derivative") {
  int calls = 0;
  const MultiFunction again = recompute_grad([](const Tensors& in) { return Tensors{sin(in[0])}; });
  const std::vector<Function> functions = {
      [](const Tensor& v) { return exp(v * reverse(v, 0)) * abs(v); },
      [&](const Tensor& v) { return square(again({v})[0]) * v[0]; },
      [](const Tensor& v) { return v * 2; },
      [&](const Tensor& /*v*/) { return constant(++calls * 1.0); }};
  const Tensor real_x = wave({4}, 1), real_v = wave({4}, 2);
  for (const Function& f : functions) {
    CHECK_TENSOR(hvp(f, real_x, real_v), vjp(grad(f), real_x, real_v).grad, 1e-14);
    const Tensor x = complex(real_x, real_v), v = complex(real_v, real_x * 2);
    CHECK_TENSOR(hvp(f, x, v), vjp(grad(f), x, v).grad, 1e-14);
  }
  CHECK(calls == 4);
}

TEST_CASE("a backward pass gives the same bits whether or not it is recorded") {
  const Function f = [](const Tensor& v) {
    return nn::softmax(nn::gelu(v) * tanh(v) + sigmoid(v) * sqrt(abs(v) + 1)) * v;
  };
  const Tensor x = wave({7, 50}, 1);
  CHECK(same_bits(vjp(grad(f), x, x).value, grad(f)(x)));
  CHECK(same_bits(jvp(grad(f), x, x).value, grad(f)(x)));
}

TEST_CASE("a path that ends inside a rule is said to end at the user's op") {
  const auto second = [](const Function& f) {
    const Tensor x = constant(2.0);
    GradientTape tape;
    tape.watch(x);
    tape.gradient(grad(f)(x), x);
  };
  CHECK_ERROR(GradientError, "cut at Relu", second(nn::relu));
  CHECK_ERROR(GradientError, "cut at LeakyRelu",
              second([](const Tensor& x) { return nn::leaky_relu(x); }));
  CHECK_ERROR(GradientError, "cut at Maximum",
              second([](const Tensor& x) { return maximum(x, 1); }));
}
