// Trains a 784-256-128-10 network to label images.
//
//   example_classifier                                     on generated images
//   example_classifier /usr/share/datasets/fashion-mnist   on a folder of IDX files
#include <xtape/xtape.hpp>

#include "images.hpp"
#include "monitor.hpp"

using namespace xtape;

static void train(const examples::Arguments& arguments) {
  const examples::Dataset data = examples::load_images(arguments.data);
  nn::Batches batches({data.train.pixels, data.train.labels}, 128);
  const int epochs = arguments.epochs_or(10);

  random::set_seed(0);
  nn::Sequential model{nn::flatten, nn::Dense(784, 256), nn::relu, nn::Dense(256, 128),
                       nn::relu,    nn::Dense(128, 10)};
  optim::Adam optimizer(model.trainable_variables());
  optimizer.set_schedule(optim::cosine_decay(2e-3, epochs * batches.per_epoch()));

  examples::Monitor monitor(arguments, model, optimizer, epochs, batches.per_epoch());
  if (monitor.log) monitor.log->add_image("test/images", examples::contact_sheet(data.test), 0);
  while (monitor.has_steps_left()) {
    const Tensors batch = batches[optimizer.steps()];
    GradientTape tape;
    const Tensor logits = model(batch[0]);
    const Tensor loss = reduce_mean(nn::sparse_softmax_cross_entropy_with_logits(batch[1], logits));
    optimizer.apply(tape.gradients(loss, optimizer.variables()));

    monitor.after_step(tape, loss);
    if (monitor.is_end_of_epoch()) monitor.after_epoch("accuracy", accuracy(model, data.test));
  }
  report_accuracy(model, data);
}

int main(int argc, char** argv) { return examples::run(argc, argv, "IDX_FOLDER", train); }
