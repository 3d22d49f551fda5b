// Microbenchmarks of xtape alone, each over a range of sizes, to show where the cost of a call
// gives way to that of the caches and of memory.
#include <benchmark/benchmark.h>

#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/matmul.hpp"
#include "xtape/random.hpp"
#include "xtape/reduction.hpp"
#include "xtape/tape.hpp"

namespace {

using xtape::Tensor;

void vector_op(benchmark::State& state, Tensor (*op)(const Tensor&)) {
  const Tensor x = xtape::random::uniform({state.range(0)});
  for ([[maybe_unused]] const auto iteration : state) benchmark::DoNotOptimize(op(x));
  state.SetItemsProcessed(state.iterations() * x.size());
}

void square_product(benchmark::State& state) {
  const Tensor x = xtape::random::uniform({state.range(0), state.range(0)});
  for ([[maybe_unused]] const auto iteration : state) benchmark::DoNotOptimize(matmul(x, x));
  state.counters["FLOP"] = benchmark::Counter(static_cast<double>(2 * x.size() * x.dim(0)),
                                              benchmark::Counter::kIsIterationInvariantRate);
}

// An item is one op, recorded and differentiated.
void tape_of_length(benchmark::State& state) {
  const Tensor x = xtape::ones({4});
  for ([[maybe_unused]] const auto iteration : state) {
    xtape::GradientTape tape;
    tape.watch(x);
    Tensor y = x;
    for (std::int64_t i = 0; i < state.range(0); ++i) y = y * x;
    benchmark::DoNotOptimize(tape.gradient(y, x));
  }
  state.SetItemsProcessed(state.iterations() * state.range(0));
}

Tensor sum_of(const Tensor& x) { return reduce_sum(x); }
Tensor add_to_itself(const Tensor& x) { return x + x; }
Tensor polynomial(const Tensor& x) { return (x * 2 + 3) * x - 1; }
Tensor first_element(const Tensor& x) { return x[0]; }

void vector_sizes(benchmark::internal::Benchmark* family) {
  family->RangeMultiplier(32)->Range(4, 1 << 20)->UseRealTime();
}

}  // namespace

BENCHMARK_CAPTURE(vector_op, add, add_to_itself)->Apply(vector_sizes);
BENCHMARK_CAPTURE(vector_op, polynomial, polynomial)->Apply(vector_sizes);
BENCHMARK_CAPTURE(vector_op, exp, xtape::exp)->Apply(vector_sizes);
BENCHMARK_CAPTURE(vector_op, tanh, xtape::tanh)->Apply(vector_sizes);
BENCHMARK_CAPTURE(vector_op, sum, sum_of)->Apply(vector_sizes);
BENCHMARK_CAPTURE(vector_op, index, first_element)->Arg(4);
BENCHMARK(square_product)->RangeMultiplier(4)->Range(4, 1024)->UseRealTime();
BENCHMARK(tape_of_length)->RangeMultiplier(100)->Range(1, 1000000);
