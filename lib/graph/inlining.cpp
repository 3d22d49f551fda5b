#include "graph/inlining.hpp"

#include <algorithm>
#include <charconv>

#include "io/fault.hpp"

namespace xtape::detail {
namespace {

using Names = std::vector<std::string>;

constexpr std::size_t deepest = 100;
// Functions that each call the next twice double the graph at every level.
constexpr std::size_t most_copied_bytes = std::size_t{1} << 28;

/// The outputs of the built-in ops that have several names for them. Any other op has one name,
/// for one tensor or for a list.
const Names* output_names(const std::string& op) {
  static const Names of_batch_norm = {
      "y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3"};
  static const auto& names = *new std::map<std::string, Names>{
      {"Eig", {"e", "v"}},
      {"FusedBatchNorm", of_batch_norm},
      {"FusedBatchNormV2", of_batch_norm},
      {"FusedBatchNormV3", of_batch_norm},
      {"LogMatrixDeterminant", {"sign", "log_abs_determinant"}},
      {"Qr", {"q", "r"}},
      {"SelfAdjointEigV2", {"e", "v"}},
      {"SoftmaxCrossEntropyWithLogits", {"loss", "backprop"}},
      {"SparseSoftmaxCrossEntropyWithLogits", {"loss", "backprop"}},
      {"Svd", {"s", "u", "v"}},
      {"TopK", {"values", "indices"}},
      {"TopKV2", {"values", "indices"}}};
  const auto found = names.find(op);
  return found == names.end() ? nullptr : &found->second;
}

/// Roughly. A constant's elements are shared among its copies.
std::size_t bytes_of(const GraphNode& node) {
  constexpr std::size_t each_entry = 128;
  std::size_t bytes = sizeof(node) + node.name.size() + node.op.size() + node.callee.size();
  for (const std::string& input : node.inputs) bytes += each_entry + input.size();
  for (const std::string& key : node.opaque_attrs) bytes += each_entry + key.size();
  for (const auto& [key, value] : node.attrs) {
    bytes += each_entry + key.size();
    if (const auto* letters = std::get_if<std::string>(&value)) bytes += letters->size();
    if (const auto* list = std::get_if<std::vector<std::int64_t>>(&value))
      bytes += 8 * list->size();
  }
  return bytes;
}

class Inliner {
 public:
  Inliner(const FunctionLibrary& functions, std::deque<GraphNode>& nodes)
      : functions_(functions), nodes_(nodes) {}

  /// Inlines the calls among the nodes from `first` on.
  void inline_from(std::size_t first) {
    for (std::size_t position = first, end = nodes_.size(); position < end; ++position) {
      GraphNode& node = nodes_[position];
      const bool is_indirect = node.op == "PartitionedCall" || node.op == "StatefulPartitionedCall";
      const std::string& name = is_indirect ? node.callee : node.op;
      const auto found = functions_.find(name);
      if (found == functions_.end()) {
        if (is_indirect) node.obstacle = "of the missing function " + excerpt(name);
      } else if (std::count(callers_.begin(), callers_.end(), &found->second) != 0) {
        node.obstacle = "of the recursive function " + excerpt(name);
      } else if (found->second.has_lists) {
        node.obstacle = "of a function of lists, " + excerpt(name);
      } else {
        inline_call(name, found->second, node);
      }
    }
  }

 private:
  /// A function's parameters and nodes, by the names that it gives them.
  struct Scope {
    std::unordered_map<std::string_view, Port> parameters;
    std::unordered_map<std::string_view, std::size_t> nodes;
  };

  void inline_call(const std::string& name, const FunctionDef& function, GraphNode& call) {
    if (callers_.size() == deepest) refuse("calls nest deeper than the limit of ", deepest);
    const std::size_t first = nodes_.size();
    naming_part("function", name, [&] { link_results(function, copy_body(function, call), call); });
    callers_.push_back(&function);
    inline_from(first);
    callers_.pop_back();
  }

