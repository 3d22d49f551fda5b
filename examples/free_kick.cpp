// Aims a spinning ball at the top corner of a goal. The flight is plain C++; `jacobian` says how
// its end moves with the kick, Newton's method does the rest, and `compile` makes that quick.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <xtape/xtape.hpp>

using namespace xtape;

namespace {

// Drag slows the ball, and its spin about the vertical bends it.
Tensor acceleration(const Tensor& v) {
  constexpr double drag = 0.013, swerve = 0.25, gravity = 9.81;
  return stack({-swerve * v[1], swerve * v[0], -gravity}) - drag * sqrt(reduce_sum(v * v)) * v;
}

// Where it is after 1.2 seconds, by the midpoint rule.
Tensor flight(const Tensor& kick) {
  constexpr int steps = 100;
  constexpr double dt = 1.2 / steps;
  Tensor place = zeros_like(kick), v = kick;
  for (int i = 0; i < steps; ++i) {
    const Tensor halfway = v + dt / 2 * acceleration(v);
    place += dt * halfway;
    v += dt * acceleration(halfway);
  }
  return place;
}

Tensor better_kick(const Tensor& kick, const Tensor& target) {
  return kick - linalg::solve(jacobian(flight, kick), flight(kick) - target);
}

// The least time of some calls, in microseconds.
template <class F>
double time_of(int calls, const F& f) {
  std::chrono::duration<double, std::micro> least = std::chrono::hours(1);
  for (int i = 0; i < calls; ++i) {
    const auto start = std::chrono::steady_clock::now();
    f();
    least = std::min<decltype(least)>(least, std::chrono::steady_clock::now() - start);
  }
  return least.count();
}

}  // namespace

int main() {
  const Tensor target = constant({25.0, 3.4, 2.2}), guess = constant({10.0, 0.0, 0.0});
  const auto compiled = compile(better_kick);
  const double first = time_of(1, [&] { compiled(guess, target); });

  std::puts("Aiming a spinning ball by Newton's method, through 100 steps of its flight\n");
  std::puts("  the kick, m/s            misses by, m");
  Tensor kick = guess;
  double miss = 1;
  for (int round = 0; round < 10 && miss > 1e-12; ++round, kick = compiled(kick, target)) {
    const std::vector<double> v = kick.to_vector<double>();
    miss = sqrt(reduce_sum(square(flight(kick) - target))).item<double>();
    std::printf("  %7.3f %7.3f %7.3f  %.1e\n", v[0], v[1], v[2], miss);
  }

  const double eager = time_of(20, [&] { better_kick(guess, target); });
  const double warm = time_of(200, [&] { compiled(guess, target); });
  std::printf("\nOne round, which is a flight, its Jacobian and a solve, takes\n");
  std::printf("  eager     %7.1f us\n", eager);
  std::printf("  compiled  %7.1f us, %.0f times as fast, after %.1f ms to compile\n", warm,
              eager / warm, first / 1000);
  return miss <= 1e-12 && allclose(compiled(guess, target), better_kick(guess, target)) ? 0 : 1;
}
