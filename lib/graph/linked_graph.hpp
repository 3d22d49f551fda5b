// A graph whose nodes refer to each other by position.
#pragma once

#include <optional>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "graph/format/graph_def.hpp"

namespace xtape::detail {

/// One output of a node.
struct Port {
  std::size_t node, output;

  friend bool operator<(const Port& a, const Port& b) {
    return std::tie(a.node, a.output) < std::tie(b.node, b.output);
  }
};

struct GraphNode : NodeDef {
  /// The runner itself handles all but the last kind.
  enum class Kind : std::uint8_t { constant, placeholder, with_default, no_op, assertion, call };

  Kind kind;
  std::vector<Port> arguments;
  std::vector<std::size_t> controls;  // nodes that only have to run first
  bool was_registered = false;        // whether `call` knew the op at loading; it never forgets one
  std::string unknown_attr = {};      // one that the op would ignore, or ""

  bool is_placeholder() const { return kind == Kind::placeholder || kind == Kind::with_default; }

  /// The attribute, or null if it is absent or of another kind.
  template <class T>
  const T* attr(const std::string& key) const {
    const auto found = attrs.find(key);
    return found == attrs.end() ? nullptr : std::get_if<T>(&found->second);
  }
};

struct LinkedGraph {
  /// Refuses a repeated name, an unknown input or a malformed constant or placeholder.
  explicit LinkedGraph(GraphDef definition);
  LinkedGraph(const LinkedGraph&) = delete;
  LinkedGraph& operator=(const LinkedGraph&) = delete;

  /// Looks up "node" or "node:output".
  std::optional<Port> find(std::string_view name) const;

  std::vector<GraphNode> nodes;

 private:
  void link(GraphNode& node) const;

  std::unordered_map<std::string_view, std::size_t> positions_;  // views of the nodes' names
};

}  // namespace xtape::detail
