#include "xtape/tape.hpp"

#include <memory>
#include <thread>

#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/names.hpp"
#include "xtape/reduction.hpp"
#include "xtape/runtime.hpp"

using namespace xtape;

TEST_CASE("a tape sums over paths and targets, and undoes broadcasting") {
  const Tensor x = constant({{1.0, 2.0}, {3.0, 4.0}}), b = constant({10.0, 20.0});
  GradientTape tape({true});
  tape.watch(x);
  tape.watch(b);
  const Tensor h = x * b;
  const Tensor y = h + x * x;
  const Tensors gradients = tape.gradients(y, {x, b, h, y, x});
  CHECK_TENSOR(gradients[0], constant({{12.0, 24.0}, {16.0, 28.0}}));
  CHECK_TENSOR(gradients[1], constant({4.0, 6.0}));
  CHECK_VALUES(gradients[2], {1, 1, 1, 1});
  CHECK_VALUES(gradients[3], {1, 1, 1, 1});
  CHECK_TENSOR(gradients[4], gradients[0]);
  CHECK_VALUES(tape.gradients({h, y}, {b})[0], {8, 12});
  CHECK_VALUES(tape.gradient(h, b, {{x}}), {10, 20});
  CHECK_VALUES(tape.gradient(y, x, {{}, {h}}), {2, 4, 6, 8});
  CHECK_VALUES(tape.gradients(y, {h, x}, {{}, {h}})[1], {2, 4, 6, 8});
  CHECK_VALUES(x, {1, 2, 3, 4});
  CHECK_ERROR(ShapeError, "must have shape [2, 2]", tape.gradient(h, b, {{b}}));
  CHECK_ERROR(TypeError, "Tensor or a Variable", tape.gradient(h, 2.0));
}

TEST_CASE("a source's gradient is not written over on its way back") {
  const Tensor x = constant({0.5, -1.0});
  GradientTape tape;
  tape.watch(x);
  const Tensor h = tanh(x);
  CHECK_VALUES(tape.gradients(h * 3, {h, x})[0], {3, 3});
}

TEST_CASE("copies share an identity, and every result has a new one") {
  const Tensor x = constant(3.0);
  const Tensors copies = {x};
  const Tensors others = {identity(x), reshape(x, {}), cast(x, float64), contiguous(x)};
  GradientTape tape({true});
  tape.watch(copies[0]);
  for (const Tensor& other : others) CHECK_VALUES(tape.gradient(x * other, x), {3});
}

TEST_CASE("a Variable's gradient is taken at the values that were read") {
  Variable v(constant(3.0)), frozen(constant(2.0), {"frozen", false});
  GradientTape tape({true});
  const Tensor y = v * v * frozen;
  v.assign(constant(10.0));
  CHECK_VALUES(tape.gradient(y, v), {12});
  CHECK_VALUES(tape.gradient(y + v * v, v), {32});
  REQUIRE(tape.watched_variables().size() == 1);
  CHECK(tape.watched_variables()[0].is(v));
  CHECK_ERROR(GradientError, "'frozen' of shape [] is unconnected: it was never watched",
              tape.gradient(y, frozen));
  tape.watch(frozen);
  CHECK_VALUES(tape.gradient(frozen * 5, frozen), {5});
}

TEST_CASE("tapes nest, record their own backward pass, and end in any order") {
  const Tensor x = constant(2.0);
  auto outer = std::make_unique<GradientTape>();
  GradientTape inner({true});
  outer->watch(x);
  inner.watch(x);
  const Tensor first = inner.gradient(x * x * x * x, x);
  CHECK_VALUES(outer->gradient(first, x), {48});
  outer.reset();
  CHECK_VALUES(inner.gradient(inner.gradient(first, x), x), {48});
}

TEST_CASE("a tape gives one gradient until it is reset") {
  const Tensor x = constant(2.0);
  GradientTape tape;
  tape.watch(x);
  const Tensor y = x * x;
  CHECK_ERROR(GradientError, "never watched", tape.gradient(y, constant(1.0)));
  CHECK_VALUES(tape.jacobian(y, x), {4});
  CHECK_ERROR(GradientError, "used up", tape.gradient(y, x));
  tape.reset();
  tape.watch(x);
  CHECK_VALUES(tape.gradient(y * x, x), {4});
}

