// Where a TensorFlow node means something other than the registered op of its name.
#pragma once

#include <string>

#include "graph/linked_graph.hpp"

namespace xtape::detail {

/// Runs the node's op, with the meaning that TensorFlow's kernel has.
Tensors call_as_tensorflow(const GraphNode& node, const Tensors& inputs);

/// An attribute that the node's op, if built in, would ignore though it may matter; or "".
std::string unknown_attribute(const GraphNode& node);

}  // namespace xtape::detail
