// Functions of symmetric matrices, against the same functions computed without eigenvalues.
#include <cmath>

#include "linalg/samples.hpp"
#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/compile.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"
#include "xtape/tape.hpp"
#include "xtape/vmap.hpp"

namespace xtape::testing {
namespace {

using namespace linalg;

Tensor symmetric(const Tensor& a) { return (a + matrix_transpose(a)) / 2; }

Tensor with_values(const Literal& literal) {
  const Tensor values = constant(literal, float64);
  const Tensor q = qr(normal({values.size(), values.size()})).q;
  return symmetric(matmul(q * values, q, {false, true}));
}

// The gradient of a fixed sum of `f`'s elements, which is again a function to a matrix.
Function pulled_back(const Function& f, std::uint64_t seed) {
  return [=](const Tensor& a) { return vjp(f, a, cast(normal(a.shape(), seed), a.dtype())).grad; };
}

}  // namespace

TEST_CASE("symmetric_function has every derivative, however close the eigenvalues") {
  for (const double gap : {0.0, 1e-15, 1e-12, 1e-9, 1e-7, 1e-5, 1e-4, 1e-3, 1e-2, 0.5}) {
    const Tensor a = with_values({1, 1 + gap, 1 + 3 * gap, -0.5});
    Function f = [](const Tensor& x) { return symmetric_function(symmetric(x), exp); };
    Function exact = [](const Tensor& x) { return expm(symmetric(x)); };
    std::uint64_t order = 0;
    for (const double tolerance : {1e-14, 1e-9, 1e-6, 1e-4}) {
      INFO("gap " << gap << ", order " << order);
      const bool is_rounded_well = gap < 1e-8 || gap > 0.1;
      CHECK_TENSOR(f(a), exact(a), is_rounded_well ? 1e-11 : tolerance);
      if (order < 3) CHECK_TENSOR(jvp(f, a, a * a).tangent, jvp(exact, a, a * a).tangent, 1e-4);
      f = pulled_back(f, ++order);
      exact = pulled_back(exact, order);
    }
  }
}

TEST_CASE("the bits of a third derivative do not depend on where the heap puts things") {
  Function f = [](const Tensor& x) { return symmetric_function(x, exp); };
  for (const std::uint64_t seed : {2, 3, 4}) f = pulled_back(f, seed);
  const Tensor a = with_values({1, 2, 3, -0.5}), first = f(a);
  std::vector<std::vector<double>> clutter;
  for (std::size_t turn = 0; turn < 20; ++turn) {
    clutter.resize(turn * 5 % 7, std::vector<double>(a.size()));
    CHECK(same_bits(f(a), first));
  }
}

TEST_CASE("symmetric_function keeps its digits in float32") {
  const Function f = pulled_back([](const Tensor& x) { return symmetric_function(x, sqrt); }, 2);
  for (const double gap : {0.0, 1e-6, 1e-4, 1e-3, 1e-2, 1e-1}) {
    const Tensor a = with_values({1, 1 + gap, 4});
    CHECK_TENSOR(f(cast(a, float32)), cast(f(a), float32), 1e-4);
  }
}

TEST_CASE("symmetric_function adapts to the scale and the kinks of its function") {
  const auto difference_of = [](const Function& f, double x, double y) {
    const Function corner = [&](const Tensor& a) { return symmetric_function(a, f)(0, 1); };
    return 2 * grad(corner)(diag(constant({x, y, 1.0})))(0, 1);
  };
  CHECK_VALUES(difference_of(log, 1e-20, 2e-20) * 1e-20, {std::log(2.0)}, 1e-13);
  CHECK_VALUES(difference_of(exp, 1e-20, 2e-20), {1}, 1e-15);
  CHECK_VALUES(difference_of([](const Tensor& w) { return exp(w) - 1; }, 1e-14, 2e-14), {1}, 1e-13);
  CHECK_VALUES(difference_of([](const Tensor& w) { return maximum(w, 0); }, -1e-9, 3e-9), {0.75},
               1e-14);
  CHECK_VALUES(difference_of(sign, -1e-9, 1e-9), {1e9}, 1e-14);
  CHECK_VALUES(difference_of(sin, 0, 2 * M_PI), {0}, 1e-15);
  CHECK_VALUES(difference_of(sqrt, 0, 4), {0.5}, 1e-15);
}

TEST_CASE("symmetric_function is differentiable in what its function captures") {
  const MultiFunction f = [](const Tensors& in) {
    const auto each = [&](const Tensor& w) { return in[2] * sin(w * in[1]); };
    return Tensors{symmetric_function(symmetric(in[0]), each)};
  };
  const Tensor a = stack({with_values({2, 2, -1}), eye(3, float64)});
  for (const double weight : {0.0, 1.5}) {
    CHECK_NOTHROW(check_gradients(f, {a, constant({{0.5}, {1.25}}), constant(weight)}, 3));
  }
}

TEST_CASE("symmetric_function keeps its derivatives under vmap and compile") {
  const Function f = [](const Tensor& a) { return symmetric_function(a, exp); };
  const Tensor a = stack({with_values({1, 2, 3}), with_values({2, 2, -1})});
  const Tensor expected = grad(grad(f))(a);
  CHECK_TENSOR(grad(grad(vmap(f, {{}, 0, true})))(a), expected, 1e-12);
  CHECK_TENSOR(vmap(grad(grad(f)), {{}, 0, true})(a), expected, 1e-12);
  const Function compiled = compile(f, {true});
  for (const int row : {0, 1}) CHECK_TENSOR(grad(grad(compiled))(a[row]), expected[row], 1e-12);
}

TEST_CASE("symmetric_function refuses what it cannot do") {
  const Tensor a = eye(2, float64);
  CHECK_ERROR(ShapeError, "symmetric_function: expected a square", symmetric_function(a[0], exp));
  CHECK_ERROR(ValueError, "symmetric_function: expected finite", symmetric_function(a / 0, exp));
  CHECK_ERROR(TypeError, "symmetric_function", symmetric_function(eye(2, int32), exp));
  CHECK_ERROR(ValueError, "got an empty one", symmetric_function(a, {}));
  CHECK_ERROR(ShapeError, "keep the shape",
              symmetric_function(a, [](const Tensor& w) { return w[0]; }));
  CHECK(grad([](const Tensor& x) { return symmetric_function(x, exp); })(zeros({3, 0, 0})).size() ==
        0);

  GradientTape tape({true});
  tape.watch(a);
  Tensor y = symmetric_function(a, exp);
  for (int order = 0; order < 3; ++order) y = tape.gradient(y, a);
  CHECK_ERROR(GradientError, "derivative of order 4", tape.gradient(y, a));
}

}  // namespace xtape::testing
