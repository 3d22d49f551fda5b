// Trains a convolutional network to label images.
//
//   example_cnn                                     on generated images
//   example_cnn /usr/share/datasets/fashion-mnist   on a folder of IDX files
#include <xtape/xtape.hpp>

#include "images.hpp"
#include "monitor.hpp"

using namespace xtape;

// Halves the height and the width. Pooling first leaves `relu` a quarter of the work.
static nn::Sequential stage(int channels, int filters) {
  nn::Conv2DOptions options;
  options.padding = nn::Padding::same;
  options.initializer = nn::he_uniform;
  return {nn::Conv2D(channels, filters, 3, options), nn::MaxPool2D(2), nn::relu};
}

static void train(const examples::Arguments& arguments) {
  random::set_seed(0);
  nn::Sequential cnn{stage(1, 16), stage(16, 32),     nn::flatten,       nn::Dense(7 * 7 * 32, 128),
                     nn::relu,     nn::Dropout(0.25), nn::Dense(128, 10)};

  const examples::Dataset data = examples::load_images(arguments.data);
  nn::Batches batches({data.train.pixels, data.train.labels}, 64);
  const int epochs = arguments.epochs_or(data.is_generated ? 2 : 5);
  const std::int64_t steps = epochs * batches.per_epoch(), warm_steps = steps / 20;
  optim::AdamW optimizer(cnn.trainable_variables());
  optimizer.set_schedule(optim::warm_up(warm_steps, optim::cosine_decay(3e-3, steps - warm_steps)));

  examples::Monitor monitor(arguments, cnn, optimizer, epochs, batches.per_epoch());
  while (monitor.has_steps_left()) {
    const Tensors batch = batches[optimizer.steps()];
    const Tensor &images = batch[0], &labels = batch[1];
    GradientTape tape;
    const Tensor loss =
        reduce_mean(nn::sparse_softmax_cross_entropy_with_logits(labels, cnn(images)));
    optimizer.minimize(tape, loss);

    monitor.after_step(tape, loss);
    if (monitor.is_end_of_epoch()) monitor.after_epoch("accuracy", accuracy(cnn, data.test));
  }
  report_accuracy(cnn, data);
}

int main(int argc, char** argv) { return examples::run(argc, argv, "IDX_FOLDER", train); }
