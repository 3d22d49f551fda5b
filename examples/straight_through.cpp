// Trains whole-number weights. Rounding has no useful gradient, so the straight-through estimator
// overrides it with that of the identity.
#include <iostream>
#include <xtape/xtape.hpp>

using namespace xtape;

int main() {
  random::set_seed(1);
  const Tensor truth = constant({3.0F, -2.0F, 0.0F, 5.0F, -1.0F});
  const Tensor x = random::normal({256, 5});
  const Tensor y = matmul(x, truth);

  const GradientOverride straight_through(
      "Round", [](const Operation& /*op*/, const Tensors& grads) { return grads; });

  Variable weights(zeros({5}));
  for (int step = 0; step < 200; ++step) {
    GradientTape tape;
    const Tensor loss = reduce_mean(square(matmul(x, round(weights)) - y));
    weights.assign_sub(0.05 * tape.gradient(loss, weights));
  }

  std::cout << "rounded weights: " << round(weights) << '\n';
  return reduce_all(round(weights) == truth) ? 0 : 1;
}
