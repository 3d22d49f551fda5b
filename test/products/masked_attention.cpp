// What attention masks reaches nothing, and its gradient can be recorded cheaply.
#include "support/shorthands.hpp"
#include "xtape/nn/attention.hpp"

namespace xtape::testing {
namespace {

// The output where `counts`, its tangent, and a loss's first and second derivatives in q, k and v.
Tensors derivatives_of(const Tensors& in, const nn::AttentionOptions& options, const Tensor& counts,
                       const Tensors& direction) {
  const auto output = [&](const Tensors& x) {
    return where(counts, nn::attention(x[0], x[1], x[2], options), 0);
  };
  GradientTape outer;
  for (const Tensor& x : in) outer.watch(x);
  GradientTape inner;
  for (const Tensor& x : in) inner.watch(x);
  Tensors results = inner.gradients(reduce_sum(square(output(in))), in);
  for (const Tensor& second : outer.gradients(results, in, {direction})) results.push_back(second);
  results.push_back(output(in));
  results.push_back(jvp(output, in, direction).tangent);
  return results;
}

TEST_CASE("a masked value is not in attention's result") {
  const Tensor x = ones({2, 1}), v = reshape(floats({2, not_a_number}), {2, 1});
  CHECK_VALUES(nn::attention(x, x, v, {false, constant({true, false})}), {2, 2});
  CHECK_VALUES(nn::attention(x, x, v, {true}), {2, not_a_number});
  CHECK_VALUES(nn::attention(x, x, reshape(floats({2, infinity}), {2, 1}), {true}), {2, infinity});
}

TEST_CASE("padding reaches no value or derivative of attention, whatever it holds") {
  random::set_seed(7);
  for (const std::int64_t length : {5, 110}) {
    const auto draw = [&] { return random::normal({2, length, 3}); };
    const Tensors clean = {draw(), draw(), draw()}, direction = {draw(), draw(), draw()};
    const Tensor real = range(length) < length * 3 / 5, rows = expand_dims(real, 1);
    for (const nn::AttentionOptions& options :
         {nn::AttentionOptions{true}, {false, real}, {true, rows && real}}) {
      const Tensors expected = derivatives_of(clean, options, rows, direction);
      for (const double padding : {not_a_number, infinity, -infinity, 3e38}) {
        for (const unsigned padded : {1, 2, 4, 7}) {
          INFO(length << " long, " << padding << " in inputs " << padded);
          Tensors in = clean;
          for (int i = 0; i < 3; ++i) {
            if (((padded >> i) & 1) != 0) in[i] = where(rows, in[i], padding);
          }
          const Tensors results = derivatives_of(in, options, rows, direction);
          for (std::size_t i = 0; i < results.size(); ++i) {
            INFO("result " << i);
            CHECK_TENSOR(results[i], expected[i]);
          }
        }
      }
    }
  }
}

TEST_CASE("a query that sees a NaN spoils no key that it cannot see") {
  const Tensor x = ones({2, 1}), k = reshape(floats({not_a_number, 1}), {2, 1});
  const Function f = [&](const Tensor& v) { return nn::attention(x, k, v, {false, eye(2) > 0}); };
  CHECK_VALUES(slope(f, x), {not_a_number, 1});
}

TEST_CASE("CheckNumerics accepts a query that sees no key") {
  const CheckNumerics checked;
  const Tensor x = ones({2, 1});
  CHECK_VALUES(nn::attention(x, x, x, {false, constant({{false}, {true}})}), {0, 1});
}

TEST_CASE("a recorded gradient of attention takes memory linear in the length") {
  const Tensor x = random::normal({2048, 4});
  const Function f = [](const Tensor& v) { return reduce_sum(nn::attention(v, v, v, {true})); };
  const Tensor expected = slope(f, x);
  GradientTape outer;
  outer.watch(x);
  Tensor recorded;
  CHECK(peak_of([&] { recorded = slope(f, x); }) < 2048 * 2048);
  CHECK_TENSOR(recorded, expected, 1e-6);
}

TEST_CASE("attention has right derivatives to the third order") {
  random::set_seed(8);
  const Tensors in = {random::normal({2, 3, 2}, float64), random::normal({3, 2}, float64),
                      random::normal({3, 1}, float64)};
  const auto f = [](const Tensors& x) -> Tensors {
    return {nn::attention(x[0], x[1], x[2], {true, constant({false, true, true})})};
  };
  CHECK_NOTHROW(check_gradients(f, in, 3));
}

}  // namespace
}  // namespace xtape::testing
