// The first call of a compiled function, whose time and memory must follow the number of its ops.
#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include "xtape/xtape.hpp"

namespace {

using namespace xtape;

// An item is one op. The memory is the process's peak, so it is for one row run alone.
void time_first_call(benchmark::State& state, const Function& f, const Shape& shape) {
  const Tensor x = random::uniform(shape, float64);
  for ([[maybe_unused]] auto turn : state) benchmark::DoNotOptimize(compile(f)(x));
  state.SetItemsProcessed(state.iterations() * state.range(0));
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["peak_MB"] = static_cast<double>(usage.ru_maxrss) / 1024;
}

void compile_chain(benchmark::State& state) {
  const auto chain = [&](const Tensor& x) {
    Tensor y = x;
    for (std::int64_t i = 0; i < state.range(0) / 3; ++i) y = tanh(y * x + x);
    return y;
  };
  time_first_call(state, chain, {});
}

void compile_index_gradient(benchmark::State& state) {
  const auto total = [](const Tensor& x) {
    Tensor sum = x[0];
    for (std::int64_t i = 1; i < x.size(); ++i) sum = sum + square(x[i]);
    return sum;
  };
  time_first_call(state, grad(total), {state.range(0) / 5});
}

void compile_at(benchmark::State& state) {
  const auto smooth = [](Tensor x) {
    for (std::int64_t i = 1; i < x.size(); ++i) x.at(i) = x[i - 1] / 2 + x[i];
    return x;
  };
  time_first_call(state, smooth, {state.range(0) / 5});
}

void compile_stencil(benchmark::State& state) {
  const auto diffuse = [&](Tensor u) {
    for (std::int64_t i = 0; i < state.range(0) / 3; ++i) u = (u + roll(u, 1, 0)) / 2;
    return u;
  };
  time_first_call(state, diffuse, {100});
}

void lengths(benchmark::internal::Benchmark* row) {
  row->Arg(10'000)->Arg(100'000)->Arg(1'000'000)->Unit(benchmark::kMillisecond);
}

BENCHMARK(compile_chain)->Apply(lengths);
BENCHMARK(compile_index_gradient)->Apply(lengths);
BENCHMARK(compile_at)->Apply(lengths);
BENCHMARK(compile_stencil)->Apply(lengths);

}  // namespace
