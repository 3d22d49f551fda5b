/// \file
/// Frozen TensorFlow graphs.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "xtape/tensor.hpp"

namespace xtape {
namespace detail {
struct LinkedGraph;
}  // namespace detail

/// A TensorFlow GraphDef whose variables were frozen into constants. It runs eagerly, through
/// `call`, so a tape differentiates through it. Copies share the graph, and any thread may run it.
/// Any use of one that was moved from is a ValueError.
class XTAPE_API Graph {
 public:
  /// An input of the graph.
  struct Placeholder {
    std::string name;  ///< The key to feed it by.
    DType dtype;       ///< The dtype that a feed must have.
    /// The dimensions that a feed must have, with -1 for any length; `none` for any rank.
    std::optional<std::vector<std::int64_t>> shape;
    bool has_default;  ///< Whether it may go unfed.
  };

  /// Reads a GraphDef, binary or text. A malformed file is an IoError.
  static Graph load(const std::string& path);

  /// Computes the `fetches`, each named "node" or "node:output", and only what they need. `feeds`
  /// gives the placeholders their values, and may stand in for any other output too. Unsupported
  /// ops, unknown names, unfed placeholders and cycles are reported before anything runs.
  Tensors run(const std::vector<std::string>& fetches, const TensorMap& feeds = {}) const;

  /// The inputs whose dtypes xtape has, in the file's order.
  std::vector<Placeholder> placeholders() const;

  /// The names of the computed nodes whose values no other node takes, in the file's order.
  std::vector<std::string> outputs() const;

 private:
  explicit Graph(std::shared_ptr<const detail::LinkedGraph> graph) : graph_(std::move(graph)) {}

  std::shared_ptr<const detail::LinkedGraph> graph_;
};

}  // namespace xtape
