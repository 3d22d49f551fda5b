// Times the eight-schools model's log-density and gradient, eager and compiled.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>

#include "eight_schools.hpp"

namespace {

using namespace xtape;

template <class F>
double microseconds_a_call(const F& f, const Tensor& x) {
  constexpr int calls = 200;
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) f(x);
  const std::chrono::duration<double, std::micro> elapsed =
      std::chrono::steady_clock::now() - start;
  return elapsed.count() / calls;
}

}  // namespace

int main() {
  const examples::EightSchools model;
  const auto eager = value_and_grad([&](const Tensor& free) { return model.log_density(free); });
  const auto compiled = compile(eager, {/*strict=*/true});
  const Tensor x = linspace(-1.0, 2.0, model.size);
  compiled(-x);
  if (!allclose(compiled(x).grad, eager(x).grad, 1e-12, 1e-12)) {
    std::fputs("the gradients differ\n", stderr);
    return 1;
  }
  double slow = HUGE_VAL, quick = HUGE_VAL;
  for (int turn = 0; turn < 200; ++turn) {
    slow = std::min(slow, microseconds_a_call(eager, x));
    quick = std::min(quick, microseconds_a_call(compiled, x));
  }
  std::printf("eager %.2f µs, compiled %.3f µs, ratio %.1f\n", slow, quick, slow / quick);
}
