#include <cmath>

#include "probability/families.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/special.hpp"

namespace xtape::testing {
namespace {

using namespace distributions;

constexpr int draws = 20000;

// Kolmogorov and Smirnov's test that `quantiles` are uniform, which 1 in 10,000 such samples fails.
bool look_uniform(const Tensor& quantiles) {
  const Tensor expected = (range(0.0, double{draws}) + 0.5) / draws;
  return reduce_max(abs(sort(quantiles) - expected)).item<double>() < 2.23 / std::sqrt(draws);
}

// A count's quantile is spread over its step of the cdf.
bool fits(const ScalarDistribution& d, const Tensor& x, bool counts, random::Generator& generator) {
  if (!counts) return look_uniform(d.cdf(x));
  return look_uniform(d.cdf(x) - exp(d.log_prob(x)) * generator.uniform({draws}, float64));
}

}  // namespace

TEST_CASE("seeded draws fit their distribution, and not a nearby one") {
  random::Generator generator(3);
  for (const Member& member : members()) {
    INFO(member.name);
    Tensors parameters = member.parameters();
    const Tensor x = member.make(parameters).sample({draws}, generator);
    CHECK(fits(member.make(parameters), x, member.counts, generator));
    parameters.back() = parameters.back() * 1.2 + (member.counts ? 0.05 : 0.2);
    CHECK_FALSE(fits(member.make(parameters), x, member.counts, generator));
  }
}

TEST_CASE("draws fit at tiny and huge parameters") {
  random::Generator generator(4);
  for (const ScalarDistribution& d : std::initializer_list<ScalarDistribution>{
           Gamma(0.02, 1), Gamma(1, 1), Gamma(1e12, 3), Beta(0.02, 1e6), StudentT(1e9, 0, 1)}) {
    CHECK(fits(d, d.sample({draws}, generator), false, generator));
  }
  for (const ScalarDistribution& d : std::initializer_list<ScalarDistribution>{
           Poisson(0.01), Poisson(24.5), Poisson(1e12), Binomial(1e12, 0.3), Binomial(1e15, 33),
           Binomial::from_probs(50, 0.5), NegativeBinomial(0.01, 8)}) {
    CHECK(fits(d, d.sample({draws}, generator), true, generator));
  }
  const Tensor corners = Dirichlet(constant({1e-8, 3e-8})).sample({draws}, generator);
  CHECK_VALUES(reduce_mean(corners, 0), {0.25, 0.75}, 0.01);
  CHECK(
      bool(reduce_all(is_finite(Gamma(1e-8, 1).log_prob(Gamma(1e-8, 1).sample({99}, generator))))));
  CHECK_VALUES(Binomial::from_probs(7, constant({0.0, 1.0})).sample(), {0, 7});
  CHECK_VALUES(Poisson(constant({0.0, 1e300})).sample() / 1e300, {0, 1}, 1e-14);
}

TEST_CASE("draws of vectors and classes fit their marginal distributions") {
  random::Generator generator(5);
  const Tensor fractions = Dirichlet(constant({0.5, 2.0, 4.0})).sample({draws}, generator);
  CHECK(look_uniform(Beta(2, 4.5).cdf(transpose(fractions)[1])));

  const Tensor loc = constant({1.0, -2.0}), factor = constant({{2.0, 9.0}, {-1.0, 0.5}});
  for (const Tensor& given : {factor, expand_dims(factor, 0)}) {
    const Tensor x =
        reshape(MultivariateNormalTriL(loc, given).sample({draws}, generator), {draws, 2});
    CHECK(look_uniform(Normal(1, 2).cdf(transpose(x)[0])));
    CHECK(look_uniform(Normal(-3, 1).cdf(matmul(x, constant({1.0, 2.0})))));
  }

  const Tensor probs = constant({{0.25, 0.0, 0.75, 0.0}, {0.0, 0.5, 0.125, 0.375}});
  for (const Categorical& d : {Categorical(log(probs)), Categorical::from_probs(probs)}) {
    const Tensor classes = d.sample({draws}, generator);
    CHECK(bool(reduce_all(is_finite(d.log_prob(classes)))));
    CHECK_TENSOR(reduce_mean(one_hot(classes, 4, {1, 0, -1, float64}), 0), probs, 0.012);
  }
}

TEST_CASE("a sample's shape is the one asked for, followed by that of one draw") {
  const Tensor row = ones({3}), column = ones({2, 1});
  CHECK(Gamma(row, column).sample({5}).shape() == Shape{5, 2, 3});
  CHECK(Binomial(column, row).sample().shape() == Shape{2, 3});
  CHECK(Normal(row, 1).sample({0}).shape() == Shape{0, 3});
  CHECK(Dirichlet(row * column).sample({5}).shape() == Shape{5, 2, 3});
  CHECK(Categorical(row * column).sample({5, 4}).shape() == Shape{5, 4, 2});
  CHECK(Categorical(row).sample().shape() == Shape{});
  CHECK(MultivariateNormalTriL(row * column, eye(3)).sample({5}).shape() == Shape{5, 2, 3});
  // Each has its own draw, though only the rate has that axis.
  const Tensor pair = Gamma(2, column).sample();
  CHECK(bool(pair[0] != pair[1]));
}

TEST_CASE("draws depend on neither the threads nor earlier draws' parameters") {
  check_same_bits_with_threads([] {
    random::set_seed(6);
    return Tensors{Gamma(0.5, 1).sample({draws}), Poisson(80).sample({draws})};
  });
  random::Generator first(7), second(7);
  Poisson(1).sample({9}, first);
  Poisson(1e9).sample({9}, second);
  CHECK(same_bits(first.state(), second.state()));
}

TEST_CASE("a gamma draw keeps its quantile as the concentration moves, to the second order") {
  const auto quantile = [](const Tensor& a) {
    random::Generator generator(8);
    return igamma(a, 3 * Gamma(a, 3).sample({}, generator));
  };
  const Tensor a = constant({0.05, 0.7, 1.0, 2.5, 30.0, 2000.0});
  CHECK_VALUES(grad(quantile)(a), std::vector<double>(6, 0), 1e-12);
  CHECK_VALUES(grad(grad(quantile))(a), std::vector<double>(6, 0), 1e-11);
  CHECK_VALUES(jvp(quantile, a, ones_like(a)).tangent, std::vector<double>(6, 0), 1e-12);
}

TEST_CASE("the gradient of a mean of draws is that of the distribution's mean") {
  const auto slopes = [](const std::vector<double>& at, const Function& draw) {
    random::set_seed(9);
    return slope([&](const Tensor& p) { return reduce_mean(draw(p)); }, constant(at));
  };
#define DRAWS_OF(...) [](const Tensor& p) { return __VA_ARGS__.sample({draws}); }
  CHECK_VALUES(slopes({1, 2}, DRAWS_OF(Normal(p[0], p[1]))), {1, 0}, 0.03);
  CHECK_VALUES(slopes({1, 2}, DRAWS_OF(Uniform(p[0], p[1]))), {0.5, 0.5}, 0.01);
  CHECK_VALUES(slopes({2}, DRAWS_OF(Exponential(p[0]))), {-0.25}, 0.01);
  CHECK_VALUES(slopes({0.5, 2}, DRAWS_OF(Gamma(p[0], p[1]))), {0.5, -0.125}, 0.01);
  CHECK_VALUES(slopes({1, 3}, DRAWS_OF(Beta(p[0], p[1]))), {0.1875, -0.0625}, 0.003);
#undef DRAWS_OF
  // Student's variance is df / (df - 2).
  const auto squares = [](const Tensor& df) { return square(StudentT(df, 0, 1).sample({draws})); };
  CHECK_VALUES(slopes({12}, squares), {-0.02}, 0.003);
}

}  // namespace xtape::testing
