// Writes small graphs in text form.
#pragma once

#include "files/fixture.hpp"
#include "xtape/graph.hpp"

namespace xtape::testing {

using Names = std::vector<std::string>;

inline Graph load(const Bytes& bytes) { return Graph::load(Folder().with(bytes)); }

inline std::string attr(const std::string& key, const std::string& value) {
  return " attr { key: '" + key + "' value { " + value + " } }";
}

inline std::string node(const std::string& name, const std::string& op, const Names& inputs = {},
                        const std::string& attrs = "") {
  std::string text = "node { name: '" + name + "' op: '" + op + "'";
  for (const std::string& input : inputs) text += " input: '" + input + "'";
  return text + attrs + " }\n";
}

inline std::string input(const std::string& name, const std::string& dtype = "DT_FLOAT") {
  return node(name, "Placeholder", {}, attr("dtype", "type: " + dtype));
}

inline std::string literal(const std::string& name, const std::string& tensor) {
  return node(name, "Const", {}, attr("value", "tensor { " + tensor + " }"));
}

inline Tensor value_of(const std::string& dtype, std::int64_t size, const std::string& values) {
  const std::string shape = " tensor_shape { dim { size: " + std::to_string(size) + " } } ";
  return load(literal("c", "dtype: " + dtype + shape + values)).run({"c"})[0];
}

inline Tensor run_node(const std::string& op, const Tensors& inputs, const std::string& attrs = "",
                       const std::string& fetch = "y") {
  Names names;
  TensorMap feeds;
  std::string text;
  for (const Tensor& x : inputs) {
    names.push_back("x" + std::to_string(names.size()));
    feeds[names.back()] = x;
    text += node(names.back(), "Fed");
  }
  return load(text + node("y", op, names, attrs)).run({fetch}, feeds)[0];
}

}  // namespace xtape::testing
