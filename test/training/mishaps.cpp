// Training code that goes wrong: variables in another order, no memory, objects moved from.
#include <fstream>

#include "support/own_allocator.hpp"
#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/graph.hpp"
#include "xtape/io.hpp"
#include "xtape/nn.hpp"

using namespace xtape;

namespace {

struct Bag : nn::Module {
  using Module::add_module;
  using Module::add_parameter;
};

// More elements than any system has room to copy. Nothing may read them.
[[maybe_unused]] Tensor too_large_to_copy() {
  static const float first = 0;
  return from_buffer(&first, float32, {std::int64_t{1} << 56});
}

// What each variable's velocity is, by position.
Tensor velocities(const optim::Optimizer& optimizer) {
  const TensorMap state = optimizer.state();
  Tensors found;
  for (std::size_t i = 0; i < optimizer.variables().size(); ++i) {
    found.push_back(state.at(std::to_string(i) + "/velocity"));
  }
  return stack(found);
}

// Gives the object back after moving from it.
template <class T>
T& moved_from(T& object) {
  [[maybe_unused]] const T taker = std::move(object);
  return object;  // NOLINT(bugprone-use-after-move)
}

}  // namespace

TEST_CASE("an optimizer's saved state follows each variable's path") {
  const testing::TemporaryFolder folder;
  const std::string path = folder.file("run");
  Bag model;
  Variables variables;
  Tensors gradients;
  for (int i = 0; i < 12; ++i) {
    variables.push_back(model.add_module(std::to_string(i), Bag()).add_parameter("w", zeros({})));
    gradients.push_back(constant(i, float32));
  }
  optim::SGD saved(variables, {0.5, 0.5});
  saved.apply(gradients);
  saved.apply({{}, constant(0.5F), {}, {}, {}, {}, {}, {}, {}, {}, {}, {}});
  nn::save_checkpoint(path, model, saved, 2);

  optim::SGD reversed({variables.rbegin(), variables.rend()}, {0.5, 0.5});
  nn::load_checkpoint(path, model, reversed);
  CHECK_VALUES(velocities(reversed), {11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0});
  CHECK_VALUES(reversed.state().at("10/steps"), {2});
  CHECK_VALUES(reversed.state().at("1/steps"), {1});

  nn::save_checkpoint(path, model, optim::SGD({variables[0]}, {0.5, 0.5}), 0);
  optim::SGD other({variables[1]}, {0.5, 0.5});
  CHECK_ERROR(IoError, "missing: the optimizer's state for model/1/w",
              nn::load_checkpoint(path, model, other));
  CHECK_ERROR(IoError, "extra: the optimizer's state for model/0/w",
              nn::load_checkpoint(path, model, other));
}

TEST_CASE("the state of variables outside the model follows their names, or else their order") {
  const testing::TemporaryFolder folder;
  Bag model;
  const Variable inside = model.add_parameter("w", zeros({}));
  const auto named = [](const char* name) { return Variable(zeros({}), {name}); };
  optim::SGD saved({named("a"), inside, named(""), named("b"), named(""), named("old")}, {1, 0.5});
  saved.apply(unstack(range(6.0F)));
  nn::save_checkpoint(folder.file("run"), model, saved, 1);

  optim::SGD loaded({named("new"), named("b"), named(""), named(""), named("a"), inside}, {1, 0.5});
  nn::load_checkpoint(folder.file("run"), model, loaded);
  CHECK_VALUES(velocities(loaded), {5, 3, 2, 4, 0, 1});
}

#ifndef XTAPE_OWN_ALLOCATOR
TEST_CASE("a step that runs out of memory changes nothing") {
  const Variable small(ones({2}) + 1), large(too_large_to_copy());
  optim::SGD sgd({small, large}, {1});
  CHECK_THROWS_AS(sgd.apply({ones({2}), too_large_to_copy()}), MemoryError);
  CHECK_THROWS_AS(sgd.apply({ones({2}), broadcast_to(ones({}), large.shape())}), MemoryError);
  CHECK_VALUES(small, {2, 2});
  CHECK(sgd.steps() == 0);
  CHECK_VALUES(sgd.state().at("0/steps"), {0});
  sgd.apply({ones({2}), {}});
  CHECK_VALUES(small, {1, 1});
}

