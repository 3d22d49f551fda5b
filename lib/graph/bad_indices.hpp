// The nodes that have a `bad_indices_policy`, by which an index out of range may be no error.
#pragma once

#include "graph/linked_graph.hpp"

namespace xtape::detail {

/// GatherNd, which gives zeros for an index that it ignores.
Tensors gather_by_policy(const GraphNode& node, const Tensors& inputs);

/// ScatterNd, which drops the update of one.
Tensors scatter_by_policy(const GraphNode& node, const Tensors& inputs);

/// TensorScatterAdd and TensorScatterUpdate, which do too.
Tensors scatter_into_by_policy(const GraphNode& node, const Tensors& inputs);

}  // namespace xtape::detail
