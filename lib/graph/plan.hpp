// What one run of a graph will do, checked before any of it is done.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/linked_graph.hpp"

namespace xtape::detail {

inline constexpr const char* run_function = "Graph::run";

struct Plan {
  std::map<Port, Tensor> feeds;
  std::vector<Port> fetches;
  std::vector<std::size_t> order;  // the nodes to run, each after those that it needs
  std::vector<std::size_t> uses;   // by node: how many arguments and fetches read its outputs
};

Plan plan_run(const LinkedGraph& graph, const std::vector<std::string>& fetches,
              const TensorMap& feeds);

}  // namespace xtape::detail
