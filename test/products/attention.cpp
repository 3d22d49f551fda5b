#include "xtape/nn/attention.hpp"

#include <cmath>

#include "products/samples.hpp"
#include "support/shorthands.hpp"
#include "support/views.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/matmul.hpp"
#include "xtape/reduction.hpp"
#include "xtape/tape.hpp"

using namespace xtape;
using namespace xtape::testing;

namespace {

using Attend = Tensor (*)(const Tensor&, const Tensor&, const Tensor&, const nn::AttentionOptions&);

Tensor by_definition(const Tensor& q, const Tensor& k, const Tensor& v,
                     const nn::AttentionOptions& options) {
  Tensor terms = exp(matmul(q, k, {false, true}) / std::sqrt(q.dim(-1)));
  if (options.mask.defined()) terms = where(options.mask, terms, 0);
  if (options.causal) terms = where(expand_dims(range(q.dim(-2)), 1) >= range(k.dim(-2)), terms, 0);
  return matmul(div_no_nan(terms, reduce_sum(terms, -1, true)), v);
}

// `in` is q, k, v and the gradient of the output.
Tensors output_and_gradients(Attend attend, const Tensors& in,
                             const nn::AttentionOptions& options) {
  GradientTape tape;
  for (std::size_t i = 0; i < 3; ++i) tape.watch(in[i]);
  const Tensor y = attend(in[0], in[1], in[2], options);
  Tensors results = tape.gradients(y, {in[0], in[1], in[2]}, {{in[3]}});
  results.push_back(y);
  return results;
}

struct Case {
  std::int64_t heads, queries, keys, depth, width;

  Tensors inputs(DType dtype) const {
    return {random::normal({heads, queries, depth}, dtype), random::normal({keys, depth}, dtype),
            random::normal({heads, keys, width}, dtype),
            random::normal({heads, queries, width}, dtype)};
  }
  std::vector<nn::AttentionOptions> options() const {
    return {{false},
            {true},
            {false, random::uniform({heads, 1, keys}) < 0.5},
            {true, random::uniform({queries, keys}) < 0.1}};
  }
};

const Case cases[] = {{3, 1, 200, 8, 8},
                      {2, 37, 97, 5, 19},
                      {5, 130, 33, 17, 3},
                      {1, 520, 210, 4, 9},
                      {1, 20, 100, 130, 140}};

}  // namespace

TEST_CASE("attention and its gradients match the definition across tiles") {
  random::set_seed(1);
  for (const Case& c : cases) {
    for (const DType dtype : {float32, float64}) {
      const Tensors in = c.inputs(dtype);
      for (const nn::AttentionOptions& options : c.options()) {
        INFO(c.queries << " queries, " << dtype << ", causal " << options.causal);
        const Tensors results = output_and_gradients(nn::attention, in, options);
        const Tensors expected = output_and_gradients(by_definition, in, options);
        for (std::size_t i = 0; i < 4; ++i) {
          CHECK_TENSOR(results[i], expected[i], dtype == float32 ? 5e-5 : 1e-12);
        }
      }
    }
  }
}

TEST_CASE("attention has the same bits in any layout and with any number of threads") {
  random::set_seed(2);
  for (const Case& c : cases) {
    const Tensors in = c.inputs(float32);
    check_same_bits_with_threads([&] { return output_and_gradients(nn::attention, in, {true}); });
    const Tensors expected = output_and_gradients(nn::attention, in, {true});
    for (const Layout layout : layouts) {
      Tensors views;
      for (const Tensor& x : in) views.push_back(in_layout(x, layout));
      const Tensors results = output_and_gradients(nn::attention, views, {true});
      for (std::size_t i = 0; i < 4; ++i) CHECK(same_bits(results[i], expected[i]));
    }
  }
}

TEST_CASE("heads that were split from one axis merge back without a copy") {
  random::set_seed(3);
  for (const std::int64_t time : {37, 520}) {
    Tensors split, copies;
    for (const std::int64_t depth : {5, 5, 9, 9}) {
      split.push_back(transpose(random::normal({1, time, 2, depth}), {0, 2, 1, 3}));
      copies.push_back(contiguous(split.back()));
    }
    const Tensors results = output_and_gradients(nn::attention, split, {true});
    const Tensors expected = output_and_gradients(nn::attention, copies, {true});
    for (std::size_t i = 0; i < 4; ++i) CHECK(same_bits(results[i], expected[i]));
    CHECK(transpose(results[3], {0, 2, 1, 3}).is_contiguous());
    CHECK(expected[3].is_contiguous());
  }
}

TEST_CASE("a query that sees no key gives zeros, and takes no gradient") {
  const Tensors in = {ones({2, 1}), ones({2, 1}), constant({{2.0F}, {4.0F}}), ones({2, 1})};
  const Tensors results =
      output_and_gradients(nn::attention, in, {false, constant({{false}, {true}})});
  CHECK_VALUES(results[0], {0, 0});
  CHECK_VALUES(results[2], {0.5, 0.5});
  CHECK_VALUES(results[3], {0, 3});
  const Tensors none_at_all = output_and_gradients(
      nn::attention, {ones({2, 3}), ones({0, 3}), ones({0, 4}), ones({2, 4})}, {});
  CHECK_TENSOR(none_at_all[0], zeros({2, 3}));
  CHECK_TENSOR(none_at_all[3], zeros({2, 4}));
}

TEST_CASE("attention survives huge scores, and passes NaN on") {
  const Tensor v = constant({{2.0F}, {4.0F}}), q = constant({{1e4F}, {-1e4F}});
  CHECK_VALUES(nn::attention(q, constant({{3e4F}, {3e4F}}), v), {3, 3});
  CHECK_VALUES(nn::attention(q, constant({{1e4F}, {3e4F}}), v), {4, 2});
  CHECK_VALUES(nn::attention(q, constant({{1.0F}, {std::nanf("")}}), v, {true}), {2, std::nan("")});
  CHECK_VALUES(nn::attention(ones({1, 0}), ones({2, 0}), v), {3});
}

TEST_CASE("attention over 8,192 positions takes under 64 MB") {
  const std::int64_t before = memory_stats().live_bytes;
  const Tensors in = Case{1, 8192, 8192, 64, 64}.inputs(float32);
  reset_peak_memory();
  const Tensors results = output_and_gradients(nn::attention, in, {true});
  CHECK(memory_stats().peak_bytes - before < 64000000);
  CHECK_TENSOR(results[3](0, 0), in[2](0, 0), 1e-6);
}

TEST_CASE("attention says what is wrong") {
  const Tensor x = ones({2, 3, 4});
  CHECK_ERROR(ShapeError, "got [2, 3, 4], [3, 5] and", nn::attention(x, ones({3, 5}), x));
  CHECK_ERROR(ShapeError, "expected q", nn::attention(x, x, ones({2, 4})));
  CHECK_ERROR(ShapeError, "do not broadcast", nn::attention(x, x, ones({3, 3, 4})));
  CHECK_ERROR(ShapeError, "mask of shape [4]", nn::attention(x, x, x, {false, ones({4}, boolean)}));
  CHECK_ERROR(TypeError, "mask", nn::attention(x, x, x, {false, ones({3, 3})}));
  CHECK_ERROR(TypeError, "q and v", nn::attention(x, x, cast(x, float64)));
}
