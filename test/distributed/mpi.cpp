#include "xtape/mpi.hpp"

#include <stdexcept>

#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/nn.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"

using namespace xtape;

namespace {

nn::Sequential network(std::uint64_t seed) {
  random::set_seed(seed);
  return {nn::Dense(5, 16, {float64}), xtape::tanh, nn::Dense(16, 2, {float64})};
}

void check_training_matches_one_process(std::int64_t examples) {
  random::Generator generator(3);
  nn::Batches batches(
      {generator.normal({examples, 5}, float64), generator.normal({examples, 2}, float64)}, 16);
  const nn::Sequential alone = network(0), together = network(mpi::rank());
  const TensorMap start = alone.state();
  mpi::broadcast(together.variables());
  optim::SGD solo(alone.variables(), {0.1, 0.9}), joint(together.variables(), {0.1, 0.9});

  const auto gradients = [](const nn::Sequential& model, const Tensor& x, const Tensor& y) {
    GradientTape tape;
    return tape.gradients(reduce_mean(square(model(x) - y)), model.variables());
  };
  for (int step = 0; step < 50; ++step) {
    const Tensors batch = batches[step];
    solo.apply(gradients(alone, batch[0], batch[1]));
    const Tensor x = mpi::shard(batch[0]), y = mpi::shard(batch[1]);
    joint.apply(mpi::average(gradients(together, x, y), static_cast<double>(x.dim(0))));
  }
  for (const auto& [name, value] : alone.state()) {
    CHECK_TENSOR(together.variable(name), value, 1e-9);
    CHECK_FALSE(allclose(value, start.at(name), 1e-3, 1e-3));
  }
}

void check_average_of_every_kind() {
  const int me = mpi::rank();
  const double mean = (mpi::size() - 1) / 2.0;
  const Tensor mine = constant({{me, 1}, {2, -me}}, float64);
  const Tensor expected = constant({{mean, 1.0}, {2.0, -mean}});
  const Tensor large = fill({4'300'000}, static_cast<float>(me));  // overflows a bucket
  const Tensors means =
      mpi::average({cast(mine, float16), large, Tensor(), transpose(mine), zeros({0, 3}),
                    complex(mine, -mine), cast(mine, float32), cast(mine, bfloat16)});
  CHECK_TENSOR(means[0], cast(expected, float16));
  CHECK(allclose(means[1], fill({4'300'000}, static_cast<float>(mean))));
  CHECK_FALSE(means[2].defined());
  CHECK_TENSOR(means[3], transpose(expected), 1e-15);
  CHECK(means[4].shape() == Shape{0, 3});
  CHECK_TENSOR(means[5], complex(expected, -expected), 1e-15);
  CHECK_TENSOR(means[6], cast(expected, float32), 1e-6);
  CHECK_TENSOR(means[7], cast(expected, bfloat16));
  CHECK(allclose(large, fill({4'300'000}, static_cast<float>(me))));
  CHECK_VALUES(mpi::average({constant(me + 5.0)}, me == 1 ? 3 : 0)[0], {6});
}

void check_broadcast_and_shard() {
  const Variable counts(constant({mpi::rank(), 7})), nothing(zeros({0}));
  mpi::broadcast({counts, nothing}, 1);
  CHECK_VALUES(counts, {1, 7});

  const std::vector<std::vector<double>> halves = {{0, 1, 2}, {3, 4}};
  const std::vector<std::vector<double>> thirds = {{0, 1}, {2, 3}, {4}};
  CHECK_VALUES(mpi::shard(range(5)), (mpi::size() == 2 ? halves : thirds)[mpi::rank()]);
}

void check_mistakes_reach_every_rank() {
  const bool is_odd_one = mpi::rank() == 1;
  CHECK_ERROR(ValueError, "other dtypes, shapes", mpi::average({zeros({is_odd_one ? 3 : 2})}));
  CHECK_ERROR(ValueError, "other dtypes", mpi::average({is_odd_one ? Tensor() : zeros({})}));
  CHECK_ERROR(ValueError, "instead", is_odd_one ? mpi::barrier() : mpi::broadcast({}));
  CHECK_ERROR(ValueError, "weights", mpi::average({zeros({})}, is_odd_one ? -1 : 5));
  CHECK_ERROR(ValueError, "weights", mpi::average({zeros({})}, 0));
  CHECK_ERROR(TypeError, "int32", mpi::average({constant(1)}));
  CHECK_ERROR(ValueError, "root must be", mpi::broadcast({}, mpi::size()));
  CHECK_ERROR(ShapeError, "scalar", mpi::shard(zeros({})));
  CHECK_ERROR(ValueError, "nest", mpi::run([] {}));
}

}  // namespace

TEST_CASE("ranks train as one process does", "[together]") {
  CHECK_ERROR(ValueError, "inside mpi::run", mpi::rank());
  mpi::run([] {
    REQUIRE(mpi::size() > 1);
    check_training_matches_one_process(64);
    check_training_matches_one_process(33);  // a last batch of one leaves ranks with nothing
    check_average_of_every_kind();
    check_broadcast_and_shard();
    check_mistakes_reach_every_rank();
  });
}

TEST_CASE("a rank that throws ends the job with its message", "[.throw]") {
  mpi::run([] {
    if (mpi::rank() == 1) throw std::runtime_error("the disk is on fire");
    mpi::barrier();
  });
}

TEST_CASE("a rank that leaves early ends the job", "[.leave]") {
  mpi::run([] {
    if (mpi::rank() != 1) mpi::barrier();
  });
}
