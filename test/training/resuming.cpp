// Whole training runs: their batches, their checkpoints and their memory.
#include <filesystem>

#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/io.hpp"
#include "xtape/nn.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"
#include "xtape/runtime.hpp"

using namespace xtape;
using testing::same_bits;

namespace {

bool same_state(const TensorMap& a, const TensorMap& b) {
  for (const auto& [name, value] : a) {
    if (b.count(name) == 0 || !same_bits(value, b.at(name))) return false;
  }
  return a.size() == b.size();
}

nn::Sequential seeded_model(std::uint64_t seed) {
  random::set_seed(seed);
  return {nn::Dense(4, 8), nn::BatchNorm(8), nn::relu, nn::Dropout(0.3), nn::Dense(8, 3)};
}

// A run with everything that has state: buffers, dropout, moments, a schedule and shuffling.
struct Run {
  explicit Run(std::uint64_t seed) : model(seeded_model(seed)) {
    optimizer.set_schedule(optim::warm_up(3, optim::cosine_decay(0.01, 30)));
  }

  void train(std::int64_t from, std::int64_t to) {
    for (std::int64_t step = from; step < to; ++step) {
      const Tensors batch = batches[step];
      GradientTape tape;
      const Tensor logits = model(batch[0]);
      optimizer.minimize(tape, nn::sparse_softmax_cross_entropy_with_logits(batch[1], logits));
    }
  }
  TensorMap everything() const {
    TensorMap state = model.state();
    state.merge(optimizer.state());
    state["generator"] = random::state();
    return state;
  }

  nn::Sequential model;
  optim::AdamW optimizer{model.trainable_variables()};
  nn::Batches batches{{random::Generator(1).normal({37, 4}), range(37) % 3}, 8};
};

}  // namespace

TEST_CASE("each epoch deals every example once, in an order of its own") {
  const Tensors examples = {range(10), range(10) * 2};
  nn::Batches batches(examples, 4);
  REQUIRE(batches.per_epoch() == 3);
  const auto epoch = [&](int n) {
    return concat({batches[3 * n][0], batches[3 * n + 1][0], batches[3 * n + 2][0]}, 0);
  };
  const Tensor first = epoch(0), second = epoch(1);
  CHECK_TENSOR(sort(first), range(10));
  CHECK_TENSOR(sort(second), range(10));
  CHECK_FALSE(same_bits(first, second));
  CHECK(same_bits(epoch(0), first));
  CHECK_TENSOR(batches[4][1], batches[4][0] * 2);
  CHECK_FALSE(same_bits(nn::Batches(examples, 10, {true, false, 1})[0][0], first));

  CHECK_VALUES(nn::Batches(examples, 4, {false})[2][0], {8, 9});
  CHECK_VALUES(nn::Batches(examples, 4, {false, true})[2][0], {0, 1, 2, 3});
  CHECK(nn::Batches(examples, INT64_MAX)[5][0].size() == 10);
  CHECK_ERROR(ShapeError, "[10] and [9]", nn::Batches({range(10), range(9)}, 4));
  CHECK_ERROR(ShapeError, "a row for each", nn::Batches({constant(1)}, 4));
  CHECK_ERROR(ValueError, "no batch of 11", nn::Batches(examples, 11, {true, true}));
  CHECK_ERROR(ValueError, "batch_size", nn::Batches(examples, 0));
  CHECK_ERROR(ValueError, "step", batches[-1]);
}

TEST_CASE("training that is stopped mid-epoch and rebuilt gives the same bits") {
  const testing::TemporaryFolder folder;
  Run unbroken(0);
  unbroken.train(0, 7);
  const TensorMap model = unbroken.model.state(), optimizer = unbroken.optimizer.state();
  const Tensor generator = random::state();
  nn::save_checkpoint(folder.file("run"), unbroken.model, unbroken.optimizer, 7);
  unbroken.train(7, 23);
  const TensorMap expected = unbroken.everything();
  CHECK_FALSE(same_state(unbroken.model.state(), model));

  Run from_states(1);
  from_states.model.load_state(model);
  from_states.optimizer.load_state(optimizer);
  random::set_state(generator);
  from_states.train(7, 23);
  CHECK(same_state(from_states.everything(), expected));

  Run from_file(2);
  from_file.train(nn::load_checkpoint(folder.file("run"), from_file.model, from_file.optimizer),
                  23);
  CHECK(same_state(from_file.everything(), expected));

  nn::Sequential for_inference = seeded_model(3);
  CHECK(nn::load_checkpoint(folder.file("run"), for_inference) == 7);
  CHECK(same_state(for_inference.state(), model));
}

TEST_CASE("a checkpoint that does not fit changes nothing") {
  const testing::TemporaryFolder folder;
  const std::string path = folder.file("run");
  Run saved(0);
  saved.train(0, 2);
  nn::save_checkpoint(path, saved.model, saved.optimizer, 2);
  io::Metadata metadata;
  const TensorMap contents = io::load_safetensors(path, metadata);

  Run run(1);
  const TensorMap before = run.everything();
  const auto check_refused = [&](const char* cause) {
    CHECK_ERROR(IoError, cause, nn::load_checkpoint(path, run.model, run.optimizer));
    CHECK(same_state(run.everything(), before));
  };
  const auto save_with = [&](const std::string& name, const Tensor& value) {
    TensorMap altered = contents;
    altered[name] = value;
    io::save_safetensors(path, altered, metadata);
  };
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
  check_refused("truncated");
  save_with("model/4/kernel", ones({8, 4}));
  check_refused("misshapen: model/4/kernel");
  save_with("generator", ones({3}));
  check_refused("another dtype: generator");
  save_with("optimizer/5/steps", constant(-1, int64));
  check_refused("5/steps");
  io::save_safetensors(path, contents);
  check_refused("not a checkpoint");
  io::save_safetensors(path, contents, {{"xtape_checkpoint_version", "2"}});
  check_refused("format version 2");
}

// The file holds a kernel of ones and a bias of zeros after one Adam step at a rate of 0.5, with
// the gradients [[1], [-2]] and [4], and the generator as set_seed(7) leaves it.
TEST_CASE("a checkpoint of format version 1 stays readable") {
  nn::Sequential model{nn::Dense(2, 1), nn::relu};
  optim::Adam adam(model.trainable_variables());
  CHECK(nn::load_checkpoint("test/training/data/checkpoint_v1.safetensors", model, adam) == 42);
  CHECK_VALUES(model.variable("0/kernel"), {0.5, 1.5}, 1e-6);
  CHECK_VALUES(model.variable("0/bias"), {-0.5}, 1e-6);
  CHECK(same_bits(random::uniform({4}), random::Generator(7).uniform({4})));
  adam.apply({constant({{1.F}, {-2.F}}), constant({0.F})});
  CHECK_VALUES(model.variable("0/kernel"), {0, 2}, 1e-6);
  CHECK_VALUES(model.variable("0/bias"), {-0.8350291}, 1e-6);
}

TEST_CASE("in steady state, training asks the system for no memory and keeps none") {
  Run run(0);
  run.train(0, 10);
  const MemoryStats before = memory_stats();
  run.train(10, 10'010);
  const MemoryStats after = memory_stats();
  CHECK(after.system_allocations == before.system_allocations);
  CHECK(after.live_bytes == before.live_bytes);
}
