// Differentially private SGD. `vmap` gives each example's own gradient, which is clipped, so that
// no example can move the model far, and noise then hides what is left of its influence.
#include <iostream>
#include <xtape/xtape.hpp>

using namespace xtape;

int main() {
  // Points in the plane, labelled by whether they lie outside a circle.
  random::set_seed(1);
  const Tensor points = random::normal({4096, 2});
  const Tensor labels = cast(norm(points, 1) > 1.2, int64);

  const nn::Sequential model{nn::Dense(2, 32), nn::relu, nn::Dense(32, 2)};
  const Variables weights = model.trainable_variables();
  optim::Adam adam(weights, {/*learning_rate=*/0.02});

  constexpr double max_norm = 1;
  const auto clipped_gradient = [&](const Tensor& point, const Tensor& label) {
    GradientTape tape;
    const Tensor loss = nn::sparse_softmax_cross_entropy_with_logits(label, model(point));
    return optim::clip_by_global_norm(tape.gradients(loss, weights), max_norm);
  };
  const auto clipped_gradients = vmap(clipped_gradient);

  constexpr int batch_size = 256;
  nn::Batches batches({points, labels}, batch_size);
  for (int step = 0; step < 200; ++step) {
    const Tensors batch = batches[step];
    Tensors gradients = clipped_gradients(batch[0], batch[1]);
    for (Tensor& gradient : gradients) {
      const Tensor sum = reduce_sum(gradient, 0);
      gradient = (sum + max_norm * random::normal(sum.shape())) / batch_size;
    }
    adam.apply(gradients);
  }
  const Tensor accuracy = reduce_mean(cast(argmax(model(points), 1) == labels, float32));

  // Wrong labels pull hardest, and even they are held to the bound.
  const auto norms = vmap([](const Tensors& gradient) { return optim::global_norm(gradient); });
  const Tensor largest = reduce_max(norms(clipped_gradients(points, 1 - labels)));

  std::cout << "accuracy: " << accuracy.item<float>()
            << "\nlargest norm of one example's gradient: " << largest.item<float>() << '\n';
  return accuracy > 0.95 && abs(largest - max_norm) < 1e-4 ? 0 : 1;
}
