#include "transforms/samples.hpp"

using namespace xtape;
using namespace xtape::testing;

TEST_CASE("vmap calls its function once, and is called as it is") {
  int calls = 0;
  const auto dot = [&](const Tensor& a, const Tensor& b) {
    ++calls;
    return reduce_sum(a * b);
  };
  const Tensor a = wave({5, 3}), b = wave({5, 3}, 1);
  const std::function<Tensor(const Tensor&, const Tensor&)> mapped = vmap(dot);
  CHECK_TENSOR(mapped(a, b), reduce_sum(a * b, 1), 1e-15);
  CHECK(calls == 1);
  CHECK_TENSOR(vmap(dot, {{-1, none}})(a, b(all, 0)), matmul(b(all, 0), a), 1e-15);
  CHECK_TENSOR(vmap([](const auto& x) { return 2 * x; }, {{}, -1})(a), transpose(2 * a));
  CHECK_TENSOR(vmap(add)(a, b), a + b);
  CHECK_TENSOR(vmap(vmap(dot, {{none, 0}}), {{0, none}})(a, b), matmul(a, b, {false, true}), 1e-15);
}

TEST_CASE("vmap stacks each tensor of a result") {
  const Tensor x = wave({4, 3});
  const ValueAndGrad both =
      vmap(value_and_grad([](const Tensor& v) { return reduce_sum(v * v); }))(x);
  CHECK_TENSOR(both.grad, 2 * x);
  CHECK(both.value.shape() == Shape{4});
  const auto [pair, list] = vmap([](const Tensor& v) {
    return std::tuple(std::pair(v, constant(7)), std::array<Tensors, 1>{{{v[1], Tensor()}}});
  })(x);
  CHECK_TENSOR(pair.first, x);
  CHECK_TENSOR(pair.second, fill({4}, 7));
  CHECK(pair.second.is_contiguous());
  CHECK_TENSOR(list[0][0], x(all, 1));
  CHECK_FALSE(list[0][1].defined());
  CHECK_TENSOR(vmap([](const Tensor& v) { return top_k(v, 2); })(x).indices, top_k(x, 2).indices);
}

TEST_CASE("vmap says what is wrong with its inputs") {
  const Tensor x = wave({4, 3});
  CHECK_ERROR(ShapeError, "input 0 of shape [4, 3] has 4 rows, but input 1 of shape [3] has 3",
              vmap(add)(x, x[0]));
  CHECK_ERROR(ShapeError, "has no axis 2", vmap(add, {{0, 2}})(x, x));
  CHECK_ERROR(ShapeError, "has no axis 0", vmap(add)(x, constant(1.0)));
  CHECK_ERROR(ShapeError, "axis 2", vmap(add, {{}, 2})(x, x));
  CHECK_ERROR(ValueError, "for each of the 2 inputs", vmap(add, {{0}})(x, x));
  CHECK_ERROR(ValueError, "an input to map", vmap(add, {{none, none}})(x, x));
  CHECK_ERROR(ValueError, "undefined", vmap(add)(x, Tensor()));
  CHECK_ERROR(ValueError, "empty", vmap(Function()));
  CHECK_ERROR(ValueError, "C++ number",
              vmap([](const Tensor& v) { return std::pair(v, v[0].item<double>()); })(x));
  CHECK_ERROR(ShapeError, "one shape",
              vmap([](const Tensor& v) { return boolean_mask(v, v > 0); })(x));
  // An index of one row must not reach into the next.
  const auto pick = [](const Tensor& v, const Tensor& i) { return gather(v, i); };
  CHECK_ERROR(ValueError, "index 3", vmap(pick)(x, constant({0, 3, 0, 0})));
}

TEST_CASE("a branch on a row makes vmap loop, and one on a shared value does not") {
  const Function guarded = [](const Tensor& m) { return m(0, 0) != 0 ? linalg::inv(m) : m; };
  const Tensor matrices = stack({eye(2) * 2, zeros({2, 2}), eye(2)});
  CHECK_TENSOR(vmap(guarded)(matrices), looped(guarded)(matrices));
  CHECK_ERROR(ValueError, "reads a mapped value on the host", strictly_mapped(guarded)(matrices));
  const Tensor shared = constant(1.0), x = wave({3, 2});
  const Function on_shape = [&](const Tensor& v) {
    return shared > 0 ? reshape(v, shape(v)) + zeros_like(v) : -v;
  };
  CHECK_TENSOR(strictly_mapped(on_shape)(x), x);
  const Function close = [](const Tensor& v) { return allclose(v, abs(v)) ? v : v * 3; };
  CHECK_TENSOR(vmap(close)(x), looped(close)(x));
}

TEST_CASE("each row draws the numbers that it would in a loop") {
  const Function noisy = [](const Tensor& v) {
    return nn::dropout(v + random::normal({5}, float64), 0.4) + gather(v, random::permutation(5)) +
           cast(random::categorical(v) + random::integers({}, 0, 9), float64);
  };
  const Tensor x = wave({3, 4, 5});
  const auto from_seed = [&](const Function& f) {
    random::set_seed(5);
    const ValueAndGrad result = value_and_grad(f)(x);
    return stack({result.value, result.grad, random::uniform(x.shape(), float64)});
  };
  const Tensor expected = from_seed(looped(looped(noisy)));
  CHECK_TENSOR(from_seed(strictly_mapped(strictly_mapped(noisy))), expected, 1e-15);
  const MultiFunction again =
      recompute_grad([&](const Tensors& in) { return Tensors{vmap(vmap(noisy))(in[0])}; });
  CHECK_TENSOR(from_seed([&](const Tensor& v) { return again({v})[0]; }), expected, 1e-15);

  random::Generator own(1), copy = own;
  const Tensor drawn = vmap([&](const Tensor& /*row*/) { return own.uniform({}); })(x);
  CHECK_TENSOR(drawn, looped([&](const Tensor& /*row*/) { return copy.uniform({}); })(x));
}

