// A tape as a plain graph, for drawing.
#pragma once

#include <string>
#include <vector>

#include "xtape/tape.hpp"

namespace xtape::detail {

struct TapeNode {
  struct Output {
    DType dtype;
    Shape shape;
  };
  struct Input {
    std::size_t node, output;
  };

  std::string op;             // "Placeholder" for a watched tensor, "Variable", or an op's name
  std::string scope;          // "outer/inner/", or ""
  std::string name;           // a Variable's name within its scope, or else `op`; not unique
  std::vector<Input> inputs;  // the tracked ones; they are earlier nodes
  std::vector<Output> outputs;
};

/// What the tape has recorded. It is still there after a gradient, until `reset()`.
std::vector<TapeNode> tape_graph(const GradientTape& tape);

}  // namespace xtape::detail
