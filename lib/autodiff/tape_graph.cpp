#include "autodiff/tape_graph.hpp"

#include <algorithm>
#include <map>

#include "autodiff/tape.hpp"
#include "core/check.hpp"

namespace xtape {
namespace detail {
namespace {

std::string scope_of(const Tape& tape, const Value& value) {
  const std::vector<Tape::Scope>& scopes = tape.scopes();
  const auto after = std::upper_bound(
      scopes.begin(), scopes.end(), value.index,
      [](std::uint32_t index, const Tape::Scope& scope) { return index < scope.first_value; });
  return after == scopes.begin() ? "" : after[-1].prefix;
}

// A DOT string in which the text stays text, with no entity or escape of DOT's own taking effect.
std::string quoted(const std::string& text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (letter == '\n') {
      result += "\\n";
    } else if (letter == '&') {
      result += "&amp;";
    } else if (letter == '"' || letter == '\\') {
      result += {'\\', letter};
    } else {
      result += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return result + '"';
}

std::string node_line(const TapeNode& node, std::size_t index) {
  std::string label = node.name;
  for (const TapeNode::Output& output : node.outputs)
    label += text('\n', output.dtype, output.shape);
  return text("  n", index, " [label=", quoted(label), node.inputs.empty() ? ", shape=ellipse" : "",
              "];\n");
}

// Scopes in sorted order are a walk of their tree.
std::string clustered_nodes(const std::vector<TapeNode>& nodes) {
  std::map<std::string, std::string> lines_by_scope;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    lines_by_scope[nodes[i].scope] += node_line(nodes[i], i);
  }
  std::string dot;
  std::vector<std::string> open = {""};
  int clusters = 0;
  for (const auto& [scope, lines] : lines_by_scope) {
    for (; scope.rfind(open.back(), 0) != 0; open.pop_back()) dot += "  }\n";
    while (open.back() != scope) {
      const std::size_t start = open.back().size(), slash = scope.find('/', start);
      dot += text("  subgraph cluster_", clusters++,
                  " {\n  label=", quoted(scope.substr(start, slash - start)), ";\n");
      open.push_back(scope.substr(0, slash + 1));
    }
    dot += lines;
  }
  for (; open.size() > 1; open.pop_back()) dot += "  }\n";
  return dot;
}

}  // namespace

std::vector<TapeNode> tape_graph(const GradientTape& gradient_tape) {
  const Tape& tape = TapeAccess::tape(gradient_tape);
  std::vector<TapeNode> nodes;
  std::vector<std::optional<TapeNode::Input>> producers(tape.value_count());
  const auto add_leaf = [&](const Value& value, const char* op, std::string scope,
                            std::string name) {
    producers[value.index] = {nodes.size(), 0};
    nodes.push_back({op, std::move(scope), std::move(name), {}, {{value.dtype, value.shape}}});
  };
  for (const auto& [variable, value] : tape.variables()) {
    const std::string& name = variable.name();
    const std::size_t start = name.rfind('/') + 1;  // 0 if there is none
    add_leaf(*value, "Variable", name.substr(0, start), name.substr(start));
  }
  for (const Entry* entry : tape.entries()) {
    const Value& result = *entry->outputs()[0].value;
    if (entry->def == &Tape::read_op()) {
      producers[result.index] = producers[entry->edges[0].value->index];
      continue;
    }
    TapeNode node{entry->def->name, scope_of(tape, result), entry->def->name, {}, {}};
    for (const Edge& input : entry->inputs()) {
      if (!is_tracked(input.value)) continue;
      if (!producers[input.value->index]) {
        add_leaf(*input.value, "Placeholder", scope_of(tape, *input.value), "Placeholder");
      }
      node.inputs.push_back(*producers[input.value->index]);
    }
    for (const Edge& output : entry->outputs()) {
      producers[output.value->index] = {nodes.size(), node.outputs.size()};
      node.outputs.push_back({output.value->dtype, output.value->shape});
    }
    nodes.push_back(std::move(node));
  }
  return nodes;
}

}  // namespace detail

std::string GradientTape::to_dot() const {
  const std::vector<detail::TapeNode> nodes = detail::tape_graph(*this);
  std::string dot = "digraph tape {\n  node [shape=box];\n" + detail::clustered_nodes(nodes);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const detail::TapeNode::Input& input : nodes[i].inputs) {
      dot += detail::text("  n", input.node, " -> n", i, ";\n");
    }
  }
  return dot + "}\n";
}

}  // namespace xtape
