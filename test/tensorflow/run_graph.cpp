// run_graph GRAPH FEEDS RESULTS: runs a graph on each of the rows of the feeds in an npz file, and
// saves its nodes "out0", "out1" and so on as "WAY 0", "WAY 1", for each way to run it.
#include <algorithm>
#include <iostream>

#include "xtape/array.hpp"
#include "xtape/compile.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/graph.hpp"
#include "xtape/io.hpp"
#include "xtape/reduction.hpp"
#include "xtape/registry.hpp"
#include "xtape/tape.hpp"
#include "xtape/vmap.hpp"

namespace {

using namespace xtape;

Tensors for_each_row(const MultiFunction& f, const Tensors& inputs) {
  std::vector<Tensors> columns;
  for (std::int64_t row = 0; row < inputs[0].dim(0); ++row) {
    Tensors arguments;
    for (const Tensor& x : inputs) arguments.push_back(x[row]);
    const Tensors outputs = f(arguments);
    columns.resize(outputs.size());
    for (std::size_t k = 0; k < outputs.size(); ++k) columns[k].push_back(outputs[k]);
  }
  Tensors stacked;
  for (const Tensors& column : columns) stacked.push_back(stack(column));
  return stacked;
}

TensorMap results_of(const Graph& graph, const TensorMap& feeds) {
  const std::vector<std::string> ends = graph.outputs();
  std::vector<std::string> fetches;
  const auto next_fetch = [&] { return "out" + std::to_string(fetches.size()); };
  while (std::count(ends.begin(), ends.end(), next_fetch()) != 0) fetches.push_back(next_fetch());

  const MultiFunction run = [&](const Tensors& inputs) {
    TensorMap fed;
    for (const auto& feed : feeds) fed.emplace(feed.first, inputs[fed.size()]);
    return graph.run(fetches, fed);
  };
  const MultiFunction gradient = [&](const Tensors& inputs) {
    GradientTape tape;
    tape.watch(inputs[0]);
    return Tensors{tape.gradient(reduce_sum(sin(run(inputs)[0])), inputs[0])};
  };

  Tensors inputs;
  for (const auto& feed : feeds) inputs.push_back(feed.second);
  TensorMap results;
  const auto keep = [&](const std::string& way, const Tensors& outputs) {
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      results[way + ' ' + std::to_string(k)] = outputs[k];
    }
  };
  keep("eager", for_each_row(run, inputs));
  // A model must need neither a second recording nor a loop.
  const bool is_model = feeds.count("model_input") != 0;
  VmapOptions mapping;
  mapping.strict = is_model;
  keep("compile", for_each_row(compile(run, {is_model}), inputs));
  keep("vmap", vmap(run, mapping)(inputs));
  if (is_model) keep("gradient", for_each_row(gradient, inputs));
  return results;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  try {
    io::save_npz(argv[3], results_of(Graph::load(argv[1]), io::load_npz(argv[2])));
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
