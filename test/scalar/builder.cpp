#include <cmath>

#include "compile/c/source.hpp"
#include "kernels/elementwise.hpp"
#include "running.hpp"
#include "support/catch.hpp"
#include "xtape/xtape.hpp"

namespace xtape::detail::scalar {
namespace {

using O = Opcode;

TEST_CASE("the builder merges equal instructions, and folds constants") {
  Builder builder;
  const Value x = builder.load(float64, 0, {0}), y = builder.load(float64, 0, {1});
  CHECK(x != y);
  CHECK(builder.load(float64, 0, {0}) == x);
  CHECK(builder.apply(O::add, x, y) == builder.apply(O::add, y, x));
  CHECK(builder.apply(O::mul_no_nan, x, y) != builder.apply(O::mul_no_nan, y, x));
  CHECK(builder.constant(float64, 0) != builder.constant(float64, -0.0));
  CHECK(builder.constant_of(builder.apply(O::sqrt, builder.constant(float64, 9))) == 3.0);
  CHECK(builder.constant_of(builder.cast(builder.constant(float64, 1e30), int32)) == 2147483647.0);
}

TEST_CASE("the builder drops only what cannot matter") {
  Builder builder;
  const Value x = builder.load(float32, 0, {}), absent = builder.absent(float32);
  const auto number = [&](double value) { return builder.constant(float32, value); };
  CHECK(builder.apply(O::multiply, x, number(1)) == x);
  CHECK(builder.apply(O::add, x, number(-0.0)) == x);
  CHECK(builder.apply(O::negative, builder.apply(O::negative, x)) == x);
  CHECK(builder.apply(O::add, absent, x) == x);
  CHECK(builder.apply(O::mul_no_nan, x, number(0)) == absent);
  CHECK(builder.apply(O::xdivy, number(0), x) == absent);
  CHECK(builder.apply(O::multiply, absent, number(3)) == absent);

  CHECK(builder.apply(O::add, x, number(0)) != x);
  CHECK(!builder.constant_of(builder.apply(O::multiply, x, number(0))));
  CHECK(!builder.constant_of(builder.apply(O::multiply, x, absent)));
  CHECK(!builder.constant_of(builder.apply(O::mul_no_nan, number(0), x)));
  CHECK(!builder.constant_of(builder.apply(O::subtract, x, x)));
  CHECK(builder[builder.apply(O::mul_no_nan, number(INFINITY), x)].opcode == O::mul_no_nan);
}

TEST_CASE("a finished kernel has only what its effects need") {
  const auto finished = [](std::int64_t extent) {
    Builder builder({extent});
    builder.apply(O::sqrt, builder.load(float64, 7, {0, {1}}));
    builder.store(1, {0, {1}}, builder.load(float64, 0, {0, {1}}));
    return std::move(builder).finish();
  };
  CHECK(finished(5).body.size() == 2);
  CHECK(finished(5).streams.size() == 2);
  for (const kernels::Isa isa : usable_isas()) {
    CHECK(run_first(Executable({finished(0)}, isa), {}) == 0);
  }
}

TEST_CASE("the builder refuses what a kernel cannot mean") {
  Builder builder;
  const Value x = builder.load(float32, 0, {}), n = builder.load(int32, 1, {});
  CHECK_THROWS_AS(builder.apply(O::add, x, n), ValueError);
  CHECK_THROWS_AS(builder.apply(O::add, x), ValueError);
  CHECK_THROWS_AS(builder.apply(O::sqrt, n), ValueError);
  CHECK_THROWS_AS(builder.apply(O::select, x, x, x), ValueError);
  CHECK_THROWS_AS(builder.load(complex64, 0, {}), ValueError);
  CHECK_THROWS_AS(builder.check(x, 1), ValueError);
  CHECK_THROWS_AS(Builder(std::vector<std::int64_t>(most_loops + 1, 2)), ValueError);
  builder.accumulate(2, {}, x, Reduction::sum);
  CHECK_THROWS_AS(builder.accumulate(2, {}, x, Reduction::max), ValueError);
}

TEST_CASE("C export names a function that it lacks") {
  Builder builder;
  const Value x = builder.load(float64, 0, {});
  const Function erfinv{"erfinv", kernels::special_kernels().erfinv.float64, float64};
  builder.store(1, {}, builder.call(erfinv, {&x, 1}));
  std::string message;
  try {
    c_block(std::move(builder).finish(), std::vector<std::string>{"x", "y"});
  } catch (const ValueError& error) {
    message = error.what();
  }
  CHECK(message == "to_c: cannot export erfinv to C");
}

}  // namespace
}  // namespace xtape::detail::scalar
