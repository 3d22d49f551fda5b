#include "probability/families.hpp"
#include "xtape/compile.hpp"
#include "xtape/constrain.hpp"
#include "xtape/interpolate.hpp"
#include "xtape/vmap.hpp"

namespace xtape::testing {
namespace {

using namespace distributions;

// Checks the value and the gradients of `f` on two rows of inputs, with no loop over the rows and
// from one recording. Each run starts from the same seed.
void check_transforms(const ManyToOneFunction& f, const Tensors& first, const Tensors& second) {
  const auto all = [&](const Tensors& x) {
    auto [value, results] = value_and_grads(f, x);
    results.push_back(value);
    return results;
  };
  Tensors rows;
  for (std::size_t i = 0; i < first.size(); ++i) rows.push_back(stack({first[i], second[i]}));
  const auto twice = [&](const auto& g) {
    random::set_seed(1);
    const Tensors before = g(first), after = g(second);
    Tensors stacked;
    for (std::size_t i = 0; i < before.size(); ++i) stacked.push_back(stack({before[i], after[i]}));
    return stacked;
  };
  const Tensors expected = twice(all), compiled = twice(compile(all, {true}));
  random::set_seed(1);
  const Tensors mapped = vmap(all, {{}, 0, true})(rows);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CHECK_TENSOR(compiled[i], expected[i], 1e-12);
    CHECK_TENSOR(mapped[i], expected[i], 1e-12);
  }
}

void check_transforms(const ManyToOneFunction& f, const Tensors& inputs, std::size_t fixed = 0) {
  Tensors others = inputs;
  for (std::size_t i = fixed; i < others.size(); ++i) others[i] = others[i] * 1.125;
  check_transforms(f, inputs, others);
}

}  // namespace

TEST_CASE("each scalar family batches and compiles, with its gradients") {
  for (const Member& member : members()) {
    INFO(member.name);
    const Tensor x = floats(member.points, float64);
    const auto f = [&](const Tensors& parameters) {
      const ScalarDistribution d = member.make(parameters);
      return concat({d.log_prob(x), d.log_cdf(x), d.survival_function(x), d.sample({3})}, 0);
    };
    check_transforms(f, member.parameters(), member.whole_parameters);
  }
}

TEST_CASE("vector families, constraints and interpolation batch and compile") {
  const Tensor free = constant({0.5, -0.25, 1.0}), x = constant({0.25, 0.5, 0.25});
  const ManyToOneFunction functions[] = {
      [](const Tensors& in) {
        const Categorical d(in[0]);
        return d.log_prob(d.sample({9}));
      },
      [&](const Tensors& in) {
        const Dirichlet d(constrain::positive(in[0]).value);
        return d.sample({2}) * d.log_prob(x);
      },
      [](const Tensors& in) {
        const auto [factor, log_jacobian] = constrain::cholesky_factor(in[0]);
        const MultivariateNormalTriL d(in[0](Slice{0, 2}), factor);
        return d.log_prob(d.sample({4}) + 1) + log_jacobian;
      },
      [&](const Tensors& in) {
        const Tensor knots = constrain::ordered(concat({in[0], in[0]}, 0)).value;
        const Tensor values = constrain::simplex(knots(Slice{1, 6})).value;
        const Tensor at = constrain::interval(in[0], 0, 9).value;
        return interpolate::CubicSpline(knots, values)(at) + interpolate::linear(at, knots, values);
      }};
  for (const ManyToOneFunction& f : functions) check_transforms(f, {free});
}

TEST_CASE("a parameter is checked in every row, and at every compiled call") {
  const auto f = [](const Tensor& scale) { return Normal(0, scale).log_prob(1); };
  CHECK_ERROR(ValueError, "scale must be positive and finite, got -2",
              vmap(f, {{}, 0, true})(constant({1.0, 3.0, -2.0})));
  const auto compiled = compile(f, {true});
  CHECK_TENSOR(compiled(constant(2.0)), f(constant(2.0)), 1e-15);
  for (const double bad : {0.0, -1.0, infinity, not_a_number})
    CHECK_ERROR(ValueError, "Normal: scale", compiled(constant(bad)));
  const auto counted = compile([](const Tensor& n) { return Binomial(n, 0).log_prob(1); }, {true});
  CHECK_VALUES(exp(counted(constant(2.0))), {0.5}, 1e-14);
  CHECK_ERROR(ValueError, "whole", counted(constant(2.5)));

  // In a loop, the one bad element may be anywhere.
  const auto shifted = [](const Tensor& x) { return Gamma(x + 1, 2).log_prob(x * x); };
  const auto looped = compile(shifted, {true});
  const Tensor many = linspace(0.5F, 9.0F, 3001);
  looped(many + 1);
  CHECK_TENSOR(looped(many), shifted(many), 1e-5);
  for (const int place : {0, 1500, 3000})
    CHECK_ERROR(ValueError, "concentration", looped(where(range(3001) == place, -1, many)));
}

}  // namespace xtape::testing
