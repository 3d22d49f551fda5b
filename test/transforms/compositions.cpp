// Random functions under random stacks of transforms, beside the same with loops and plain calls.
#include <random>

#include "transforms/samples.hpp"

using namespace xtape;
using namespace xtape::testing;

namespace {

using Step = Tensor (*)(const Tensor& x, const Tensor& y);

// Each takes two tensors of shape [2, 3], and gives another of about their size.
const Step steps[] = {
    [](const Tensor& x, const Tensor& y) { return sin(x) * y; },
    [](const Tensor& x, const Tensor& y) { return tanh(x - y[0]); },
    [](const Tensor& x, const Tensor& y) {
      return x / (2 + square(y(all, Slice{1, 2})));
    },
    [](const Tensor& x, const Tensor& y) {
      return 0.3 * matmul(matmul(x, y, {false, true}), x);
    },
    [](const Tensor& x, const Tensor& y) { return where(x > y, nn::gelu(x), sigmoid(y)); },
    [](const Tensor& x, const Tensor& y) { return nn::softmax(x) + reduce_mean(y, 0); },
    [](const Tensor& x, const Tensor& y) { return roll(x, 1, -1) * reduce_max(y); },
    [](const Tensor& x, const Tensor& y) {
      return concat({x(all, Slice{1, none}), y(all, 0, newaxis)}, 1);
    },
    [](const Tensor& x, const Tensor& y) {
      return reshape(transpose(x), {2, 3}) - reverse(y, 0);
    },
    [](const Tensor& x, const Tensor& y) { return take_along_axis(x, argsort(y), -1); },
    [](const Tensor& x, const Tensor& y) {
      return gather(x, constant({2, 2, 0}), 1) * cumsum(y, 1) * 0.5;
    },
    [](const Tensor& x, const Tensor& y) {
      return pad(x, {{1, 0}, {0, 0}})(Slice{0, 2}) + cumprod(y * 0.5, 1);
    },
    [](const Tensor& x, const Tensor& y) {
      return linalg::solve(matmul(x, x, {false, true}) + eye(2, float64), y);
    },
    [](const Tensor& x, const Tensor& y) {
      return stack({{x(0, 1), y(1, 2), 1}, {0, -x(1, 0), y(0, 0)}});
    },
    [](const Tensor& x, const Tensor& y) { return stop_gradient(x) * y; },
    [](const Tensor& x, const Tensor& y) { return x(0, 0) > y(1, 1) ? x * y : cos(x); },
    [](const Tensor& x, const Tensor& y) {
      Tensor z = x;
      z.at(all, 1) *= y(all, 2);
      z.at(0) += sin(z[1]);
      return z;
    }};

// The function under test, and one that means the same by loops and plain calls.
struct Pair {
  Function tested, reference;
};

class Composer {
 public:
  explicit Composer(unsigned seed) : generator_(seed) {}

  Pair function(int depth) {
    if (depth == 0) return joined({identity, identity}, {xtape::cos, xtape::cos});
    if (below(4) == 0) return joined(function(depth - 1), function(below(depth)));
    return transformed(function(depth - 1));
  }

  std::string description;

 private:
  int below(int count) { return static_cast<int>(generator_() % count); }

  Pair joined(const Pair& left, const Pair& right) {
    const int first = below(std::size(steps)), second = below(std::size(steps));
    description += " steps " + std::to_string(first) + "," + std::to_string(second);
    const auto join = [=](const Function& f, const Function& g) -> Function {
      return [=](const Tensor& x) {
        const Tensor y = g(x);
        return steps[second](y, steps[first](f(x), y));
      };
    };
    return {join(left.tested, right.tested), join(left.reference, right.reference)};
  }

  Pair transformed(const Pair& inner) {
    const Function f = inner.tested, g = inner.reference;
    const Tensor direction = wave({2, 3}, below(10));
    const auto weighted = [=](const Function& h) -> Function {
      return [=](const Tensor& x) { return vjp(h, x, direction).grad; };
    };
    const auto along = [=](const Function& h) -> Function {
      return [=](const Tensor& x) { return jvp(h, x, direction).tangent; };
    };
    // Its rows come from `x`, which the mapped function captures too.
    const auto over_rows = [=](const Function& h,
                               const std::function<Function(Function)>& map) -> Function {
      return [=](const Tensor& x) {
        const Function on_a_row = [&](const Tensor& row) { return h(row) + h(x)[0]; };
        return reduce_mean(map(on_a_row)(stack({x * direction, -x, direction})), 0);
      };
    };
    const int choice = below(7);
    description +=
        std::array{" vjp", " jvp", " vmap", " vmap", " compile", " jacobian", " recompute"}[choice];
    if (choice == 0) return {weighted(f), weighted(g)};
    if (choice == 1) return {along(f), along(g)};
    if (choice <= 3)
      return {over_rows(f, [](const Function& h) { return vmap(h); }), over_rows(g, looped)};
    if (choice == 4) return {compile(f), g};
    if (choice == 5) {
      return {[=](const Tensor& x) {
                return reduce_sum(jacobian(f, x) * direction, {2, 3});
              },
              along(g)};
    }
    const MultiFunction again =
        recompute_grad([f](const Tensors& in) { return Tensors{f(in[0])}; });
    return {[again](const Tensor& x) { return again({x})[0]; }, g};
  }

  std::mt19937 generator_;
};

}  // namespace

TEST_CASE("transforms nest in any order") {
  const char* wanted = std::getenv("XTAPE_SEEDS");
  const unsigned count = wanted != nullptr ? std::stoul(wanted) : 300;
  for (unsigned seed = 0; seed < count; ++seed) {
    Composer composer(seed);
    const Pair pair = composer.function(1 + static_cast<int>(seed % 4));
    INFO("seed " << seed << ':' << composer.description);
    // Ties between rounded values would make the two differ, so the elements are unrelated.
    random::Generator generator(seed);
    for (int call = 0; call < 3; ++call) {
      const Tensor x = generator.uniform({2, 3}, float64) * 2 - 1;
      CHECK_TENSOR(pair.tested(x), pair.reference(x), 1e-9);
    }
  }
}
