// Whole models. A task's last inputs are the weights, in the order and layout of xtape's variables.
#include <cmath>

#include "driver/rows.hpp"

namespace bench {
namespace {

using std::int64_t;

Input kernel(const Dims& shape) {
  const double limit =
      std::sqrt(3.0 * static_cast<double>(shape.back()) / static_cast<double>(Input{shape}.size()));
  return {shape, -limit, limit};
}

Input scale(int64_t width) { return {{width}, 0.8, 1.2}; }

Input ids(const Dims& shape, int64_t limit) {
  return {shape, 0, static_cast<double>(limit), Fill::indices};
}

// A Llama of 135 million parameters. It takes an id, and every layer's cache, whose last place it
// fills.
Task decoder(const char* work) {
  constexpr int64_t vocabulary = 49152, width = 576, inner = 1536, key_heads = 3, depth = 64;
  Task task{work,
            {ids({1}, vocabulary), {{key_heads, 128, depth}}, {{vocabulary, width}, -0.1, 0.1}}};
  const Input square = kernel({width, width}), narrow = kernel({width, key_heads * depth}),
              up = kernel({width, inner});
  for (int layer = 0; layer < 30; ++layer) {
    task.inputs.insert(task.inputs.end(), {scale(width), square, narrow, narrow, square,
                                           scale(width), up, up, kernel({inner, width})});
  }
  task.inputs.push_back(scale(width));
  return task;
}

Task resnet18() {
  Task task{"resnet18", {{{1, 224, 224, 3}}}};
  const auto add_convolution = [&](int64_t window, int64_t channels, int64_t filters) {
    const Input shift = {{filters}, -0.1, 0.1};
    task.inputs.insert(task.inputs.end(), {kernel({window, window, channels, filters}),
                                           scale(filters), shift, shift, scale(filters)});
  };
  add_convolution(7, 3, 64);
  int64_t channels = 64;
  for (const int64_t filters : {64, 64, 128, 128, 256, 256, 512, 512}) {
    add_convolution(3, channels, filters);
    add_convolution(3, filters, filters);
    if (channels != filters) add_convolution(1, channels, filters);
    channels = filters;
  }
  task.inputs.insert(task.inputs.end(), {kernel({512, 1000}), {{1000}}});
  return task;
}

Row bilstm_row(int64_t batch, int64_t time, int64_t units) {
  Task task{"bilstm", {{{batch, time, units}}, {{batch, time, 2 * units}}}};
  for (const int64_t width : {units, units, 2 * units, 2 * units}) {
    task.inputs.insert(task.inputs.end(),
                       {kernel({width, 4 * units}), kernel({units, 4 * units}), {{4 * units}}});
  }
  task.calls_before_check = 2;
  return {"Adam step of a 2-layer BiLSTM " + text_of({batch, time, units}), task, 1.3};
}

// It goes through many batches of ids, so that their rows are not in a cache.
Task embedding() {
  constexpr int64_t rows = 1'000'000;
  Task task{"embedding", {ids({512, 1024}, rows), {{1024, 64}}, {{rows, 64}}}};
  task.calls_before_check = 8;
  return task;
}

}  // namespace

std::vector<Group> model_groups() {
  Row tuned = {"ResNet-18 at batch 1, libtorch channels-last", resnet18(), 1};
  tuned.task.tuned_peer = true;
  return {{"models",
           "Whole models",
           {{"a token of a 135M decoder", decoder("decoder"), 1},
            {"a token in bfloat16, over float32",
             decoder("decoder_bfloat16"),
             1 / 1.6,
             {},
             decoder("decoder")},
            {"ResNet-18 at batch 1", resnet18(), 1},
            tuned,
            bilstm_row(32, 64, 128),
            bilstm_row(8, 100, 300),
            {"lazy Adam step of a 1000000x64 embedding, batch 1024", embedding(), 1}}}};
}

}  // namespace bench
