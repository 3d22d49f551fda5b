// A result belongs to its caller, though a program writes over those that were let go.
#include <thread>

#include "support/testing.hpp"
#include "xtape/xtape.hpp"

namespace xtape::testing {
namespace {

// Tridiagonal, so that most of it is zeros.
Tensor curvature(const Tensor& x) {
  return hessian(
      [](const Tensor& at) {
        return reduce_sum(sin(at(Slice{1, none}) * at(Slice{0, -1})));
      },
      x);
}

Tensor point(int seed) { return random::Generator(seed).normal({40}, float64); }

}  // namespace

TEST_CASE("a result that is mostly zeros is written over only once nothing sees it") {
  const auto f = compile(curvature);
  const double* const storage = f(point(0)).data<double>();
  const Tensor taken_meanwhile = ones({40, 40}, float64);
  CHECK(f(point(1)).data<double>() == storage);

  Tensors kept, rows;
  for (int i = 0; i < 6; ++i)
    i % 2 == 0 ? kept.push_back(f(point(i))) : rows.push_back(f(point(i))[3]);
  for (int i = 0; i < 3; ++i) {
    CHECK_TENSOR(kept[i], curvature(point(2 * i)), 1e-13);
    CHECK_TENSOR(rows[i], curvature(point(2 * i + 1))[3], 1e-13);
  }
}

TEST_CASE("what a caller writes to a result does not reach the next") {
  const auto f = compile(curvature);
  Tensor last;
  for (int i = 0; i < 12; ++i) {
    last = f(point(i));
    CHECK_TENSOR(last, curvature(point(i)), 1e-13);
    if (i % 4 == 0) last.at(0, 39) = 7;
    if (i % 4 == 1) last = std::move(last) + 1;
    if (i % 4 == 2) Variable(std::exchange(last, Tensor())).at(39, 0) += 2;
  }
}

TEST_CASE("a large sum or maximum starts afresh at each call") {
  const auto folds = [](const Tensor& x) {
    return Tensors{reduce_sum(square(x), 0), reduce_max(x + 1, 0)};
  };
  const auto f = compile(folds);
  for (int i = 0; i < 4; ++i) {
    const Tensor x = random::Generator(i).normal({20, 1000}, float64);
    const Tensors got = f(x), expected = folds(x);
    for (int k = 0; k < 2; ++k) CHECK_TENSOR(got[k], expected[k], 1e-13);
  }
}

TEST_CASE("a result that is mostly zeros is new to every tape") {
  const auto f = compile(curvature);
  GradientTape tape;
  tape.watch(f(point(0)));
  const Tensor scale = constant(2.0);
  tape.watch(scale);
  const Tensor second = f(point(1));
  CHECK_ERROR(GradientError, "watch", tape.gradient(reduce_sum(second * scale), second));
}

TEST_CASE("threads that share a function do not share its results") {
  const auto f = compile(curvature);
  std::atomic<int> wrong{0};
  const auto work = [&](int seed) {
    const Tensor x = point(seed), expected = curvature(x);
    for (int i = 0; i < 300; ++i) wrong += allclose(f(x), expected, 1e-12, 1e-12) ? 0 : 1;
  };
  std::thread first(work, 1), second(work, 2);
  work(3);
  first.join();
  second.join();
  CHECK(wrong == 0);
}

}  // namespace xtape::testing
