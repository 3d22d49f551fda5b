// A graph whose nodes refer to each other by position.
#pragma once

#include <deque>
#include <optional>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "core/span.hpp"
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
  /// The runner itself handles all but the last kind. `results` is a call that has been inlined.
  enum class Kind : std::uint8_t {
    constant,
    placeholder,
    with_default,
    no_op,
    assertion,
    results,
    call
  };

  /// With nothing linked yet.
  explicit GraphNode(NodeDef definition);

  Kind kind;
  std::vector<Port> arguments;
  std::vector<Port> passed;  // what a call gave its function, whose results are now its arguments
  std::vector<std::size_t> controls;  // nodes that only have to run first
  bool was_registered = false;        // whether `call` knew the op at loading; it never forgets one
  std::string obstacle;     // why it cannot run even if its op is known: "with 'attribute'"; or ""
  bool is_inlined = false;  // whether it is a copy of a function's node

  /// Links the inputs, each of which `find` looks up by its name, less any "^". Refuses an unknown
  /// input, or a malformed constant or placeholder.
  void link(FunctionRef<std::optional<Port>(std::string_view name, bool is_control)> find);

  bool is_computed() const { return kind == Kind::call || kind == Kind::results; }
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

  std::deque<GraphNode> nodes;  // the file's own, then those of the functions that they call

 private:
  std::unordered_map<std::string_view, std::size_t> positions_;  // views of the nodes' names
};

}  // namespace xtape::detail
