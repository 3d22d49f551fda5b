// Edges and higher derivatives. bench/probability measures the values.
#include <cmath>

#include "support/shorthands.hpp"
#include "xtape/special.hpp"

namespace xtape::testing {
namespace {

Tensor doubles(const std::vector<double>& values) { return floats(values, float64); }

Function derivative(Function f, int order) {
  return order == 0 ? f : derivative(grad(std::move(f)), order - 1);
}

}  // namespace

TEST_CASE("log_ndtr and its derivatives hold far out in the tail") {
  CHECK_VALUES(log_ndtr(doubles({-40})), {-804.6084420137538}, 1e-15);
  CHECK_VALUES(slope(log_ndtr, doubles({-40, -1e100, 50})), {40.02496884720726, 1e100, 0}, 1e-14);
  // The second derivative is -1 + 1 / x^2 - 6 / x^4 + ...
  CHECK_VALUES(derivative(log_ndtr, 2)(doubles({-1e4, -1e9, 50})), {-1 + 1e-8, -1, 0}, 1e-14);
  CHECK_VALUES(derivative(erfcx, 2)(doubles({1e8})) * 1e24, {2 / std::sqrt(std::acos(-1.0))},
               1e-14);
}

TEST_CASE("the special functions give their limits, and NaN outside their domains") {
  for (const DType dtype : {float32, float64}) {
    const auto of = [&](const std::vector<double>& values) { return floats(values, dtype); };
    const Tensor ends = of({-infinity, 0, infinity, not_a_number});
    const double half = std::log(0.5), close = dtype == float32 ? 1e-6 : 1e-14;
    CHECK_VALUES(ndtr(ends), {0, 0.5, 1, not_a_number});
    CHECK_VALUES(log_ndtr(ends), {-infinity, half, 0, not_a_number}, close);
    CHECK_VALUES(erfcx(ends), {infinity, 1, 0, not_a_number});
    CHECK_VALUES(log_sigmoid(ends), {-infinity, half, 0, not_a_number}, close);
    CHECK_VALUES(log1mexp(ends), {0, -infinity, 0, not_a_number});
    CHECK_VALUES(logaddexp(ends, ends), {-infinity, -half, infinity, not_a_number}, close);
    CHECK_VALUES(logaddexp(ends, -infinity), {-infinity, 0, infinity, not_a_number});
    CHECK_VALUES(logaddexp(not_a_number, ends), std::vector<double>(4, not_a_number));
    CHECK_VALUES(bessel_i0e(ends), {0, 1, 0, not_a_number});
    CHECK_VALUES(bessel_i1e(ends), {0, 0, 0, not_a_number});
    CHECK_VALUES(lbeta(ends, 2), {not_a_number, infinity, -infinity, not_a_number});
    CHECK_VALUES(lbeta(of({-0.5, 0, 1}), of({3, 0, 1})), {not_a_number, infinity, 0}, close);
    CHECK_VALUES(igamma(2, ends), {not_a_number, 0, 1, not_a_number});
    CHECK_VALUES(igammac(2, ends), {not_a_number, 1, 0, not_a_number});
    CHECK_VALUES(igamma(ends, 2), std::vector<double>(4, not_a_number));
    const Tensor fractions = of({-0.5, 0, 0.5, 1, 1.5});
    CHECK_VALUES(logit(fractions), {not_a_number, -infinity, 0, infinity, not_a_number});
    CHECK_VALUES(betainc(3, 3, fractions), {not_a_number, 0, 0.5, 1, not_a_number}, close);
  }
}

TEST_CASE("slopes are right at the edges of a domain") {
  const Tensor shapes = doubles({0.5, 1, 2}), origin = zeros({3}, float64);
  CHECK_VALUES(slope([&](const Tensor& x) { return igamma(shapes, x); }, origin), {infinity, 1, 0},
               1e-14);
  CHECK_VALUES(slope([&](const Tensor& a) { return igamma(a, origin); }, shapes), {0, 0, 0});
  CHECK_VALUES(slope([&](const Tensor& x) { return betainc(3, shapes, x); }, origin + 1),
               {infinity, 3, 0}, 1e-14);
  CHECK_VALUES(slope(bessel_i1e, doubles({0})), {0.5});
  CHECK_VALUES(
      slope([](const Tensor& x) { return logaddexp(x, -infinity); }, doubles({-infinity, 1})),
      {0.5, 1});
  CHECK_VALUES(derivative([](const Tensor& x) { return logaddexp(x, 1); }, 2)(doubles({1})),
               {0.25});
}

TEST_CASE("the incomplete functions have mixed derivatives of the third order, by every method") {
  const auto gamma = [](const Tensors& x) { return Tensors{igamma(x[0], x[1])}; };
  CHECK_NOTHROW(check_gradients(
      gamma, {doubles({0.4, 1, 3, 3, 0.5, 700, 700}), doubles({0.7, 4, 2, 7, 3, 690, 720})}, 3));
  const auto beta = [](const Tensors& x) { return Tensors{betainc(x[0], x[1], x[2])}; };
  CHECK_NOTHROW(check_gradients(
      beta, {doubles({0.4, 2, 3, 5}), doubles({2, 1, 2, 0.5}), doubles({0.2, 0.4, 0.7, 0.9})}, 3));
  const auto by_shapes = [](const Tensors& x) { return Tensors{betainc(x[0], x[1], 0.41)}; };
  CHECK_NOTHROW(check_gradients(by_shapes, {doubles({600, 640}), doubles({900, 890})}, 3));
}

TEST_CASE("a shape's derivatives of high order are those of a closed form") {
  // betainc(a, 1, x) is x^a. Both of its tails are reached.
  const Tensor x = doubles({0.05, 0.6, 0.97});
  for (const double a : {0.3, 2.0, 40.0}) {
    for (int order = 1; order <= 6; ++order) {
      const Tensor got =
          derivative([&](const Tensor& t) { return betainc(t, 1, x); }, order)(x * 0 + a);
      CHECK_TENSOR(got, pow(x, a) * pow(log(x), order), 1e-11);
    }
  }
}

TEST_CASE("the far branches of the gradients have derivatives too") {
  const auto f = [](const Tensors& x) {
    return Tensors{erfcx(x[0]) * 1e4, bessel_i0e(x[0]) * 1e4, bessel_i1e(-x[0]) * 1e4,
                   log_ndtr(-x[0]), lbeta(x[0], 2 * x[0])};
  };
  CHECK_NOTHROW(check_gradients(f, {doubles({9, 11, 90, 120})}, 3));
}

TEST_CASE("a special function gives a number the same bits in a long tensor as alone") {
  const Function functions[] = {ndtr,
                                log_ndtr,
                                erfcx,
                                log1mexp,
                                log_sigmoid,
                                bessel_i0e,
                                bessel_i1e,
                                [](const Tensor& x) { return logit(sigmoid(x)); },
                                [](const Tensor& x) { return logaddexp(x, 1); },
                                [](const Tensor& x) { return lbeta(abs(x), 3); }};
  for (const DType dtype : {float32, float64}) {
    const Tensor x = random::Generator(1).normal({600}, dtype) * 20;
    for (const Function& f : functions) {
      Tensors pieces;
      for (const Tensor& piece : split(x, 200)) pieces.push_back(f(piece));
      CHECK(same_bits(f(x), concat(pieces, 0)));
    }
  }
}

}  // namespace xtape::testing
