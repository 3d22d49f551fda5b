// Model-agnostic meta-learning: weights from which one step of gradient descent fits a sine wave of
// any amplitude and phase. The code is written for one wave. `vmap` runs it on many, the tape
// differentiates through the inner step, and `compile` fuses it all.
#include <iostream>
#include <xtape/xtape.hpp>

using namespace xtape;

namespace {

Tensor predict(const Tensors& w, const Tensor& x) {
  const Tensor hidden = nn::relu(nn::dense(x, w[0], w[1]));
  return nn::dense(nn::relu(nn::dense(hidden, w[2], w[3])), w[4], w[5]);
}

struct Errors {
  Tensor before, after;
};

// Takes a step on ten points of a wave, and gives the errors on ten others.
Errors adapt(Tensors w, const Tensor& amplitude, const Tensor& phase) {
  const auto error = [&](const Tensors& at) {
    const Tensor x = 6 * random::uniform({10, 1}) - 3;
    return reduce_mean(square(predict(at, x) - amplitude * sin(x + phase)));
  };
  const auto [before, gradients] = value_and_grads(error, w);
  for (std::size_t i = 0; i < w.size(); ++i) w[i] -= 0.02 * gradients[i];
  return {before, error(w)};
}

Errors mean_errors(const Variables& weights, int waves) {
  const auto on_each_wave = vmap([&](const Tensor& amplitude, const Tensor& phase) {
    return adapt({weights.begin(), weights.end()}, amplitude, phase);
  });
  const auto [before, after] =
      on_each_wave(1 + 2 * random::uniform({waves}), 3 * random::uniform({waves}));
  return {reduce_mean(before), reduce_mean(after)};
}

}  // namespace

int main() {
  random::set_seed(1);
  Variables weights;
  for (const Shape& shape : {Shape{1, 32}, Shape{32, 32}, Shape{32, 1}}) {
    weights.emplace_back(nn::glorot_uniform(shape, float32));
    weights.emplace_back(zeros({shape[1]}));
  }
  const Tensor untrained = mean_errors(weights, 500).after;

  optim::Adam adam(weights, {/*learning_rate=*/0.005});
  const auto train = compile([&] {
    GradientTape tape;
    adam.minimize(tape, mean_errors(weights, 16).after);
  });
  for (int step = 0; step < 1000; ++step) train();

  const auto [before, after] = mean_errors(weights, 500);
  std::cout << "squared error on new waves: " << before.item<float>()
            << "\nafter one step: " << after.item<float>()
            << "\nafter one step from untrained weights: " << untrained.item<float>() << '\n';
  return after < before / 3 && after < untrained / 3 ? 0 : 1;
}
