// Calls into a graph's library of functions are replaced at loading, so a run sees one flat graph.
#pragma once

#include <deque>

#include "graph/linked_graph.hpp"

namespace xtape::detail {

/// Appends a copy of its function's nodes for each call among the linked `nodes`, and has the call
/// pass on their results. A call that cannot be inlined gets an `obstacle`. Refuses a malformed
/// function, and copies that pass a limit.
void inline_calls(const FunctionLibrary& functions, std::deque<GraphNode>& nodes);

}  // namespace xtape::detail
