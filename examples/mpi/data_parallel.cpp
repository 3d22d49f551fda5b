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
  // Every rank deals the same batches of row numbers, and then fetches only its own rows.
  nn::Batches batches({range(data.train.labels.size())}, 512);

  random::set_seed(0, mpi::rank());
  nn::Sequential model{nn::flatten, nn::Dense(784, 256), nn::relu, nn::Dense(256, 128),
                       nn::relu,    nn::Dense(128, 10)};
  mpi::broadcast(model.variables());
  optim::Adam optimizer(model.trainable_variables(), {2e-3});

  const std::int64_t steps = 10 * batches.per_epoch();
  const auto start = std::chrono::steady_clock::now();
  for (std::int64_t step = 0; step < steps; ++step) {
    const Tensor rows = mpi::shard(batches[step][0]);
    const Tensor images = gather(data.train.pixels, rows), labels = gather(data.train.labels, rows);
    GradientTape tape;
    const Tensor losses = nn::sparse_softmax_cross_entropy_with_logits(labels, model(images));
    const Tensors gradients = tape.gradients(reduce_mean(losses), optimizer.variables());
    optimizer.apply(mpi::average(gradients, static_cast<double>(rows.size())));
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
