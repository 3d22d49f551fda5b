// Loops over the parts of one tensor, and their derivatives. An item is one turn of the loop, so a
// rate that falls as the loop grows shows a cost that is worse than linear.
#include <benchmark/benchmark.h>

#include "xtape/xtape.hpp"

namespace {

using namespace xtape;

template <class Work>
void measure(benchmark::State& state, const Work& work) {
  for ([[maybe_unused]] const auto iteration : state)
    benchmark::DoNotOptimize(work(state.range(0)));
  state.SetItemsProcessed(state.iterations() * state.range(0));
}

template <class Table>
void write_a_row(benchmark::State& state) {
  constexpr std::int64_t rows = 1'000'000;
  Table table(zeros({rows, 8}));
  const Tensor row = ones({8});
  std::int64_t next = 0;
  for ([[maybe_unused]] const auto iteration : state) table.at(next++ % rows) = row;
}

Tensor recurrence(const Tensor& first, std::int64_t length) {
  Tensor x = zeros({length}, float64);
  x.at(0) = first;
  for (std::int64_t i = 1; i < length; ++i) x.at(i) = sin(x[i - 1]);
  return x[-1];
}

Tensor sum_of_sines(const Tensor& x) {
  Tensor sum = constant(0.0);
  for (std::int64_t i = 0; i < x.size(); ++i) sum += sin(x[i]);
  return sum;
}

void gradient_of_writes(benchmark::State& state) {
  measure(state, [](std::int64_t length) {
    return grad([&](const Tensor& first) { return recurrence(first, length); })(constant(1.0));
  });
}

void hvp_of_reads(benchmark::State& state) {
  const Tensor x = ones({state.range(0)}, float64);
  measure(state, [&](std::int64_t /*length*/) { return hvp(sum_of_sines, x, x); });
}

// The gradient of the sum of `read(w, i)`, for a `w` of about as many elements as there are turns.
void gradient_of_reads(benchmark::State& state, Tensor (*read)(const Variable& w, std::int64_t i)) {
  const Variable w(ones({state.range(0) / 100, 100}));
  measure(state, [&](std::int64_t turns) {
    GradientTape tape;
    Tensor sum = constant(0.0F);
    for (std::int64_t i = 0; i < turns; ++i) sum += read(w, i);
    return tape.gradient(sum, w);
  });
}

Tensor element(const Variable& w, std::int64_t i) { return w(i / 100, i % 100); }
Tensor element_of_row(const Variable& w, std::int64_t i) { return w[i / 100][i % 100]; }
Tensor element_of_column(const Variable& w, std::int64_t i) {
  return transpose(w)[i % 100][i / 100];
}
Tensor embedding(const Variable& w, std::int64_t i) {
  return reduce_sum(gather(w, constant(i / 100)));
}

void gradients_from_one_tape(benchmark::State& state) {
  measure(state, [](std::int64_t count) {
    const Variable w(constant(1.0));
    GradientTape tape({true});
    Tensors losses;
    for (std::int64_t i = 0; i < count; ++i) losses.push_back(sin(w * i));
    tape.stop();
    for (Tensor& loss : losses) loss = tape.gradient(loss, w);
    return losses;
  });
}

// An item is one recorded op: a turn has three, and its gradient five.
void compiling(benchmark::State& state) {
  const Tensor x = ones({state.range(0) / 8}, float64);
  measure(state, [&](std::int64_t /*ops*/) {
    reset_peak_memory();
    Tensor gradient = compile(grad(sum_of_sines))(x);
    state.counters["pool bytes an op"] =
        static_cast<double>(memory_stats().peak_bytes) / static_cast<double>(state.range(0));
    return gradient;
  });
}

void lengths(benchmark::internal::Benchmark* family) {
  family->RangeMultiplier(10)->Range(10'000, 1'000'000)->Unit(benchmark::kMillisecond);
}

}  // namespace

BENCHMARK_TEMPLATE(write_a_row, Tensor);
BENCHMARK_TEMPLATE(write_a_row, Variable);
BENCHMARK(gradient_of_writes)->Apply(lengths);
BENCHMARK(hvp_of_reads)->Apply(lengths);
BENCHMARK_CAPTURE(gradient_of_reads, element, element)->Apply(lengths);
BENCHMARK_CAPTURE(gradient_of_reads, element_of_row, element_of_row)->Apply(lengths);
BENCHMARK_CAPTURE(gradient_of_reads, element_of_column, element_of_column)->Apply(lengths);
BENCHMARK_CAPTURE(gradient_of_reads, embedding, embedding)->Apply(lengths);
BENCHMARK(gradients_from_one_tape)->Apply(lengths);
BENCHMARK(compiling)->Apply(lengths);
