#include "graph/plan.hpp"

#include <algorithm>

#include "io/fault.hpp"

namespace xtape::detail {
namespace {

using Kind = GraphNode::Kind;
using Nodes = std::vector<std::size_t>;

std::string names_of(const LinkedGraph& graph, const Nodes& nodes) {
  constexpr std::size_t most_listed = 8;
  std::string names;
  for (std::size_t index = 0; index < nodes.size() && index < most_listed; ++index) {
    names += (index == 0 ? "" : ", ") + excerpt(graph.nodes[nodes[index]].name);
  }
  return nodes.size() > most_listed ? text(names, " and ", nodes.size() - most_listed, " more")
                                    : names;
}

Port port_of(const LinkedGraph& graph, const char* role, const std::string& name) {
  const std::optional<Port> port = graph.find(name);
  if (!port)
    fail<ValueError>(run_function, "the ", role, ' ', excerpt(name), " is not in the graph");
  const GraphNode& node = graph.nodes[port->node];
  if (!node.is_computed() && port->output > 0) {
    fail<ValueError>(run_function, "the ", role, ' ', excerpt(name), " is no output of ", node.op);
  }
  return *port;
}

void check_feed(const std::string& name, const Tensor& value, const GraphNode& node) {
  if (!value.defined()) fail<ValueError>(run_function, "the feed ", excerpt(name), " is undefined");
  if (!node.is_placeholder()) return;
  const auto* dtype = node.attr<DType>("dtype");
  if (dtype == nullptr || *dtype != value.dtype()) {
    fail<TypeError>(run_function, "the feed ", excerpt(name), " must be ",
                    dtype == nullptr ? node.foreign_dtype : text(*dtype), ", got ", value.dtype());
  }
  const auto* dims = node.attr<std::vector<std::int64_t>>("shape");
  const auto fits = [](std::int64_t wanted, std::int64_t got) {
    return wanted < 0 || wanted == got;
  };
  if (dims == nullptr ||
      std::equal(dims->begin(), dims->end(), value.shape().begin(), value.shape().end(), fits)) {
    return;
  }
  fail<ShapeError>(run_function, "the feed ", excerpt(name), " must have the shape ", Shape(*dims),
                   ", got ", value.shape());
}

/// A depth-first walk with a stack of its own, since a chain may be far deeper than the thread's.
class Walk {
 public:
  Walk(const LinkedGraph& graph, Plan& plan)
      : graph_(graph), plan_(plan), states_(graph.nodes.size(), State::unseen) {}

  void reach(const Port& fetch) {
    use(fetch);
    while (!path_.empty()) {
      const std::size_t position = path_.back().node, edge = path_.back().next_edge++;
      const GraphNode& node = graph_.nodes[position];
      if (edge < node.controls.size()) {
        if (plan_.feeds.count({node.controls[edge], 0}) == 0) enter(node.controls[edge]);
      } else if (edge - node.controls.size() < node.arguments.size()) {
        use(node.arguments[edge - node.controls.size()]);
      } else {
        states_[position] = State::done;
        plan_.order.push_back(position);
        path_.pop_back();
      }
    }
  }

  /// The first cycle that was met. The walk goes on past it, to find every unsupported op.
  const Nodes& cycle() const { return cycle_; }

 private:
  enum class State : std::uint8_t { unseen, on_path, done };
  struct Step {
    std::size_t node, next_edge;
  };

  void use(const Port& port) {
    if (plan_.feeds.count(port) != 0) return;
    ++plan_.uses[port.node];
    enter(port.node);
  }

  void enter(std::size_t node) {
    if (states_[node] == State::unseen) {
      states_[node] = State::on_path;
      path_.push_back({node, 0});
    } else if (states_[node] == State::on_path && cycle_.empty()) {
      for (auto step = path_.rbegin(); cycle_.empty() || cycle_.back() != node; ++step) {
        cycle_.push_back(step->node);
      }
    }
  }

  const LinkedGraph& graph_;
  Plan& plan_;
  std::vector<State> states_;
  std::vector<Step> path_;
  Nodes cycle_;
};

void check_supported(const LinkedGraph& graph, const Nodes& order) {
  std::vector<std::string> registered;  // asked for only if some op was unknown at loading
  std::map<std::string, Nodes> unsupported;
  for (const std::size_t position : order) {
    const GraphNode& node = graph.nodes[position];
    bool is_known = node.kind != Kind::call || node.was_registered;
    if (!is_known) {
      if (registered.empty()) registered = registered_ops();
      is_known = std::binary_search(registered.begin(), registered.end(), node.op);
    }
    if (!node.obstacle.empty()) {
      unsupported[text(node.op, ' ', node.obstacle)].push_back(position);
    } else if (!is_known) {
      unsupported[node.op].push_back(position);
    } else if (!node.foreign_dtype.empty()) {
      unsupported[text(node.op, " of ", node.foreign_dtype)].push_back(position);
    }
  }
  if (unsupported.empty()) return;
  std::string list;
  for (const auto& [op, nodes] : unsupported) {
    list += text(list.empty() ? "" : "; ", op, " at ", names_of(graph, nodes));
  }
  fail<ValueError>(run_function, "unsupported ops: ", list,
                   ". Variables must be frozen; control flow and strings do not run; any other op "
                   "can be added with register_op");
}

void check_all_fed(const LinkedGraph& graph, const Nodes& order) {
  Nodes unfed;
  for (const std::size_t position : order) {
    if (graph.nodes[position].kind == Kind::placeholder) unfed.push_back(position);
  }
  if (unfed.empty()) return;
  fail<ValueError>(run_function, "a feed is missing for the placeholder",
                   unfed.size() > 1 ? "s " : " ", names_of(graph, unfed));
}

}  // namespace

Plan plan_run(const LinkedGraph& graph, const std::vector<std::string>& fetches,
              const TensorMap& feeds) {
  Plan plan;
  for (const auto& [name, value] : feeds) {
    const Port port = port_of(graph, "feed", name);
    check_feed(name, value, graph.nodes[port.node]);
    if (!plan.feeds.emplace(port, value).second) {
      fail<ValueError>(run_function, excerpt(name), " is fed twice, under two spellings");
    }
  }
  plan.uses.resize(graph.nodes.size());
  Walk walk(graph, plan);
  for (const std::string& name : fetches) {
    plan.fetches.push_back(port_of(graph, "fetch", name));
    walk.reach(plan.fetches.back());
  }
  check_supported(graph, plan.order);
  if (!walk.cycle().empty()) {
    fail<ValueError>(run_function, "the graph has a cycle through ", names_of(graph, walk.cycle()));
  }
  check_all_fed(graph, plan.order);
  return plan;
}

}  // namespace xtape::detail
