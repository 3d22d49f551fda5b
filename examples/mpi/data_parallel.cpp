// Trains the classifier in several processes, each on its share of every batch.
//
//   mpirun -n 2 example_data_parallel [IDX_FOLDER]
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>
#include <xtape/mpi.hpp>
#include <xtape/xtape.hpp>

#include "../images.hpp"

using namespace xtape;

static void train(const std::string& folder) {
  const examples::Dataset data = examples::load_images(folder);
  // Every rank deals the same batches of row numbers, and then fetches only its own rows.
  nn::Batches batches({range(data.train.labels.size())}, 512,
                      {/*shuffle=*/true, /*drop_remainder=*/true});

  random::set_seed(0, mpi::rank());
  nn::Sequential model{nn::flatten, nn::Dense(784, 256), nn::relu, nn::Dense(256, 128),
                       nn::relu,    nn::Dense(128, 10)};
  mpi::broadcast(model.variables());
  optim::Adam optimizer(model.trainable_variables(), {2e-3});

  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (std::int64_t step = 0; step < 10 * batches.per_epoch(); ++step) {
    const auto start = Clock::now();
    const Tensor rows = mpi::shard(batches[step][0]);
    const Tensor images = gather(data.train.pixels, rows), labels = gather(data.train.labels, rows);
    GradientTape tape;
    const Tensor losses = nn::sparse_softmax_cross_entropy_with_logits(labels, model(images));
    const Tensors gradients = tape.gradients(reduce_mean(losses), optimizer.variables());
    optimizer.apply(mpi::average(gradients, static_cast<double>(rows.size())));
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }

  if (mpi::rank() != 0) return;
  std::sort(times.begin(), times.end());
  std::printf("ranks: %d, threads in each: %d, fastest step: %.2f ms, median step: %.2f ms\n",
              mpi::size(), num_threads(), times.front(), times[times.size() / 2]);
  report_accuracy(model, data);
}

int main(int argc, char** argv) {
  return mpi::run([&] { train(argc > 1 ? argv[1] : ""); });
}
