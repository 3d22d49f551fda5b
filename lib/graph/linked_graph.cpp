#include "graph/linked_graph.hpp"

#include <charconv>

#include "graph/inlining.hpp"
#include "io/fault.hpp"
#include "io/file.hpp"

namespace xtape::detail {
namespace {

using Kind = GraphNode::Kind;

// Until this version, a Placeholder of unknown shape was written as a scalar.
constexpr std::int64_t first_producer_with_scalar_placeholders = 22;

Kind kind_of(const std::string& op) {
  if (op == "Const") return Kind::constant;
  if (op == "Placeholder") return Kind::placeholder;
  if (op == "PlaceholderWithDefault") return Kind::with_default;
  if (op == "NoOp") return Kind::no_op;
  return op == "Assert" ? Kind::assertion : Kind::call;
}

void check_node(const GraphNode& node) {
  const bool is_foreign = !node.foreign_dtype.empty();
  if (node.kind == Kind::constant && !node.value.defined() && !is_foreign)
    refuse("it has no value");
  if (node.is_placeholder() && node.attr<DType>("dtype") == nullptr && !is_foreign) {
    refuse("it has no dtype");
  }
  const std::size_t expected = node.kind == Kind::with_default || node.kind == Kind::assertion;
  if (node.kind != Kind::call && node.arguments.size() != expected) {
    refuse(node.op, " takes ", expected, " inputs, got ", node.arguments.size());
  }
}

}  // namespace

GraphNode::GraphNode(NodeDef definition) : NodeDef(std::move(definition)), kind(kind_of(op)) {}

void GraphNode::link(FunctionRef<std::optional<Port>(std::string_view, bool)> find) {
  naming_part("node", name, [&] {
    for (const std::string_view input : std::exchange(inputs, {})) {
      const bool is_control = starts_with(input, "^");
      const std::optional<Port> port = find(input.substr(is_control ? 1 : 0), is_control);
      if (!port) {
        refuse("its input ", excerpt(input), " is not in the graph, which may be truncated");
      }
      if (is_control) {
        controls.push_back(port->node);
      } else if (kind != Kind::assertion || arguments.empty()) {
        arguments.push_back(*port);  // the rest of an Assert's inputs are strings to print
      }
    }
    check_node(*this);
  });
}

LinkedGraph::LinkedGraph(GraphDef definition) {
  positions_.reserve(definition.nodes.size());
  for (NodeDef& def : definition.nodes) {
    GraphNode& node = nodes.emplace_back(std::move(def));
    if (!positions_.emplace(node.name, nodes.size() - 1).second) {
      refuse("two nodes are named ", excerpt(node.name));
    }
    const auto* shape = node.attr<std::vector<std::int64_t>>("shape");
    if (node.kind == Kind::placeholder && shape != nullptr && shape->empty() &&
        definition.producer < first_producer_with_scalar_placeholders) {
      node.attrs.erase("shape");
    }
  }
  for (GraphNode& node : nodes) {
    node.link([&](std::string_view name, bool /*is_control*/) { return find(name); });
  }
  inline_calls(definition.functions, nodes);
}

std::optional<Port> LinkedGraph::find(std::string_view name) const {
  std::uint32_t output = 0;
  if (const std::size_t colon = name.rfind(':'); colon != std::string_view::npos) {
    const char* last = name.data() + name.size();
    const auto [end, error] = std::from_chars(name.data() + colon + 1, last, output);
    if (error != std::errc() || end != last) return none;
    name = name.substr(0, colon);
  }
  const auto found = positions_.find(name);
  return found == positions_.end() ? none : std::optional(Port{found->second, output});
}

}  // namespace xtape::detail