TEST_CASE("a missing gradient explains itself") {
  const Tensor x = constant(2.5), other = constant(1.0), early = x * x, count = constant(1);
  Variable v(constant(0.0));
  GradientTape tape({true});
  tape.watch(x);
  tape.watch(count);
  CHECK_ERROR(GradientError, "never watched", tape.gradient(x * other, other));
  CHECK_ERROR(GradientError, "computed outside the tape", tape.gradient(early, x));
  CHECK_ERROR(GradientError, "int32 has no gradient", tape.gradient(x * 2, count));
  CHECK_VALUES(tape.gradient(early, x, {{}, {}, Unconnected::zero}), {0});
  CHECK_FALSE(tape.gradient(early, x, {{}, {}, Unconnected::undefined}).defined());
  SECTION("floor") {
    CHECK_ERROR(GradientError, "cut at Floor", tape.gradient(floor(x * 2) * 3, x));
  }
  SECTION("cast") {
    CHECK_ERROR(GradientError, "cut at Cast", tape.gradient(cast(cast(x, int32), float64), x));
  }
  SECTION("assign") {
    v.assign(x * 2);
    CHECK_ERROR(GradientError, "cut at AssignVariableOp", tape.gradient(v * v, x));
  }
  SECTION("item") {
    CHECK_ERROR(GradientError, "item()", tape.gradient(constant((x * 2).item<double>()), x));
  }
  SECTION("NoGrad") {
    const Tensor y = [&] {
      const NoGrad no_grad;
      return x * x;
    }();
    CHECK_ERROR(GradientError, "inside NoGrad", tape.gradient(y, x));
  }
  SECTION("another thread") {
    Tensor y;
    std::thread([&] { y = x * x; }).join();
    CHECK_ERROR(GradientError, "outside the tape", tape.gradient(y, x));
  }
  SECTION("stop") {
    tape.stop();
    CHECK_ERROR(GradientError, "computed outside the tape", tape.gradient(x * x, x));
  }
}

TEST_CASE("CheckNumerics names the op, in either pass") {
  const Tensor x = constant({0.0, 1.0});
  const CheckNumerics checking;
  CHECK_ERROR(ValueError, "Log gave an infinity", log(x));
  CHECK_ERROR(ValueError, "Sqrt gave a NaN", sqrt(x - 1));
  GradientTape tape({true});
  tape.watch(x);
  CHECK_ERROR(ValueError, "backward pass of Sqrt", tape.gradient(sqrt(x), x));
  CHECK_VALUES(tape.gradient(where(x > 0, sqrt(x), 0), x), {0, 0.5});
}

TEST_CASE("to_dot draws scopes, and names stay text") {
  GradientTape tape;
  const NameScope scope("net");
  const Variable w(ones({2}), {"w\"];&lt;\\N"});
  tape.gradient(tanh(w), w);
  const std::string dot = tape.to_dot();
  CHECK(dot.find(R"(label="net";)") != std::string::npos);
  CHECK(dot.find(R"(n0 [label="w\"];&amp;lt;\\N\nfloat32[2]")") != std::string::npos);
  CHECK(dot.find(R"(n1 [label="Tanh\nfloat32[2]")") != std::string::npos);
  CHECK(dot.find("n0 -> n1;") != std::string::npos);
}

TEST_CASE("a tape saves only what rules read, and frees it as it goes back") {
  const Tensor x = range(100'000.0F);
  const std::int64_t live = memory_stats().live_bytes, bytes = 400'000;
  GradientTape tape;
  tape.watch(x);
  Tensor y = x;
  for (int round = 0; round < 10; ++round) y = tanh(y * 2 + x);
  CHECK(memory_stats().live_bytes - live < 11 * bytes);
  const Tensor gradient = tape.gradient(y, x);
  CHECK(memory_stats().live_bytes - live < 3 * bytes);
}

TEST_CASE("a temporary's memory is reused only where nothing else can see it") {
  const Tensor x = ones({1000}, float64), row = constant({2.0});
  GradientTape tape({true});
  tape.watch(x);
  tape.watch(row);
  Tensor y = x * 3;
  const void* memory = y.raw_data();
  y = std::move(y) + row - x;
  CHECK(y.raw_data() == memory);
  CHECK(tape.gradient(y, x)[0].item<double>() == 2);
  CHECK_VALUES(tape.gradient(y, row), {1000});
  CHECK(tape.gradient(exp(x - 1) + 5, x)[0].item<double>() == 1);
  CHECK(tape.gradient((x + 1) * (x + 2), x)[0].item<double>() == 5);
  CHECK((x(Slice{0, 500}) + 1)[0].item<double>() == 2);
  CHECK((x * 1 + ones({2, 1}, float64)).shape() == Shape{2, 1000});
  CHECK(x[0].item<double>() == 1);
}

TEST_CASE("a tape of three million ops runs backward and is freed") {
  const Tensor x = constant(1.0);
  const std::int64_t live = memory_stats().live_bytes;
  {
    GradientTape tape;
    tape.watch(x);
    Tensor y = x;
    for (int step = 0; step < 3'000'000; ++step) y = y + x;
    CHECK_VALUES(tape.gradient(y, x), {3'000'001});
  }
  CHECK(memory_stats().live_bytes == live);
  release_cached_memory();
}

TEST_CASE("eight threads with a tape each share Variables") {
  Variable weights(ones({16}, float64)), total(zeros({16}, float64));
  std::vector<std::thread> threads(8);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int round = 0; round < 200; ++round) {
        GradientTape tape;
        total.assign_add(tape.gradient(reduce_sum(weights * weights), weights));
        weights.assign(ones({16}, float64));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK_TENSOR(total, fill({16}, 3200.0));
}

TEST_CASE("a tape may outlive the thread that it recorded") {
  const Tensor x = constant(3.0);
  std::unique_ptr<GradientTape> tape;
  Tensor y;
  std::thread([&] {
    tape = std::make_unique<GradientTape>();
    tape->watch(x);
    y = x * x;
  }).join();
  CHECK_VALUES(tape->gradient(y, x), {6});
}