TEST_CASE("vmap assigns what a loop would, but never a mapped value") {
  Variable count(constant(0.0));
  const Tensor x = wave({4});
  CHECK_TENSOR(vmap([&](const Tensor& v) {
                 count.assign_add(constant(1.0));
                 return v * count;
               })(x),
               x * range(1.0, 5.0));
  CHECK_ERROR(ValueError, "another value for each row", vmap([&](const Tensor& v) {
                count.assign(v);
                return v;
              })(x));
  CHECK(count.item<double>() == 4);
}

TEST_CASE("an empty batch gives empty results") {
  Variable count(constant(0));
  const Function f = [&](const Tensor& v) {
    count.assign_add(constant(1));
    return log(stack({v, v}));
  };
  CHECK(vmap(f)(zeros({0, 3})).shape() == Shape{0, 2, 3});
  CHECK(grad(vmap(f))(zeros({0, 3})).shape() == Shape{0, 3});
  CHECK(count.item<int>() == 0);
  CHECK_ERROR(ValueError, "there are no rows",
              vmap([](const Tensor& m) { return linalg::inv(m); })(zeros({0, 2, 2})));
}

TEST_CASE("tapes see through vmap to what its function captures, but not through NoGrad") {
  Variable w(wave({3}, 2));
  const Tensor x = wave({4, 3}), scale = constant(1.5);
  const Function f = [&](const Tensor& v) {
    Tensor fixed;
    {
      const NoGrad off;
      fixed = exp(v * w);
    }
    return reduce_sum(sin(v * w * exp(scale)) * fixed);
  };
  const auto gradients = [&](const Function& g) {
    GradientTape tape;
    tape.watch(x);
    tape.watch(scale);
    return tape.gradients(g(x), {x, w, scale});
  };
  const Tensors got = gradients(strictly_mapped(f)), expected = gradients(looped(f));
  for (int i = 0; i < 3; ++i) CHECK_TENSOR(got[i], expected[i], 1e-14);
}

TEST_CASE("vmap goes through users' ops and rules") {
  const Tensor x = wave({4, 3}), weights = wave({4, 3}, 1);
  const auto check = [&](const Function& f, const Function& mapped) {
    CHECK_TENSOR(mapped(x), looped(f)(x), 1e-15);
    CHECK_TENSOR(vjp(mapped, x, weights).grad, vjp(looped(f), x, weights).grad, 1e-15);
    CHECK_TENSOR(vmap(grad(f))(x), looped(grad(f))(x), 1e-15);
  };
  int calls = 0;
  const Function sine = host_sine(calls);
  const Function around = [&](const Tensor& v) { return exp(sine(v * 2)); };
  check(around, vmap(around));
  CHECK_ERROR(ValueError, "custom_gradient has no batching rule", strictly_mapped(around)(x));
  check(with_captured_slope, vmap(with_captured_slope));
  CHECK_TENSOR(strictly_mapped(grad(with_captured_slope))(x), x);

  // The rule is not linear, and so tells rows apart from their sum.
  const MultiFunction normalise =
      custom_gradient([](const Tensors& in) { return Tensors{in[0] * in[1]}; },
                      [](const Operation& op, const Tensors& g) {
                        return Tensors{g[0] / norm(g[0]), g[0] * op.input(0)};
                      });
  const Tensor shared = constant(2.0);
  const Function scaled = [&](const Tensor& v) { return normalise({v, shared})[0]; };
  check(scaled, strictly_mapped(scaled));
  const Function in_shared = [&](const Tensor& s) {
    return strictly_mapped([&](const Tensor& v) { return normalise({v, s})[0]; })(x);
  };
  CHECK_TENSOR(grad(in_shared)(shared), reduce_sum(x), 1e-15);

  const GradientOverride straight("Round", [](const Operation& op, const Tensors& g) {
    return Tensors{g[0] * reduce_sum(op.input(0))};
  });
  const Function rounded = [](const Tensor& v) { return round(v * 3); };
  check(rounded, strictly_mapped(rounded));
}

TEST_CASE("vmap goes through layers, recompute_grad and solvers") {
  random::set_seed(2);
  const nn::LSTM lstm(3, 4);
  const nn::LayerNorm norm(4);
  const MultiFunction block =
      recompute_grad([&](const Tensors& in) { return Tensors{norm(lstm(in[0]))}; });
  const auto gradients = [&](const Tensor& example) {
    GradientTape tape;
    return tape.gradients(square(block({example(newaxis)})[0] - 1), lstm.variables());
  };
  const Tensor batch = random::normal({5, 6, 3});
  const Tensors each = vmap(gradients, {{}, 0, true})(batch), third = gradients(batch[2]);
  for (std::size_t i = 0; i < each.size(); ++i) CHECK_TENSOR(each[i][2], third[i], 1e-4);

  const Function root = [](const Tensor& a) {
    return optim::find_root([&](const Tensor& z) { return z * z - a; }, constant(1.0));
  };
  const Tensor squares = constant({4.0, 9.0, 2.0});
  CHECK_TENSOR(vmap(root)(squares), sqrt(squares), 1e-12);
  CHECK_TENSOR(grad(vmap(root))(squares), 0.5 / sqrt(squares), 1e-10);
}
