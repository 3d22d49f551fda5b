#include "xtape/graph.hpp"

#include <algorithm>

#include "core/handle.hpp"
#include "dispatch/op.hpp"
#include "graph/dialect.hpp"
#include "graph/plan.hpp"
#include "io/fault.hpp"
#include "io/file.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape {
namespace {

using namespace detail;
using Kind = GraphNode::Kind;

/// Throws `error` again, as the first of the kinds that it is, with the node that it came from.
template <class First, class... Others>
[[noreturn]] void throw_at(const GraphNode& node, const Error& error) {
  if (dynamic_cast<const First*>(&error) != nullptr) {
    fail<First>(run_function, "node ", excerpt(node.name), ": ", error.what());
  }
  if constexpr (sizeof...(Others) > 0) throw_at<Others...>(node, error);
  throw;
}

/// As an op, an assertion is checked at each run of a program, and is no branch in it.
struct Assert : Unlisted {
  static constexpr auto name = "Assert", function = name;
  static constexpr auto calculus = Calculus::cut;
  static constexpr bool refuses_values = true;

  static Tensor forward(const Tensor& condition) {
    if (!condition) fail<ValueError>(name, "the condition is false");
    return condition;
  }
  static Tensor batch(Batch& rows) {
    run(Assert{}, reduce_all(cast(rows[0], boolean)));
    return identity(rows[0]);
  }
};

Tensors evaluate(const GraphNode& node, const Tensors& arguments) {
  try {
    switch (node.kind) {
      case Kind::call:
        return call_as_tensorflow(node, arguments);
      case Kind::constant:
        return {node.value};
      case Kind::with_default:
      case Kind::results:
        return arguments;
      case Kind::assertion:
        run(Assert{}, arguments[0]);
        return {};
      default:
        return {};
    }
  } catch (const Error& error) {
    throw_at<TypeError, ShapeError, ValueError, GradientError, MemoryError>(node, error);
  }
}

/// Runs a plan, and lets go of each node's outputs as their last reader takes them.
class Execution {
 public:
  Execution(const LinkedGraph& graph, Plan plan)
      : graph_(graph), plan_(std::move(plan)), outputs_(graph.nodes.size()) {}

  Tensors run() {
    Tensors arguments;
    for (const std::size_t position : plan_.order) {
      const GraphNode& node = graph_.nodes[position];
      for (const Port& port : node.arguments) arguments.push_back(take(port));
      Tensors outputs = evaluate(node, arguments);
      arguments.clear();
      if (plan_.uses[position] > 0) outputs_[position] = std::move(outputs);
    }
    Tensors results;
    for (const Port& port : plan_.fetches) results.push_back(take(port));
    return results;
  }

 private:
  Tensor take(const Port& port) {
    if (const auto fed = plan_.feeds.find(port); fed != plan_.feeds.end()) return fed->second;
    Tensors& outputs = outputs_[port.node];
    if (port.output >= outputs.size()) {
      fail<ValueError>(run_function, "node ", excerpt(graph_.nodes[port.node].name), " has ",
                       outputs.size(), " outputs, so there is no output ", port.output);
    }
    Tensor value = outputs[port.output];
    if (--plan_.uses[port.node] == 0) outputs = Tensors();
    return value;
  }

  const LinkedGraph& graph_;
  Plan plan_;
  std::vector<Tensors> outputs_;
};

}  // namespace

Graph Graph::load(const std::string& path) {
  const auto graph = naming_file("Graph::load", path, [&] {
    return std::make_shared<LinkedGraph>(parse_graph_def(read_whole_file(path, largest_graph_def)));
  });
  const std::vector<std::string> ops = registered_ops();
  for (GraphNode& node : graph->nodes) {
    node.was_registered = std::binary_search(ops.begin(), ops.end(), node.op);
    if (node.kind != Kind::call || !node.was_registered || !node.foreign_dtype.empty()) continue;
    const std::string unknown = unknown_attribute(node);
    if (!unknown.empty()) node.obstacle = "with " + excerpt(unknown);
  }
  return Graph(graph);
}

Tensors Graph::run(const std::vector<std::string>& fetches, const TensorMap& feeds) const {
  const LinkedGraph& graph = held(run_function, graph_, "Graph");
  return Execution(graph, plan_run(graph, fetches, feeds)).run();
}

std::vector<Graph::Placeholder> Graph::placeholders() const {
  std::vector<Placeholder> placeholders;
  for (const GraphNode& node : held("Graph::placeholders", graph_, "Graph").nodes) {
    if (!node.is_placeholder() || node.is_inlined || !node.foreign_dtype.empty()) continue;
    const auto* shape = node.attr<std::vector<std::int64_t>>("shape");
    placeholders.push_back({node.name, *node.attr<DType>("dtype"),
                            shape != nullptr ? std::optional(*shape) : none,
                            node.kind == Kind::with_default});
  }
  return placeholders;
}

std::vector<std::string> Graph::outputs() const {
  const std::deque<GraphNode>& nodes = held("Graph::outputs", graph_, "Graph").nodes;
  std::vector<bool> is_taken(nodes.size());
  for (const GraphNode& node : nodes) {
    for (const Port& port : node.arguments) is_taken[port.node] = true;
    for (const Port& port : node.passed) is_taken[port.node] = true;
  }
  std::vector<std::string> names;
  for (std::size_t position = 0; position < nodes.size(); ++position) {
    const GraphNode& node = nodes[position];
    if (!is_taken[position] && node.is_computed() && !node.is_inlined) {
      names.push_back(node.name);
    }
  }
  return names;
}

}  // namespace xtape
