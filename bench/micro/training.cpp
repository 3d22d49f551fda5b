// Models of very many parameters. An item is one parameter, so a rate that falls as the model grows
// shows a cost that is worse than linear.
#include <benchmark/benchmark.h>
#include <unistd.h>

#include <filesystem>
#include <string>

#include "xtape/creation.hpp"
#include "xtape/nn.hpp"

namespace {

using namespace xtape;

struct Wide : nn::Module {
  explicit Wide(std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) add_parameter(std::to_string(i), ones({2}));
  }
};

template <class Work>
void measure(benchmark::State& state, const Work& work) {
  for ([[maybe_unused]] const auto iteration : state) work();
  state.SetItemsProcessed(state.iterations() * state.range(0));
}

void add_parameters(benchmark::State& state) {
  measure(state, [&] { benchmark::DoNotOptimize(Wide(state.range(0))); });
}

void find_parameters(benchmark::State& state) {
  const Wide model(state.range(0));
  measure(state, [&] {
    for (std::int64_t i = 0; i < state.range(0); ++i) {
      benchmark::DoNotOptimize(model.variable(std::to_string(i)));
    }
  });
}

void step_parameters(benchmark::State& state) {
  optim::Adam adam(Wide(state.range(0)).variables());
  const Tensors gradients(state.range(0), ones({2}));
  measure(state, [&] { adam.apply(gradients); });
}

void save_and_load_parameters(benchmark::State& state) {
  Wide model(state.range(0));
  optim::Adam adam(model.variables());
  const std::string path =
      std::filesystem::temp_directory_path() / ("xtape-bench-" + std::to_string(getpid()));
  measure(state, [&] {
    nn::save_checkpoint(path, model, adam, 0);
    nn::load_checkpoint(path, model, adam);
  });
  std::filesystem::remove(path);
}

void model_sizes(benchmark::internal::Benchmark* family) {
  family->Arg(400)->Arg(4'000)->Arg(40'000)->Unit(benchmark::kMillisecond);
}

}  // namespace

BENCHMARK(add_parameters)->Apply(model_sizes);
BENCHMARK(find_parameters)->Apply(model_sizes);
BENCHMARK(step_parameters)->Apply(model_sizes);
BENCHMARK(save_and_load_parameters)->Apply(model_sizes);
