#include "graph/linked_graph.hpp"

#include <charconv>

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

LinkedGraph::LinkedGraph(GraphDef definition) {
  nodes.reserve(definition.nodes.size());  // so that the views of names stay valid
  positions_.reserve(definition.nodes.size());
  for (NodeDef& def : definition.nodes) {
    const Kind kind = kind_of(def.op);
    GraphNode& node = nodes.emplace_back(GraphNode{std::move(def), kind, {}, {}});
    if (!positions_.emplace(node.name, nodes.size() - 1).second) {
      refuse("two nodes are named ", excerpt(node.name));
    }
    const auto* shape = node.attr<std::vector<std::int64_t>>("shape");
    if (kind == Kind::placeholder && shape != nullptr && shape->empty() &&
        definition.producer < first_producer_with_scalar_placeholders) {
      node.attrs.erase("shape");
    }
  }
  for (GraphNode& node : nodes) {
    naming_part("node", node.name, [&] {
      link(node);
      check_node(node);
    });
  }
}

void LinkedGraph::link(GraphNode& node) const {
  for (const std::string_view input : std::exchange(node.inputs, {})) {
    const bool is_control = starts_with(input, "^");
    const std::optional<Port> port = find(input.substr(is_control ? 1 : 0));
    if (!port) refuse("its input ", excerpt(input), " is not in the graph, which may be truncated");
    if (is_control) {
      node.controls.push_back(port->node);
    } else if (node.kind != Kind::assertion || node.arguments.empty()) {
      node.arguments.push_back(*port);  // the rest of an Assert's inputs are strings to print
    }
  }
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
