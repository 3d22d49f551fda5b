// find_root: false and multiple roots, brackets, marks, and the transforms.
#include "optim/problems.hpp"

namespace xtape::testing {
namespace {

using optim::find_root;
using optim::RootOptions;

RootOptions between(double lower, double upper, DType dtype = float64) {
  return {100, none, true, constant(lower, dtype), constant(upper, dtype)};
}

Tensor logarithm(const Tensor& a) {
  return find_root([&](const Tensor& x) { return exp(x) - a; }, zeros_like(a), {100, none, true});
}

}  // namespace

TEST_CASE("find_root takes no short step for a root") {
  for (const auto& place :
       {std::pair{float32, 1e3}, {float32, 1e6}, {float64, 1e6}, {float64, 1e12}}) {
    const DType dtype = place.first;
    const double c = place.second;
    const std::vector<Function> rootless = {[&](const Tensor& x) { return abs(x - c) + 1; },
                                            [&](const Tensor& x) { return square(x - c) + 1; },
                                            [&](const Tensor& x) { return sin(x - c) + 1.5; }};
    for (std::size_t k = 0; k < rootless.size(); ++k) {
      for (const double offset : {3.0, -2.5, 10.0, 0.75}) {
        INFO("function " << k << " from " << c << " + " << offset);
        CHECK_ERROR(ValueError, "did not converge",
                    find_root(rootless[k], constant(c + offset, dtype)));
      }
    }
  }
  CHECK_ERROR(ValueError, "did not converge",
              find_root([](const Tensor& x) { return sqrt(x) - 1; }, wide(0)));
}

TEST_CASE("find_root reaches multiple roots") {
  for (const DType dtype : {float32, float64}) {
    for (const int power : {2, 3, 5, 9}) {
      for (const double root : {0.0, 2.0, -300.0}) {
        INFO("power " << power << " at " << root);
        const Function f = [&](const Tensor& x) { return pow(x - root, power) * (2 + sin(x / 9)); };
        CHECK_VALUES(find_root(f, constant(root + 1, dtype)), {root},
                     dtype == float32 ? 1e-4 : 1e-10);
      }
    }
  }
  CHECK_VALUES(find_root([](const Tensor& x) { return x * x * x; }, wide(1)), {0});
  const Function mixed = [](const Tensor& x) { return stack({pow(x[0], 3), x[1] + x[0] - 2}); };
  CHECK_VALUES(find_root(mixed, wide({1, 5})), {0, 2}, 1e-10);
  // From afar these two roots look like one.
  CHECK_VALUES(find_root([](const Tensor& x) { return x * x - 4; }, wide(1e9)), {2}, 1e-12);
}

TEST_CASE("find_root settles for a residual that is all rounding error") {
  for (int k = 1; k < 40; ++k) {
    const double a = 0.0371 * k;
    INFO(a);
    const Function cancels = [&](const Tensor& x) { return (x + 1000) - 1000 - a; };
    CHECK_VALUES(find_root(cancels, constant(5.F)), {a}, 1e-4);
    const Function system = [&](const Tensor& x) {
      return stack({exp(x[0]) + x[1] - 1 - a, x[1] * x[1] - x[0] - a * a});
    };
    CHECK_VALUES(find_root(system, wide({0.5, 2})), {0, a}, 1e-12);
  }
}

TEST_CASE("find_root keeps to a bracket") {
  int calls = 0;
  const Function guarded = [&](const Tensor& x) {
    ++calls;
    REQUIRE(std::abs(x.item<double>() - 3) <= 1.4);
    return sin(x);
  };
  CHECK_VALUES(find_root(guarded, wide(-7), between(1.61, 4.39)), {M_PI}, 1e-15);
  CHECK(calls < 12);
  const Function flat = [](const Tensor& x) { return tanh(50 * (x - 7)); };
  CHECK_VALUES(find_root(flat, wide(0), between(-1e3, 1e3)), {7}, 1e-14);
  CHECK_VALUES(find_root(flat, constant(0.F), between(-1e3, 1e3, float32)), {7}, 1e-6);
  CHECK_VALUES(find_root(log, wide(1e200), between(0, 1e300)), {1}, 1e-10);
  CHECK_VALUES(find_root([](const Tensor& x) { return pow(x - 1, 3); }, wide(0), between(-5, 3)),
               {1}, 1e-9);
  CHECK_VALUES(find_root(sin, wide(1), between(0, 2)), {0});
  const Function cube_root = [](const Tensor& a) {
    return find_root([&](const Tensor& x) { return pow(x, 3) - a; }, wide(0), between(0, 9));
  };
  check_orders(cube_root, 8, {1. / 12, -1. / 144});
}

TEST_CASE("find_root says what is wrong with a bracket") {
  CHECK_ERROR(ValueError, "no sign change in the bracket: f(1",
              find_root(exp, wide(1), between(1, 2)));
  CHECK_ERROR(ValueError, "lower <= upper", find_root(sin, wide(1), between(1, -1)));
  CHECK_ERROR(ValueError, "NaN at an end", find_root(log, wide(1), between(-1, 2)));
  CHECK_ERROR(ValueError, "without passing through 0", find_root(tan, wide(1), between(1, 2)));
  CHECK_ERROR(ValueError, "without passing through 0",
              find_root([](const Tensor& x) { return x + where(x > 0.3, wide(1), -1); }, wide(1),
                        between(-1, 2)));
  CHECK_ERROR(ValueError, "both lower and upper",
              find_root(sin, wide(1), {9, none, false, wide(0)}));
  CHECK_ERROR(ValueError, "or elementwise",
              find_root(sin, wide({1, 2}), {9, none, false, wide(-1), wide(3)}));
}

TEST_CASE("find_root marks what it cannot solve, and differentiates the rest") {
  for (RootOptions options : {RootOptions{100, none, true}, between(-9, 9)}) {
    const Tensor targets = wide({2, -1, NAN, 4});
    const Function solve = [&](const Tensor& a) {
      return find_root([&](const Tensor& x) { return exp(x) - a; }, zeros_like(a), options);
    };
    CHECK_ERROR(ValueError, "at element", solve(targets));
    options.mark_unsolved = true;
    CHECK_VALUES(solve(targets), {std::log(2), NAN, NAN, std::log(4)}, 1e-14);
    CHECK_VALUES(grad(solve)(targets), {0.5, 0, 0, 0.25}, 1e-14);
    CHECK_VALUES(jvp(solve, targets, ones_like(targets)).tangent, {0.5, 0, 0, 0.25}, 1e-14);
    const Function shared = [&](const Tensor& k) { return solve(targets + k); };
    CHECK_VALUES(grad(grad(shared))(wide(0)), {-0.3125}, 1e-14);
  }
  RootOptions options;
  options.mark_unsolved = true;
  CHECK_VALUES(find_root(cosh, wide({1, 2}), options), {NAN, NAN});
}

TEST_CASE("a root has every order, whether or not its function is a program") {
  const std::vector<double> orders = {0.5, -0.25, 0.25, -0.375};
  check_orders(logarithm, 2, orders);
  check_orders(compile(logarithm), 2, orders);
  check_orders(
      [](const Tensor& a) {
        return find_root(with_a_branch([&](const Tensor& x) { return exp(x) - a; }), wide(0));
      },
      2, orders);
}

TEST_CASE("find_root is one op to compile and vmap") {
  const auto slope = compile(grad(logarithm), {true});
  for (const double a : {2.0, 1e-3, 700.0}) CHECK_VALUES(slope(wide(a)), {1 / a}, 1e-10);
  CHECK(slope.recordings() == 1);
  CHECK_ERROR(ValueError, "did not converge", slope(wide(-1)));

  const Tensor rows = wide({{2, 3}, {0.01, 50}, {1, 9}});
  const Function mapped = vmap(logarithm, {{}, 0, true});
  CHECK_TENSOR(mapped(rows), log(rows), 1e-13);
  CHECK_TENSOR(grad(mapped)(rows), 1 / rows, 1e-12);
  CHECK_TENSOR(compile(vmap(vmap(grad(logarithm))), {true})(rows), 1 / rows, 1e-12);

  const Tensor a = wide({{2, 1}, {-1, 3}});
  const Function system = [&](const Tensor& b) {
    return find_root([&](const Tensor& x) { return matmul(a, x) + pow(x, 3) - b; }, zeros_like(b));
  };
  const Function slopes = [&](const Tensor& b) { return jacobian(system, b); };
  CHECK_TENSOR(vmap(slopes, {{}, 0, true})(rows)[1], slopes(rows[1]), 1e-12);
}

}  // namespace xtape::testing
