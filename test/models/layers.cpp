// Attention's options at length, recurrent layers, losses, and weights that are halves.
#include "support/shorthands.hpp"
#include "xtape/compile.hpp"
#include "xtape/matmul.hpp"
#include "xtape/nn.hpp"
#include "xtape/vmap.hpp"

using namespace xtape;

namespace {

Tensor normal(const Shape& shape) { return cast(random::normal(shape), float64); }

// Small integers, whose sums of products are exact in float32.
Tensor whole(const Shape& shape, DType dtype) {
  return cast(round(random::normal(shape) * 2), dtype);
}

void check_same_with_slopes(const std::function<Tensor(const Tensors&)>& f,
                            const std::function<Tensor(const Tensors&)>& expected,
                            const Tensors& inputs) {
  const auto all_of = [&](const auto& function) {
    GradientTape tape;
    for (const Tensor& input : inputs) tape.watch(input);
    const Tensor y = function(inputs);
    Tensors results = tape.gradients(sin(y), inputs);
    results.push_back(y);
    return results;
  };
  const Tensors got = all_of(f), wanted = all_of(expected);
  for (std::size_t i = 0; i < got.size(); ++i) CHECK_TENSOR(got[i], wanted[i], 1e-10);
}

}  // namespace

TEST_CASE("attention with an offset, a bias and groups is the formula, across bands and blocks") {
  random::set_seed(3);
  for (const std::int64_t queries : {1, 70, 300}) {
    for (const std::int64_t offset : {0, 5, 130, 1000}) {
      const std::int64_t keys = queries + 130;
      for (const Shape& bias : {Shape{queries, keys}, Shape{4, 1, keys}, Shape{2, 1, queries, 1}}) {
        const auto fused = [&](const Tensors& x) {
          return nn::attention(x[0], x[1], x[2], {true, {}, offset, x[3], true});
        };
        const auto formula = [&](const Tensors& x) {
          const Tensor owners = constant({0, 0, 1, 1});
          const Tensor scores = matmul(x[0], gather(x[1], owners, 1), {false, true}) / 2 + x[3];
          const Tensor seen = expand_dims(range(queries), 1) + offset >= range(keys);
          return matmul(nn::softmax(where(seen, scores, -testing::infinity)),
                        gather(x[2], owners, 1));
        };
        check_same_with_slopes(fused, formula,
                               {normal({2, 4, queries, 4}), normal({2, 2, keys, 4}),
                                normal({1, 2, keys, 3}), normal(bias)});
      }
    }
  }
}

TEST_CASE("a bias of one row and its gradient take linear memory") {
  const Tensor x = random::normal({2, 2048, 8});
  const auto attend = [&](const Tensor& bias) {
    return nn::attention(x, x[0](newaxis), x[1](newaxis), {true, {}, 0, bias, true});
  };
  CHECK(testing::peak_of([&] { testing::slope(attend, zeros({2048})); }) < 2048 * 2048 / 2);
}

TEST_CASE("a bias of -inf hides a key in every mode, and bad options are refused") {
  const Tensor x = normal({2, 3}), mask = constant({{true, false}, {false, false}});
  const Tensor bias = where(mask, zeros({}, float64), -testing::infinity);
  const auto biased = [&](const Tensor& q) { return nn::attention(q, q, q, {false, {}, 0, bias}); };
  const auto masked = [&](const Tensor& q) { return nn::attention(q, q, q, {false, mask}); };
  CHECK_TENSOR(testing::slope(biased, x), testing::slope(masked, x), 1e-12);
  CHECK_TENSOR(jvp(biased, x, x).tangent, jvp(masked, x, x).tangent, 1e-12);
  CHECK_ERROR(ValueError, "goes with causal", nn::attention(x, x, x, {false, {}, 1}));
  CHECK_ERROR(ShapeError, "a bias of shape [2, 3]", nn::attention(x, x, x, {false, {}, 0, x}));
  const Tensor three = ones({3, 2, 2}), two = ones({2, 2, 2});
  CHECK_ERROR(ShapeError, "divide those of q",
              nn::attention(three, two, two, {false, {}, 0, {}, true}));
}

TEST_CASE("a bias of the lowest float is a number like any other") {
  const double lowest = std::numeric_limits<double>::lowest();
  const Tensor bias = constant({{0.0, lowest}, {lowest, lowest}}, float64);
  check_same_with_slopes(
      [](const Tensors& x) {
        return nn::attention(x[0], x[0], x[1], {false, {}, 0, x[2]});
      },
      [](const Tensors& x) {
        return matmul(nn::softmax(matmul(x[0], x[0], {false, true}) / 2 + x[2]), x[1]);
      },
      {normal({2, 4}), normal({2, 3}), bias});
}

