// bench/probability measures the values of the scalar families.
#include <cmath>

#include "probability/families.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"

namespace xtape::testing {

using namespace distributions;

TEST_CASE("a family's density is the slope of its cdf, or its mass the step") {
  for (const Member& member : members()) {
    INFO(member.name);
    const ScalarDistribution d = member.make(member.parameters());
    const Tensor x = floats(member.points, float64);
    const Function cdf = [&](const Tensor& at) { return d.cdf(at); };
    CHECK_TENSOR(exp(d.log_prob(x)), member.counts ? cdf(x) - cdf(x - 0.5) : slope(cdf, x), 1e-13);
    CHECK_TENSOR(d.survival_function(x), 1 - cdf(x), 1e-14);
    CHECK_TENSOR(exp(d.log_cdf(x)), cdf(x), 1e-14);
    CHECK_TENSOR(exp(d.log_survival_function(x)), 1 - cdf(x), 1e-14);
  }
}

TEST_CASE("a family's functions have second derivatives in the parameters and the point") {
  for (const Member& member : members()) {
    INFO(member.name);
    Tensors all = member.parameters();
    all.push_back(floats(member.points, float64));
    const auto first = static_cast<std::ptrdiff_t>(member.whole_parameters);
    const auto f = [&](const Tensors& free) {
      Tensors in = all;
      std::copy(free.begin(), free.end(), in.begin() + first);
      const ScalarDistribution d = member.make(in);
      return Tensors{d.log_prob(in.back()), d.log_cdf(in.back()), d.survival_function(in.back())};
    };
    CHECK_NOTHROW(
        check_gradients(f, {all.begin() + first, all.end() - (member.counts ? 1 : 0)}, 2));
  }
}

TEST_CASE("infinite points are impossible, and NaN stays NaN") {
  for (const Member& member : members()) {
    for (const DType dtype : {float16, float32, float64}) {
      INFO(member.name << " in " << dtype);
      const ScalarDistribution d = member.make(member.parameters(dtype));
      const Tensor x = floats({-infinity, infinity, not_a_number}, dtype);
      CHECK_TENSOR(d.log_prob(x), floats({-infinity, -infinity, not_a_number}, dtype));
      CHECK_VALUES(d.cdf(x), {0, 1, not_a_number});
      CHECK_VALUES(d.log_cdf(x), {-infinity, 0, not_a_number});
      CHECK_VALUES(d.survival_function(x), {1, 0, not_a_number});
      CHECK_VALUES(d.log_survival_function(x), {0, -infinity, not_a_number});
      CHECK(d.sample({2}).dtype() == dtype);
    }
  }
}

TEST_CASE("a point outside the support has log-density minus infinity, and no gradient") {
  const Variable p(constant(0.5));
  const std::pair<Distribution, double> cases[] = {
      {LogNormal(0, p), 0}, {LogNormal(p, 1), -1}, {Uniform(0, p), 0.75},
      {Exponential(p), -1}, {Gamma(p, p), -1},     {Beta(p, p), 1.5},
      {Beta(p, 2), -0.5},   {Bernoulli(p), 2},     {Bernoulli(p), 0.5},
      {Poisson(p), -1},     {Poisson(p), 1.5},     {Binomial(3, p), 4},
      {Binomial(3, p), -1}, {Binomial(3, p), 0.5}, {NegativeBinomial(p, p), -2}};
  for (const auto& [d, x] : cases) {
    GradientTape tape;
    const Tensor log_prob = d.log_prob(x);
    CHECK_VALUES(log_prob, {-infinity});
    CHECK_VALUES(tape.gradient(log_prob, p), {0});
  }
}

TEST_CASE("the ends of a support and of a parameter's range give their limits") {
  const Tensor shapes = constant({0.5, 1.0, 2.0}), counts = constant({0, 1, 3});
  CHECK_VALUES(Gamma(shapes, 3).log_prob(0), {infinity, std::log(3), -infinity}, 1e-14);
  CHECK_VALUES(Beta(3, shapes).log_prob(1), {infinity, std::log(3), -infinity}, 1e-14);
  CHECK_VALUES(Poisson(0).log_prob(counts), {0, -infinity, -infinity});
  CHECK_VALUES(Poisson(0).cdf(counts), {1, 1, 1});
  CHECK_VALUES(Binomial::from_probs(3, 0).log_prob(counts), {0, -infinity, -infinity});
  CHECK_VALUES(Binomial::from_probs(3, 1).log_prob(counts), {-infinity, -infinity, 0});
  CHECK_VALUES(Binomial(3, infinity).log_prob(counts), {-infinity, -infinity, 0});
  CHECK_VALUES(Binomial(3, infinity).cdf(counts), {0, 0, 1});
  CHECK_VALUES(Binomial(0, 1).log_prob(counts), {0, -infinity, -infinity});
  CHECK_VALUES(NegativeBinomial::from_probs(2, 0).log_prob(counts), {0, -infinity, -infinity});
  CHECK_VALUES(slope([](const Tensor& rate) { return Poisson(rate).log_cdf(0); }, constant(0.0)),
               {-1});
  CHECK_VALUES(
      slope([](const Tensor& x) { return Gamma(1, 3).log_prob(x); }, constant({0.0, 1e-30})),
      {-3, -3});
}

TEST_CASE("log-densities keep their digits where a plain formula overflows or rounds to 0") {
  const double pi = std::acos(-1.0);
  CHECK_VALUES(Cauchy(0, 1).log_prob(1e300), {-std::log(pi) - 600 * std::log(10)}, 1e-15);
  CHECK_VALUES(StudentT(1, 0, 1).log_cdf(-1e300), {-std::log(pi) - 300 * std::log(10)}, 1e-15);
  CHECK_VALUES(StudentT(1e300, 0, 1).log_prob(2), {-2 - std::log(2 * pi) / 2}, 1e-13);
  CHECK_VALUES(Poisson(1e-30).log_prob(0) * 1e30, {-1}, 1e-15);
  CHECK_VALUES(Binomial::from_probs(5, 1e-30).log_prob(0) * 1e30, {-5}, 1e-15);
  CHECK_VALUES(Binomial(5, 1e5).log_prob(3), {std::log(10) - 2e5}, 1e-15);
  CHECK_VALUES(Binomial(5, 1e5).log_cdf(3), {std::log(10) - 2e5}, 1e-15);
  CHECK_VALUES(
      slope([](const Tensor& x) { return Binomial(5, x).log_prob(3); }, constant({-1e5, 1e5})),
      {3, -2}, 1e-14);
  CHECK_VALUES(Gamma(1e300, 1).cdf(1e300), {0.5}, 1e-15);
  CHECK_VALUES(Beta(1e308, 1e308).cdf(0.5), {0.5}, 1e-15);
}

TEST_CASE("over the whole range of a dtype, tails are probabilities and nothing is NaN") {
  random::Generator generator(1);
  for (const DType dtype : {float32, float64}) {
    // Each size is spread over all the exponents, or over a tenth of them.
    const auto size = [&] {
      const Tensor reach =
          where(generator.uniform({3000}) < 0.5, 1.0, 0.1) * (dtype == float32 ? 86 : 700);
      return cast(exp((generator.uniform({3000}, float64) * 2 - 1) * reach), dtype);
    };
    const Tensor a = size(), b = size(), x = size(), side = sign(log(size()));
    const Tensor fraction = sigmoid(log(x));
    const std::pair<ScalarDistribution, Tensor> cases[] = {
        {Gamma(a, b), x},
        {Beta(a, b), clip_by_value(fraction, 0, 0.9999999)},
        {StudentT(a, 0, 1), x * side},
        {Poisson(a), floor(x)},
        {Binomial(floor(a), b * side), floor(a * fraction)},
        {NegativeBinomial::from_probs(a, fraction * 0.99), floor(b)}};
    int number = 0;
    for (const auto& [d, at] : cases) {
      INFO("case " << number++ << " in " << dtype);
      CHECK_TENSOR(d.cdf(at) + d.survival_function(at), ones_like(at), 1e-6);
      CHECK(bool(reduce_all(d.log_cdf(at) <= 0 && d.log_survival_function(at) <= 0)));
      CHECK_FALSE(bool(reduce_any(is_nan(d.log_prob(at)) || is_nan(d.sample({}, generator)))));
    }
  }
}

TEST_CASE("a parameter outside its range is a ValueError that names it") {
  const Tensor row = constant({1.0, 2.0});
  CHECK_ERROR(ValueError, "Normal: scale must be positive and finite, got -1",
              Normal(0, 1 - row * row / 2));
  CHECK_ERROR(ValueError, "loc must be finite", Cauchy(not_a_number, 1));
  CHECK_ERROR(ValueError, "df must be positive", StudentT(0, 0, 1));
  CHECK_ERROR(ValueError, "rate must be positive and finite", Gamma(1, infinity));
  CHECK_ERROR(ValueError, "concentration0", Beta(1, 0));
  CHECK_ERROR(ValueError, "high - low", Uniform(2, row));
  CHECK_ERROR(ValueError, "probs must be from 0 to 1", Bernoulli::from_probs(1.5));
  CHECK_ERROR(ValueError, "total_count must be a whole number", Binomial(2.5, 0));
  CHECK_ERROR(ValueError, "less than 1", NegativeBinomial::from_probs(2, 1));
  CHECK_ERROR(ValueError, "rate", Poisson(-1));
  CHECK_ERROR(ValueError, "the sum of probs must be 1", Categorical::from_probs(row / 4));
  CHECK_ERROR(ValueError, "logits", Categorical(row * -infinity));
  CHECK_ERROR(ValueError, "concentration", Dirichlet(row - 1));
  CHECK_ERROR(ValueError, "diagonal of scale_tril",
              MultivariateNormalTriL(row, linalg::diag(row - 1)));

  CHECK_ERROR(ShapeError, "Normal", Normal(zeros({3}, float64), row));
  CHECK_ERROR(ShapeError, "last axis", Dirichlet(2));
  CHECK_ERROR(ShapeError, "x needs a last axis of length 2",
              Dirichlet(row).log_prob(constant({1.0})));
  CHECK_ERROR(ShapeError, "square", MultivariateNormalTriL(row, row));
  CHECK_ERROR(ShapeError, "loc", MultivariateNormalTriL(row, eye(3, float64)));
  CHECK_ERROR(ShapeError, "Normal", Normal(0, 1).sample({-1}));
  CHECK_ERROR(TypeError, "scale and x", Normal(0, row).log_prob(ones({2})));
  CHECK_ERROR(TypeError, "real", Normal(0, 1).log_prob(ones({2}, complex64)));
  CHECK_ERROR(ValueError, "Normal", Normal(Tensor(), 1));
}

TEST_CASE("numbers and integers take the dtype of the floats beside them") {
  CHECK(Normal(0.0, 1.0).log_prob(ones({2})).dtype() == float32);
  CHECK(Normal(0, 1).sample().dtype() == float64);
  CHECK(Normal(0, 1.0F).sample().dtype() == float32);
  CHECK(Binomial(constant({3, 4}), ones({})).log_prob(constant(2)).dtype() == float32);
}

TEST_CASE("a distribution keeps its tensors, and reads and checks a Variable at each call") {
  Variable scale(constant(1.0));
  const Laplace d = [&] {
    const Tensor loc = constant({0.0, 1.0});
    return Laplace(loc, scale);
  }();
  scale.assign(constant(0.5));
  CHECK_VALUES(d.log_prob(1), {-2, 0}, 1e-15);
  scale.assign(constant(-1.0));
  CHECK_ERROR(ValueError, "scale", d.log_prob(1));
  CHECK_ERROR(ValueError, "scale", d.sample());
}

TEST_CASE("Categorical picks from each row's probabilities") {
  const Tensor probs = constant({{0.25, 0.0, 0.75}, {0.5, 0.25, 0.25}});
  for (const Categorical& d : {Categorical(log(probs) + 900), Categorical::from_probs(probs)}) {
    CHECK_VALUES(exp(d.log_prob(constant({{0}, {1}, {2}}))), {0.25, 0.5, 0, 0.25, 0.75, 0.25},
                 1e-13);
    CHECK_VALUES(exp(d.log_prob(constant({{-1.0, 3.0}, {0.5, not_a_number}}))),
                 {0, 0, 0, not_a_number});
  }
  const auto f = [](const Tensors& x) {
    return Tensors{Categorical(x[0]).log_prob(constant({2, 0}))};
  };
  CHECK_NOTHROW(check_gradients(f, {probs}));
}

TEST_CASE("Dirichlet has its plain formula on the simplex") {
  const Tensor a = constant({{0.5, 2.0, 7.0}, {1.0, 1.0, 1.0}}), x = constant({0.125, 0.25, 0.625});
  const auto own = [](const Tensors& in) { return Dirichlet(in[0]).log_prob(in[1]); };
  const auto plain = [](const Tensors& in) {
    return reduce_sum((in[0] - 1) * log(in[1]) - lgamma(in[0]), -1) + lgamma(reduce_sum(in[0], -1));
  };
  CHECK_TENSOR(own({a, x}), plain({a, x}), 1e-13);
  for (const int i : {0, 1})
    CHECK_TENSOR(value_and_grads(own, {a, x}).grads[i], value_and_grads(plain, {a, x}).grads[i],
                 1e-13);
  CHECK_VALUES(own({a, x * 2}), {-infinity, -infinity});
  CHECK_VALUES(own({a, constant({-0.25, 0.25, 1.0})}), {-infinity, -infinity});
  CHECK_TENSOR(own({constant({3e12, 1e12}), constant({0.75, 0.25})}),
               Beta(3e12, 1e12).log_prob(0.75), 1e-13);
}

TEST_CASE("MultivariateNormalTriL has its plain formula, with one factor or a batch") {
  random::Generator generator(2);
  const Tensor loc = generator.normal({3}, float64), x = generator.normal({4, 2, 3}, float64);
  const Tensor batch = generator.uniform({2, 3, 3}, float64) + 0.5;
  for (const Tensor& given : {batch, batch[0]}) {
    const Tensor factor = linalg::band_part(given, -1, 0);
    const Tensor covariance = matmul(factor, linalg::matrix_transpose(factor));
    const Tensor pull = squeeze(matmul(linalg::inv(covariance), expand_dims(x - loc, -1)), -1);
    const Tensor log_volume = log(linalg::det(covariance * (2 * std::acos(-1.0))));
    CHECK_TENSOR(MultivariateNormalTriL(loc, given).log_prob(x),
                 (reduce_sum(pull * (x - loc), -1) + log_volume) / -2, 1e-12);
    const auto f = [](const Tensors& in) {
      return Tensors{MultivariateNormalTriL(in[0], in[1]).log_prob(in[2])};
    };
    CHECK_NOTHROW(check_gradients(f, {loc, given, x[0]}));
  }
  CHECK_VALUES(MultivariateNormalTriL(0, batch[0]).log_prob(loc * infinity), {-infinity});
}

}  // namespace xtape::testing
