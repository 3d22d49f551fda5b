// A whole training step under `compile`: the model, its dropout, the tape and the optimizer with
// its schedule. It is the same code as the eager step, and learns the same thing.
#include <chrono>
#include <cstdio>
#include <xtape/xtape.hpp>

using namespace xtape;

namespace {

constexpr int steps = 2000;

// Three arms of a spiral, each a class.
Tensors spiral(int count) {
  const Tensor arm = random::integers({count}, 0, 3), radius = 0.2 + 2 * random::uniform({count});
  const Tensor angle = 2 * radius + 2.094 * cast(arm, float32) + 0.2 * random::normal({count});
  return {stack({radius * cos(angle), radius * sin(angle)}, 1), arm};
}

// Trains a new model, and gives its accuracy on new points.
float train(bool compiled) {
  random::set_seed(1);
  nn::Sequential model{nn::Dense(2, 32), nn::relu,         nn::Dense(32, 32),
                       nn::relu,         nn::Dropout(0.1), nn::Dense(32, 3)};
  optim::Adam adam(model.trainable_variables());
  adam.set_schedule(
      [](std::int64_t step) { return 0.01 * static_cast<double>(steps - step) / steps; });

  std::function step = [&](const Tensor& points, const Tensor& labels) {
    GradientTape tape;
    const Tensor losses = nn::sparse_softmax_cross_entropy_with_logits(labels, model(points));
    adam.minimize(tape, reduce_mean(losses));
  };
  if (compiled) step = compile(step, {/*strict=*/true});

  nn::Batches batches(spiral(1024), 16);
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < steps; ++i) {
    const Tensors batch = batches[i];
    step(batch[0], batch[1]);
  }
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;

  model.set_training(false);
  const Tensors test = spiral(1000);
  const auto accuracy =
      reduce_mean(cast(argmax(model(test[0]), 1) == test[1], float32)).item<float>();
  std::printf("%-8s %6.1f us a step, accuracy %.3f\n", compiled ? "compiled" : "eager",
              time.count() / steps, accuracy);
  return accuracy;
}

}  // namespace

int main() {
  const float eager = train(false), compiled = train(true);
  return eager > 0.98 && compiled > 0.98 ? 0 : 1;
}