TEST_CASE("causal heads that align the ends give the last positions of the whole") {
  const nn::MultiHeadAttention heads(4, 2, {true, float64, true});
  const Tensor x = normal({2, 5, 4});
  CHECK_TENSOR(heads(x(all, Slice{3}), x), heads(x)(all, Slice{3}), 1e-12);
  CHECK_ERROR(ShapeError, "at least as long", heads(x, x(all, Slice{3})));
}

TEST_CASE("a GRU follows its equations") {
  nn::GRU layer(1, 1, {float64});
  layer.load_state({{"kernel", constant({{0.1, 0.2, 0.3}}, float64)},
                    {"recurrent_kernel", constant({{0.4, 0.5, 0.6}}, float64)},
                    {"bias", constant({0.7, 0.8, 0.9}, float64)},
                    {"recurrent_bias", constant({-1, -2, -3}, float64)}});
  const auto gate = [](double x) { return 1 / (1 + std::exp(-x)); };
  double state = 0;
  for (const double x : {1.0, -2.0}) {
    const double reset = gate(0.1 * x + 0.4 * state - 0.3),
                 update = gate(0.2 * x + 0.5 * state - 1.2);
    state = update * state + (1 - update) * std::tanh(0.3 * x + 0.9 + reset * (0.6 * state - 3));
  }
  CHECK_VALUES(layer.run(constant({1, -2}, float64, {1, 2, 1})).state, {state}, 1e-12);
}

TEST_CASE("a bidirectional stack is its layers in turn, and lengths keep padding out") {
  const nn::Recurrent stack(nn::Cell::lstm, 3, 2, {2, true, 0, float64});
  const auto by_hand = [&](const Tensors& x) {
    Tensor y = x[0];
    for (const std::string name : {"l0", "l1"}) {
      const auto run = [&](const std::string& part, const Tensor& input) {
        const nn::LSTM layer(input.dim(2), 2, {float64});
        Tensors values;
        for (const char* each : {"/kernel", "/recurrent_kernel", "/bias"})
          values.push_back(stack.variable(part + each));
        return nn::call_with(layer, values, input);
      };
      y = concat({run(name, y), reverse(run(name + "_reverse", reverse(y, 1)), 1)}, 2);
    }
    return y;
  };
  const Tensor x = normal({2, 4, 3});
  check_same_with_slopes([&](const Tensors& y) { return stack(y[0]); }, by_hand, {x});

  Tensor padded = x;
  padded.at(0, Slice{2}) = testing::not_a_number;
  GradientTape tape;
  const nn::LSTM::Result result = stack.run(padded, {}, constant({2, 4}));
  CHECK(bool(reduce_all(is_finite(tape.gradient(result.outputs, stack.variable("l0/kernel"))))));
  const nn::LSTM::Result alone = stack.run(x(Slice{0, 1}, Slice{0, 2}));
  CHECK_TENSOR(result.outputs[0], pad(alone.outputs[0], {{0, 2}, {}}), 1e-12);
  CHECK_TENSOR(result.state.cell(all, 0), alone.state.cell(all, 0), 1e-12);
  CHECK_ERROR(ValueError, "5 is not in", stack(x, constant({5, 1})));
  CHECK_ERROR(ShapeError, "hidden state must be [4, 2, 2]", stack.run(x, {x, {}}));
}

TEST_CASE("a recurrent stack is right to second order, mapped and compiled") {
  for (const nn::Cell cell : {nn::Cell::lstm, nn::Cell::gru}) {
    for (const Tensor& lengths : {Tensor(), constant({3, 1})}) {
      const nn::Recurrent layers(cell, 1, 2, {1, true, 0, float64});
      const auto run = [&](const Tensors& x) {
        const bool has_cell = cell == nn::Cell::lstm;
        const auto with_state = [&](const Tensor& y) {
          const nn::LSTM::Result result =
              layers.run(y, {x[1], has_cell ? sin(x[1]) : Tensor()}, lengths);
          const Tensor last =
              has_cell ? result.state.hidden * result.state.cell : result.state.hidden;
          return concat({reshape(result.outputs, {-1}), reshape(last, {-1})}, 0);
        };
        return nn::call_with(
            nn::Lambda({{"all", layers}}, with_state),
            {{"all/l0/recurrent_kernel", x[2]}, {"all/l0_reverse/recurrent_kernel", -x[2]}}, x[0]);
      };
      const auto draw = [&] {
        return Tensors{normal({2, 3, 1}), normal({2, 2, 2}),
                       normal(layers.variable("l0/recurrent_kernel").shape())};
      };
      const Tensors one = draw(), other = draw();
      CHECK_NOTHROW(check_gradients([&](const Tensors& x) { return Tensors{run(x)}; }, one));
      const auto slope = [&](const Tensors& x) {
        GradientTape tape;
        tape.watch(x[2]);
        return tape.gradient(square(run(x)), x[2]);
      };
      Tensors both;
      for (std::size_t i = 0; i < one.size(); ++i) both.push_back(stack({one[i], other[i]}));
      CHECK_TENSOR(vmap(slope, {{}, 0, true})(both), stack({slope(one), slope(other)}), 1e-12);
      const auto compiled = compile(slope, {true});
      for (const Tensors& x : {one, other}) CHECK_TENSOR(compiled(x), slope(x), 1e-12);
    }
  }
}