TEST_CASE("a load that runs out of memory changes nothing") {
  Bag model;
  const Variable small = model.add_parameter("small", ones({2}));
  const Variable large = model.add_parameter("large", too_large_to_copy());
  const TensorMap state = {{"small", zeros({2})}, {"large", broadcast_to(ones({}), large.shape())}};
  CHECK_THROWS_AS(model.load_state(state), MemoryError);
  CHECK_VALUES(small, {1, 1});
}
#endif

TEST_CASE("minimize steps the thawed variables, wherever the frozen ones lie") {
  for (int frozen = 0; frozen < 15; ++frozen) {
    Variables variables;
    GradientTape tape;
    Tensor loss = zeros({});
    for (int i = 0; i < 4; ++i) {
      variables.push_back(Variable(zeros({}), {"", (frozen >> i & 1) == 0}));
      loss = loss - variables.back() * (i + 1);
    }
    optim::SGD(variables, {1}).minimize(tape, loss);
    for (int i = 0; i < 4; ++i) {
      CHECK(variables[i].item<int>() == (variables[i].trainable() ? i + 1 : 0));
    }
  }
}

TEST_CASE("a path leads to a variable, or is refused") {
  Bag model;
  const Variable w = model.add_module("inner", Bag()).add_parameter("w", ones({}));
  CHECK(model.variable("inner/w").is(w));
  for (const char* path : {"", "w", "inner", "inner/", "/inner/w", "inner/w/", "inner/w/w"}) {
    CHECK_ERROR(ValueError, "it has inner/w", model.variable(path));
  }
}

TEST_CASE("an optimizer that was moved from refuses every use") {
  const testing::TemporaryFolder folder;
  nn::Dense model(1, 1);
  optim::Adam adam(model.variables());
  nn::save_checkpoint(folder.file("run"), model, adam, 0);
  moved_from(adam);
  GradientTape tape;
  CHECK_ERROR(ValueError, "moved from", adam.apply({}));
  CHECK_ERROR(ValueError, "moved from", adam.minimize(tape, ones({})));
  CHECK_ERROR(ValueError, "moved from", adam.variables());
  CHECK_ERROR(ValueError, "moved from", adam.steps());
  CHECK_ERROR(ValueError, "moved from", adam.learning_rate());
  CHECK_ERROR(ValueError, "moved from", adam.set_learning_rate(1));
  CHECK_ERROR(ValueError, "moved from", adam.set_schedule({}));
  CHECK_ERROR(ValueError, "moved from", adam.state());
  CHECK_ERROR(ValueError, "moved from", adam.load_state({}));
  CHECK_ERROR(ValueError, "moved from", nn::save_checkpoint(folder.file("run"), model, adam, 0));
  CHECK_ERROR(ValueError, "moved from", nn::load_checkpoint(folder.file("run"), model, adam));
  adam = optim::Adam(model.variables());
  CHECK(adam.steps() == 0);
}

TEST_CASE("Batches or a Graph that were moved from refuse, and a model stays whole") {
  nn::Batches batches({range(4)}, 2);
  CHECK_ERROR(ValueError, "moved from", moved_from(batches)[0]);
  CHECK_ERROR(ValueError, "moved from", batches.per_epoch());

  nn::Sequential model{[](const Tensor& x) { return x * 3; }};
  CHECK_VALUES(moved_from(model)(ones({1})), {3});

  const testing::TemporaryFolder folder;
  std::ofstream(folder.file("graph")) << R"(
      node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
      node { name: "y" op: "Neg" input: "x" })";
  Graph graph = Graph::load(folder.file("graph"));
  const Graph copy = graph;
  CHECK_ERROR(ValueError, "moved from", moved_from(graph).run({"y"}));
  CHECK_ERROR(ValueError, "moved from", graph.placeholders());
  CHECK_ERROR(ValueError, "moved from", graph.outputs());
  CHECK_VALUES(copy.run({"y"}, {{"x", ones({1})}})[0], {-1});
}
