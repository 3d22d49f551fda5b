// A GraphDef as its file has it, before names are resolved. The readers here `refuse`.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "xtape/registry.hpp"

namespace xtape::detail {

/// Protobuf's own limit, on either form.
inline constexpr std::uint64_t largest_graph_def = INT32_MAX;

struct NodeDef {
  std::string name, op;
  std::vector<std::string> inputs;
  Attrs attrs;  // those that an Attr can hold; a shape of unknown rank is absent
  std::vector<std::string> opaque_attrs;  // the names of the others
  Tensor value;                           // a Const's
  std::string foreign_dtype;              // a dtype that the node needs and xtape lacks, or ""
  std::string callee;                     // the function that the attribute "f" names, or ""
};

/// Its nodes name an input as "parameter" or as "node:output_name:index".
struct FunctionDef {
  std::vector<std::string> parameters, results;  // their names
  bool has_lists = false;                        // whether one of those stands for several tensors
  std::vector<NodeDef> nodes;
  std::map<std::string, std::string> sources;  // of each result
  std::vector<std::string> controls;           // nodes that run whether or not a result needs them
};

using FunctionLibrary = std::map<std::string, FunctionDef>;

struct GraphDef {
  std::vector<NodeDef> nodes;
  FunctionLibrary functions;
  std::int64_t producer = 0;  // the version of the format that wrote it
};

/// Reads either form.
GraphDef parse_graph_def(std::string_view bytes);

GraphDef parse_binary_graph_def(std::string_view bytes);

/// The binary form of a GraphDef in text form, less the fields that nothing reads.
std::string text_to_binary(std::string_view text);

}  // namespace xtape::detail
