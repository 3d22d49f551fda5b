// Values and slopes that are tiny, because a function has all but reached its limit.
#include <cmath>

#include "support/shorthands.hpp"
#include "xtape/nn/activations.hpp"

namespace xtape::testing {
namespace {

using Exact = long double;

Exact logistic(Exact x) { return 1 / (1 + std::exp(-x)); }
Exact logistic_slope(Exact x) { return logistic(x) * logistic(-x); }
Exact normal_mass(Exact x) { return std::erfc(-x / std::sqrt(2.0L)) / 2; }
Exact normal_density(Exact x) { return std::exp(-x * x / 2) / std::sqrt(2 * std::acos(-1.0L)); }

// Checks the relative error, in ulps, from `first` to `last`.
void check_digits(const Function& f, Exact (*exact)(Exact), double first, double last,
                  double ulps) {
  for (const DType dtype : {float32, float64}) {
    const Tensor x = cast(linspace(first, last, 2001), dtype);
    std::vector<double> expected;
    for (const double at : x.to_vector<double>()) {
      expected.push_back(static_cast<double>(exact(at)));
    }
    // Where long double is double, the reference suffers from its rounded argument.
    const double ulp = dtype == float32 ? 0x1p-23 : sizeof(Exact) > 8 ? 0x1p-52 : 0x1p-45;
    CHECK_VALUES(cast(f(x), float64) / constant(expected), std::vector<double>(2001, 1),
                 ulps * ulp);
  }
}

Function slope_of(const Function& f) {
  return [=](const Tensor& x) { return slope(f, x); };
}

void check_slope(const Function& f, Exact (*exact)(Exact), double first, double last, double ulps) {
  check_digits(slope_of(f), exact, first, last, ulps);
  check_digits([&](const Tensor& x) { return jvp(f, x, ones_like(x)).tangent; }, exact, first, last,
               ulps);
}

TEST_CASE("slopes keep their digits where a function saturates") {
  check_slope(sigmoid, logistic_slope, -80, 80, 4);
  check_slope(nn::softplus, logistic, -80, 80, 4);
  check_slope(
      nn::elu, [](Exact x) { return std::exp(x); }, -80, 0, 4);
  const auto silu_slope = [](Exact x) { return logistic(x) + x * logistic_slope(x); };
  check_slope(nn::silu, silu_slope, -80, -3, 6);
  check_slope(nn::silu, silu_slope, 0, 80, 4);
}

TEST_CASE("second derivatives keep their digits too") {
  const auto bend = [](Exact x) { return -logistic_slope(x) * std::tanh(x / 2); };
  check_slope(slope_of(sigmoid), bend, 1e-9, 80, 8);
  check_slope(slope_of(nn::softplus), logistic_slope, -80, 80, 4);
}

TEST_CASE("gelu keeps its digits far below zero") {
  const Function gelu = [](const Tensor& x) { return nn::gelu(x); };
  const auto value = [](Exact x) { return x * normal_mass(x); };
  const auto rise = [](Exact x) { return normal_mass(x) + x * normal_density(x); };
  check_digits(gelu, value, 1e-9, 13, 4);
  for (const double x : {-3.0, -7.0, -13.0}) {
    check_digits(gelu, value, x, -1e-9, 4 + x * x / 4);
    check_slope(gelu, rise, x, -2, 4 + x * x);
  }
  CHECK_VALUES(gelu(constant(-37.0)) / -2.1184613523340935e-298, {1}, 1e-12);
  CHECK_VALUES(gelu(floats({-infinity, -1e30, infinity, not_a_number})),
               {0, 0, infinity, not_a_number});
}

}  // namespace
}  // namespace xtape::testing