  Scope copy_body(const FunctionDef& function, const GraphNode& call) {
    if (call.arguments.size() != function.parameters.size()) {
      refuse("it takes ", function.parameters.size(), " inputs, and node ", excerpt(call.name),
             " gives it ", call.arguments.size());
    }
    Scope scope;
    for (std::size_t index = 0; index < call.arguments.size(); ++index) {
      scope.parameters.emplace(function.parameters[index], call.arguments[index]);
    }
    const std::size_t first = nodes_.size();
    for (const NodeDef& definition : function.nodes) {
      if (!scope.nodes.emplace(definition.name, nodes_.size()).second) {
        refuse("two nodes are named ", excerpt(definition.name));
      }
      GraphNode& node = nodes_.emplace_back(definition);
      node.name = call.name + '/' + node.name;
      node.is_inlined = true;
      count_copied(bytes_of(node));
    }
    for (std::size_t position = first; position < nodes_.size(); ++position) {
      nodes_[position].link([&](std::string_view input, bool is_control) {
        return is_control ? find_node(scope, input) : find_tensor(scope, input);
      });
    }
    return scope;
  }

  /// A run reaches a node's controls first, so the call's own still come before all of the body.
  void link_results(const FunctionDef& function, const Scope& scope, GraphNode& call) {
    count_copied(sizeof(Port) * (function.results.size() + function.controls.size()));
    call.kind = GraphNode::Kind::results;
    call.passed = std::exchange(call.arguments, {});
    for (const std::string& result : function.results) {
      const auto source = function.sources.find(result);
      const auto port =
          source == function.sources.end() ? none : find_tensor(scope, source->second);
      if (!port) refuse("nothing gives its result ", excerpt(result));
      call.arguments.push_back(*port);
    }
    for (const std::string& control : function.controls) {
      const std::optional<Port> port = find_node(scope, control);
      if (!port) refuse("it has no node ", excerpt(control));
      call.controls.push_back(port->node);
    }
  }

  void count_copied(std::size_t bytes) {
    copied_bytes_ += bytes;
    if (copied_bytes_ > most_copied_bytes) {
      refuse("the copies of called functions pass the limit of ", most_copied_bytes, " bytes");
    }
  }

  static std::optional<Port> find_parameter(const Scope& scope, std::string_view name) {
    const auto found = scope.parameters.find(name);
    return found == scope.parameters.end() ? none : std::optional(found->second);
  }

  static std::optional<Port> find_node(const Scope& scope, std::string_view name) {
    const auto found = scope.nodes.find(name);
    return found == scope.nodes.end() ? find_parameter(scope, name) : Port{found->second, 0};
  }

  /// Looks up "parameter" or "node:output_name:index".
  std::optional<Port> find_tensor(const Scope& scope, std::string_view name) const {
    const std::size_t first = name.find(':'), last = name.rfind(':');
    if (first == last) return find_parameter(scope, name);
    const auto node = scope.nodes.find(name.substr(0, first));
    std::uint32_t index = 0;
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + last + 1, end, index);
    if (node == scope.nodes.end() || parsed.ec != std::errc() || parsed.ptr != end) return none;

    const std::string& op = nodes_[node->second].op;
    const auto callee = functions_.find(op);
    const Names* names = callee != functions_.end() ? &callee->second.results : output_names(op);
    if (names == nullptr) return Port{node->second, index};
    const auto output =
        std::find(names->begin(), names->end(), name.substr(first + 1, last - first - 1));
    if (output == names->end()) return none;
    return Port{node->second, static_cast<std::size_t>(output - names->begin()) + index};
  }

  const FunctionLibrary& functions_;
  std::deque<GraphNode>& nodes_;
  std::vector<const FunctionDef*> callers_;
  std::size_t copied_bytes_ = 0;
};

}  // namespace

void inline_calls(const FunctionLibrary& functions, std::deque<GraphNode>& nodes) {
  Inliner(functions, nodes).inline_from(0);
}

}  // namespace xtape::detail
