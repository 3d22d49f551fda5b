// Trains the classifier in several processes, each on its share of every batch.
//
//   mpirun -n 2 example_data_parallel [IDX_FOLDER]
#include <chrono>
#include <cstdio>
#include <xtape/mpi.hpp>
#include <xtape/xtape.hpp>

#include "../images.hpp"

using namespace xtape;

static void train(const std::string& folder) {
  const examples::Dataset data = examples::load_images(folder);
  nn::Batches batches({data.train.pixels, data.train.labels}, 512);  // the same on every rank

  random::set_seed(0, mpi::rank());
  nn::Sequential model{nn::flatten, nn::Dense(784, 256), nn::relu, nn::Dense(256, 128),
                       nn::relu,    nn::Dense(128, 10)};
  mpi::broadcast(model.variables());
  optim::Adam optimizer(model.trainable_variables(), {2e-3});

  const std::int64_t steps = 10 * batches.per_epoch();
  const auto start = std::chrono::steady_clock::now();
  for (std::int64_t step = 0; step < steps; ++step) {
    const Tensors batch = batches[step];
    const Tensor images = mpi::shard(batch[0]), labels = mpi::shard(batch[1]);
    GradientTape tape;
    const Tensor losses = nn::sparse_softmax_cross_entropy_with_logits(labels, model(images));
    const Tensors gradients = tape.gradients(reduce_mean(losses), optimizer.variables());
    optimizer.apply(mpi::average(gradients, static_cast<double>(labels.size())));
  }
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

  if (mpi::rank() != 0) return;
  std::printf("ranks: %d, threads in each: %d, a step: %.2f ms, gradients: %.2f MB\n", mpi::size(),
              num_threads(), time.count() / static_cast<double>(steps),
              4e-6 * static_cast<double>(model.parameter_count()));
  report_accuracy(model, data);
}

int main(int argc, char** argv) {
  return mpi::run([&] { train(argc > 1 ? argv[1] : ""); });
}