TEST_CASE("an ignored label adds nothing to the loss, the count or the gradient") {
  const Tensor logits = normal({3, 4}), labels = constant({2, -100, 0}), kept = constant({0, 2});
  check_same_with_slopes([&](const Tensors& x) { return nn::cross_entropy(labels, x[0]); },
                         [&](const Tensors& x) {
                           return reduce_mean(nn::sparse_softmax_cross_entropy_with_logits(
                               gather(labels, kept), gather(x[0], kept)));
                         },
                         {logits});
  Tensor spoilt = logits;
  spoilt.at(1) = -testing::infinity;
  const auto loss = [&](const Tensor& x) { return nn::cross_entropy(labels, x); };
  CHECK_TENSOR(testing::slope(loss, spoilt), testing::slope(loss, logits));
  CHECK_VALUES(nn::cross_entropy(constant({1, 1, 1}, uint8), logits, {1}), {0});
  CHECK_VALUES(nn::cross_entropy(labels, logits, {-100, false})[1], {0});
  CHECK_ERROR(ValueError, "-100", nn::cross_entropy(labels, logits, {0}));
}

TEST_CASE("a few vectors meet a matrix of halves in either layout, with exact sums") {
  random::set_seed(4);
  for (const DType half : {float16, bfloat16}) {
    for (const auto& [depth, length] : {std::pair(131, 257), {2100, 35}, {9, 2100}, {600, 31}}) {
      const Tensor w = whole({depth, length}, half), flipped = contiguous(transpose(w)),
                   bias = whole({length}, half);
      for (const Shape& leading : {Shape{}, Shape{3}, Shape{2, 2}, Shape{5}}) {
        Shape shape = leading;
        shape.push_back(depth);
        const Tensor x = whole(shape, half), exact = matmul(cast(x, float32), cast(w, float32));
        CHECK_TENSOR(matmul(x, w), cast(exact, half));
        CHECK_TENSOR(matmul(x, flipped, {false, true}), cast(exact, half));
        CHECK_TENSOR(nn::dense(x, w, bias), cast(exact + cast(bias, float32), half));
        if (leading.empty()) CHECK_TENSOR(matmul(flipped, x), cast(exact, half));
      }
    }
    const Tensor x = cast(random::normal({1, 700}), half),
                 w = cast(random::normal({700, 700}), half);
    testing::check_same_bits_with_threads([&] {
      return Tensors{matmul(x, w), matmul(x, w, {false, true})};
    });
    CHECK(testing::peak_of([&] { matmul(x, w); }) < 700 * 100);
  }
}

TEST_CASE("a layer of halves computes in float32 for an input in float32") {
  const nn::Dense layer(40, 33, {bfloat16});
  const nn::Embedding table(33, 40, {bfloat16});
  const Tensor x = random::normal({2, 3, 40}), bias = whole({33}, bfloat16);
  using Product = std::function<Tensor(const Tensor&, const Tensor&)>;
  const Product dense = [&](const Tensor& y, const Tensor& w) {
    return nn::call_with(layer, Tensors{w, bias}, y);
  };
  const Product tied = [&](const Tensor& y, const Tensor& w) {
    const nn::Lambda head({{"table", table}}, [&](const Tensor& z) { return table.logits(z); });
    return nn::call_with(head, Tensors{transpose(w)}, y) + cast(bias, float32);
  };
  const Product plain = [&](const Tensor& y, const Tensor& w) {
    return nn::dense(y, cast(w, float32), cast(bias, float32));
  };
  const Tensor w = whole({40, 33}, bfloat16), two = whole({2, 40, 33}, bfloat16);
  for (const Product& f : {dense, tied}) {
    const auto same = [&](const auto& use) { CHECK_TENSOR(use(f), use(plain), 1e-4); };
    same([&](const Product& g) { return g(x, w); });
    same([&](const Product& g) {
      return testing::slope([&](const Tensor& y) { return g(y, w); }, x[0]);
    });
    same([&](const Product& g) {
      return testing::slope([&](const Tensor& v) { return g(round(x), v); }, w);
    });
    same([&](const Product& g) {
      return jvp([&](const Tensor& v) { return g(x[0], v); }, w, two[0]).tangent;
    });
    same([&](const Product& g) { return vmap([&](const Tensor& y) { return g(y, w); })(x); });
    same([&](const Product& g) {
      return vmap([&](const Tensor& y, const Tensor& v) { return g(y, v); })(x, two);
    });
    same([&](const Product& g) { return compile([&](const Tensor& y) { return g(y, w); })(x[0]); });
  }
  CHECK_ERROR(ShapeError, "expected [..., 40]", layer(ones({3})));
}
