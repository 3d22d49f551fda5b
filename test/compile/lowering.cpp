// What programs are lowered to, and the values at which each shortcut must give way.
#include <cmath>

#include "support/exported.hpp"
#include "support/shorthands.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/nn/dense.hpp"
#include "xtape/vmap.hpp"

namespace xtape::testing {
namespace {

Tensor waves(const Shape& shape, double phase = 1) {
  const std::int64_t size = zeros(shape).size();
  return reshape(sin(phase + 1.7 * cast(range(size), float64)), shape);
}

// The summary of `f`, which must give what it does eagerly.
std::string summary_of(const Function& f, const Tensor& x) {
  const auto compiled = compile(f);
  CHECK_TENSOR(compiled(x), f(x), 1e-10);
  return compiled.summarize();
}

bool has(const std::string& summary, const char* part) {
  UNSCOPED_INFO(summary);
  return summary.find(part) != std::string::npos;
}

std::int64_t instructions_in(const std::string& summary) {
  const std::size_t end = summary.find(" instructions");
  return std::stoll(summary.substr(summary.rfind(' ', end - 1)));
}

Tensor swing(const Tensor& angles) {
  const Tensor between = expand_dims(angles, 1) - angles;
  return linalg::solve(cos(between) + eye(3, float64), matmul(sin(between), angles));
}

TEST_CASE("small tensors become straight code, and mapped ones one loop") {
  const Function slopes = [](const Tensor& x) { return jacobian(swing, x); };
  const std::string alone = summary_of(slopes, waves({3}));
  CHECK(has(alone, "1 straight block and 0 loops"));
  CHECK(!has(alone, "calls"));
  const std::string mapped = summary_of(vmap(slopes), waves({50, 3}));
  CHECK(has(mapped, " and 1 loop:"));
  CHECK(!has(mapped, "calls"));
}

TEST_CASE("a banded Hessian costs its band") {
  const auto instructions_at = [](std::int64_t size) {
    const Function energy = [](const Tensor& x) {
      return reduce_sum(sqrt(1 + square(x(Slice{1, none}) - x(Slice{0, -1}))));
    };
    const Function curvature = [&](const Tensor& x) { return hessian(energy, x); };
    return instructions_in(summary_of(curvature, waves({size})));
  };
  CHECK(instructions_at(160) < 2.2 * instructions_at(80));
}

TEST_CASE("pairwise forces store nothing for each pair") {
  const auto forces = compile(grad([](const Tensor& x) {
    return reduce_sum(rsqrt(0.1 + reduce_sum(square(expand_dims(x, 1) - x), -1)));
  }));
  const Tensor x = waves({400, 3});
  forces(x);
  const Threads one(1);
  CHECK(peak_of([&] { forces(x); }) < 400 * 400 * 4);
}

TEST_CASE("the steps of a stencil share their kernels") {
  const auto instructions_at = [](int steps) {
    const Function diffuse = [&](Tensor u) {
      for (int i = 0; i < steps; ++i) u = 0.5 * u + 0.25 * (roll(u, 1, 0) + roll(u, -1, 0));
      return u;
    };
    return instructions_in(summary_of(diffuse, waves({500})));
  };
  CHECK(instructions_at(200) == instructions_at(20));
}

TEST_CASE("loops over elements cost a few instructions each, with their gradients") {
  constexpr std::int64_t size = 3000;
  const std::string summary = summary_of(grad([](Tensor x) {
                                           for (int i = 1; i < size; ++i)
                                             x.at(i) += sin(x[i - 1]) / 4;
                                           return reduce_sum(square(x));
                                         }),
                                         waves({size}));
  CHECK(!has(summary, "calls"));
  CHECK(instructions_in(summary) < 20 * size);
}

TEST_CASE("large products and lone ops are left to their own kernels") {
  const Tensor kernel = waves({64, 64}), bias = waves({64});
  const Function layer = [&](const Tensor& x) { return exp(nn::dense(x, kernel, bias) / 64); };
  CHECK(has(summary_of(layer, waves({20, 32, 64})), "calls nn::dense\n"));
  CHECK(has(summary_of([](const Tensor& x) { return exp(x); }, waves({5000})), "calls exp\n"));
}

TEST_CASE("a long chain of eager calls holds no more memory than it did") {
  const Function chain = [](const Tensor& x) {
    Tensor total = zeros({}, float64);
    for (int i = 1; i <= 30; ++i) total = total + reduce_sum(square(cumsum(x * i + 1, 0)));
    return total;
  };
  const auto compiled = compile(chain);
  const Tensor x = waves({50'000});
  compiled(x);
  CHECK(peak_of([&] { compiled(x); }) < 1.5 * peak_of([&] { chain(x); }));
}

TEST_CASE("equal ops are merged, and ops on constants run once") {
  const Tensor table = waves({200});
  const Function f = [&](const Tensor& x) {
    return cumsum(x, 0) * cumsum(x, 0) + cumsum(table, 0);
  };
  CHECK(has(summary_of(f, waves({200}, 2)), "calls cumsum\n"));
}

TEST_CASE("folding keeps only so much memory") {
  const Tensor table = waves({1 << 20});
  const Function f = [&](const Tensor& x) {
    Tensor total = x;
    for (int i = 1; i <= 64; ++i) total = total + reduce_sum(x * (table + i)) / (1 << 30);
    return total;
  };
  const std::int64_t before = memory_stats().live_bytes;
  const auto compiled = compile(f);
  CHECK_TENSOR(compiled(waves({})), f(waves({})), 1e-10);
  CHECK(memory_stats().live_bytes - before < 300 << 20);
}

TEST_CASE("a zero in a product still makes NaN of an infinity") {
  const Function first = [](const Tensor& x) { return matmul(floats({1, 0, 0}, float64), x); };
  const auto compiled = compile(first);
  CHECK_VALUES(compiled(floats({2, 3, 4}, float64)), {2});
  CHECK_VALUES(compiled(floats({2, 3, infinity}, float64)), {not_a_number});
  CHECK(compiled.recordings() == 1);
}

TEST_CASE("a Jacobian divides by a number whose reciprocal overflows") {
  const Function slopes = [](const Tensor& x) {
    return jacobian([](const Tensor& at) { return log(at[0]) * at(Slice{1, none}); }, x);
  };
  const auto compiled = compile(slopes);
  for (const double divisor : {3.0, 1e-310, 0.0, infinity}) {
    const Tensor x = floats({divisor, 1e-20, 2e-20, 0}, float64);
    CHECK_TENSOR(compiled(x), slopes(x), 1e-12);
  }
}

TEST_CASE("a compiled sum has the eager one's sign of zero, and a mean does not overflow") {
  for (const std::int64_t size : {3, 300}) {
    const auto reciprocal = compile([](const Tensor& x) { return 1 / reduce_sum(-x); });
    CHECK_VALUES(reciprocal(zeros({size})), {infinity});
    const auto mean = compile([](const Tensor& x) { return reduce_mean(2 * x); });
    CHECK_VALUES(mean(cast(fill({size}, 1.5e38), float32)), {3e38}, 1e-5);
  }
}

TEST_CASE("constant powers treat zeros, infinities and negative numbers as pow does") {
  const Tensor x = floats({0.0, -0.0, infinity, -infinity, not_a_number, -2, 1.3, 1e-200}, float64);
  for (const double exponent : {0.0, 1.0, -1.0, 2.0, 3.0, -6.0, 12.0, 0.5, -0.5, 1.5, -2.5}) {
    INFO(exponent);
    const Function f = [&](const Tensor& base) { return pow(base, exponent); };
    CHECK_TENSOR(compile(f)(x), f(x), 1e-14);
  }
}

TEST_CASE("a small solve leaves doubtful matrices to the eager op") {
  const Tensor b = floats({1, 2}, float64);
  const auto solve = compile([&](const Tensor& a) { return linalg::solve(a, b); });
  const auto matrix = [](const std::vector<double>& rows) {
    return reshape(floats(rows, float64), {2, 2});
  };
  CHECK_VALUES(solve(matrix({0, 1, 1, 0})), {2, 1});
  CHECK_VALUES(solve(matrix({1e-30, 0, 0, 1})), {1e30, 2}, 1e-15);
  CHECK(solve.recordings() == 1);
  CHECK_ERROR(ValueError, "singular", solve(matrix({0.1, 0.3, 0.3, 0.9})));
  CHECK_ERROR(ValueError, "finite", solve(matrix({1, 0, 0, not_a_number})));
  const auto factor = compile([](const Tensor& a) { return linalg::cholesky(a); });
  CHECK_VALUES(factor(matrix({4, 2, 2, 2})), {2, 0, 1, 1});
  CHECK_ERROR(ValueError, "not positive definite", factor(matrix({1, 2, 2, 1})));
}

TEST_CASE(
    "exported C returns the number of a guard that fails, or one more for a singular matrix") {
  const auto f = compile([](const Tensor& a) { return a(0, 0) > 0 ? linalg::inv(a) : a; });
  const Tensor identity = eye(2, float64);
  ExportedC functions;
  functions.add(f, {identity}, {f(identity)});
  CHECK_TENSOR(functions.run(0, {identity * 2}).results[0], identity / 2);
  CHECK(functions.run(0, {-identity}).code == 1);
  CHECK(functions.run(0, {ones({2, 2}, float64)}).code == 2);
}

TEST_CASE("to_c names what it cannot export") {
  const auto products = compile([](const Tensor& x) { return cumprod(x, 0); });
  products(waves({5}));
  CHECK_ERROR(ValueError, "cannot export cumprod on float64[5]", products.to_c("f"));
  const auto doubled = compile([](const Tensor& x) { return x * 2; });
  doubled(waves({5}));
  for (const char* name : {"", "2x", "a b", "f(){}int g", "int", "sin"}) {
    CHECK_ERROR(ValueError, "C identifier", doubled.to_c(name));
  }
}

}  // namespace
}  // namespace xtape::testing
