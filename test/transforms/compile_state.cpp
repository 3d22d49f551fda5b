// The library's state is never frozen into a compiled function.
#include <filesystem>

#include "transforms/samples.hpp"

using namespace xtape;
using namespace xtape::testing;

namespace {

struct Network : nn::Module {
  nn::Dense first = add_module("first", nn::Dense(3, 8));
  nn::BatchNorm norm = add_module("norm", nn::BatchNorm(8));
  nn::Dropout dropout = add_module("dropout", nn::Dropout(0.3));
  nn::Dense last = add_module("last", nn::Dense(8, 1));

  Tensor operator()(const Tensor& x) const { return last(dropout(tanh(norm(first(x))))); }
};

// The losses, and then the state, of a run in which everything that can change does.
Tensors train(bool compiled, int steps_a_call, std::int64_t& recordings) {
  random::set_seed(4);
  Network network;
  optim::SGD sgd(network.trainable_variables(), {0.05, 0.9});
  sgd.set_schedule([](std::int64_t step) { return 0.05 / static_cast<double>(1 + step); });
  const Function plain = [&](const Tensor& x) {
    Tensor loss;
    for (int i = 0; i < steps_a_call; ++i) {
      GradientTape tape;
      loss = reduce_mean(square(network(x) - x(all, Slice{0, 1})));
      sgd.minimize(tape, loss);
    }
    return loss;
  };
  const auto fast = compile(plain);
  const Function step = compiled ? Function(fast) : plain;
  Tensors seen;
  for (int i = 0; i < 12; ++i) {
    network.set_training(i != 4 && i != 5);
    network.last.set_trainable(i != 7);
    if (i == 9) sgd.set_learning_rate(0.01);
    seen.push_back(step(random::normal({16, 3})));
  }
  for (const auto& entry : network.state()) seen.push_back(entry.second);
  for (const auto& entry : sgd.state()) seen.push_back(entry.second);
  recordings = fast.recordings();
  return seen;
}

}  // namespace

TEST_CASE("a compiled training step trains as the plain one does") {
  for (const int steps_a_call : {1, 3}) {
    std::int64_t recordings = 0;
    const Tensors expected = train(false, steps_a_call, recordings),
                  got = train(true, steps_a_call, recordings);
    for (std::size_t i = 0; i < got.size(); ++i) CHECK_TENSOR(got[i], expected[i], 1e-4);
    CHECK(recordings == 3);
  }
}

TEST_CASE("assignments happen once a call, in order, and later reads see them") {
  Variable v(constant({1.0, 2.0})), old(zeros({2}, float64));
  const auto f = compile([&](const Tensor& x) {
    old.assign(v);
    v.assign_add(x);
    const Tensor between = v * 1;
    v.at(0) *= 2;
    return stack({old, between, v});
  });
  CHECK_VALUES(f(constant({1.0, 1.0})), {1, 2, 2, 3, 4, 3});
  CHECK_VALUES(f(constant({0.0, 5.0})), {4, 3, 4, 8, 8, 8});
  CHECK_VALUES(stack({old, v}), {4, 3, 8, 8});
  CHECK(f.recordings() == 1);

  GradientTape tape;
  CHECK_VALUES(tape.gradient(f(constant({0.0, 0.0})), v), {2, 2});
}

TEST_CASE("a call that fails changes nothing, nor does one that is recorded again") {
  Variable count(constant(0)), table(zeros({2}));
  const auto f = compile([&](const Tensor& i) {
    count.assign_add(constant(1));
    const Tensor noise = random::normal({});
    table.at(i) = noise;
    return i == 0 ? noise : -noise;
  });
  random::set_seed(1);
  const Tensor start = random::state();
  CHECK_ERROR(ValueError, "index 2", f(constant(2)));
  CHECK_TENSOR(random::state(), start);
  const Tensor got = stack({f(constant(0)), -f(constant(1)), f(constant(0))}),
               end = random::state();
  CHECK_ERROR(ValueError, "index 2", f(constant(2)));
  CHECK_TENSOR(random::state(), end);
  CHECK(count.item<int>() == 3);
  random::set_state(start);
  CHECK_TENSOR(got, stack({random::normal({}), random::normal({}), random::normal({})}));
}

TEST_CASE("what no program can do makes a plain call, whose effects happen once") {
  Variable count(constant(0));
  random::Generator own(3), copy = own;
  const auto f = compile([&] {
    count.assign_add(constant(1));
    const Tensor drawn = own.uniform({});
    count.assign_add(count);
    return drawn;
  });
  for (int i = 0; i < 4; ++i) CHECK_TENSOR(f(), copy.uniform({}));
  CHECK(count.item<int>() == 30);
  CHECK(f.summarize().find("4 calls not served by a program: it draws from a Generator") !=
        std::string::npos);

  std::optional<Variable> lazy;
  const auto builds = compile([&](const Tensor& x) {
    if (!lazy) lazy.emplace(x);
    return x + *lazy;
  });
  for (int i = 1; i < 5; ++i) CHECK(builds(constant(i)).item<int>() == i + 1);
  CHECK(builds.recordings() == 2);
}

TEST_CASE("a compiled step follows an optimizer that is replaced") {
  Variable w(constant(0.0));
  optim::SGD sgd({w}, {1.0});
  const auto step = compile([&] { sgd.apply({constant(1.0)}); });
  for (int rate = 1; rate <= 12; ++rate) {
    sgd = optim::SGD({w}, {static_cast<double>(rate)});
    step();
    step();
  }
  CHECK(w.item<double>() == -12 * 13);
  CHECK(step.recordings() == 12);
}

TEST_CASE("summaries are written once a call") {
  const TemporaryFolder folder;
  const auto bytes_written = [&](const std::string& name, bool compiled) {
    summary::Writer writer(folder.file(name));
    const Function plain = [&](const Tensor& x) {
      writer.add_scalar("value", x, 1);
      summary::scalar("twice", x * 2);
      return x;
    };
    const Function f = compiled ? Function(compile(plain)) : plain;
    for (int i = 0; i < 3; ++i) {
      f(constant(i + 0.5));
      writer.add_summary(summary::merge_all(), i);
    }
    return std::filesystem::file_size(writer.path());
  };
  CHECK(bytes_written("compiled", true) == bytes_written("plain", false));
}
