#include <protozero/pbf_writer.hpp>
#include <vector>

#include "autodiff/tape_graph.hpp"
#include "core/check.hpp"
#include "core/names.hpp"
#include "summary/encode.hpp"

namespace xtape::detail {
namespace {

using protozero::pbf_writer;

// The field numbers of each message.
struct GraphField {
  enum { node = 1 };
};
struct NodeField {
  enum { name = 1, op, input, attribute = 5 };
};
struct AttributeField {
  enum { key = 1, value = 2, list = 1, list_shape = 7 };
};
struct ShapeField {
  enum { dim = 2, dim_size = 1 };
};

// A Variable that was made outside any scope is drawn in the box of the op that first reads it.
void move_variables_to_readers(std::vector<TapeNode>& nodes) {
  for (const TapeNode& reader : nodes) {
    for (const TapeNode::Input& input : reader.inputs) {
      TapeNode& source = nodes[input.node];
      if (source.op == "Variable" && source.scope.empty()) source.scope = reader.scope;
    }
  }
}

// A repeated name would hide a node, and ':' and '^' mean something in an input's name.
std::vector<std::string> unique_names(const std::vector<TapeNode>& nodes) {
  UniqueNames taken;
  std::vector<std::string> names;
  for (const TapeNode& node : nodes) {
    std::string stem = as_utf8(node.scope + node.name);
    for (char& letter : stem) {
      if (letter == ':' || letter == '^') letter = '_';
    }
    names.push_back(taken.claim(stem));
  }
  return names;
}

// TensorBoard labels the edges with these.
void add_output_shapes(pbf_writer& node, const std::vector<TapeNode::Output>& outputs) {
  pbf_writer attribute(node, NodeField::attribute);
  attribute.add_string(AttributeField::key, "_output_shapes");
  pbf_writer value(attribute, AttributeField::value);
  pbf_writer list(value, AttributeField::list);
  for (const TapeNode::Output& output : outputs) {
    // Made apart, since a nested writer would leave out a scalar's empty message.
    std::string bytes;
    pbf_writer shape(bytes);
    for (const std::int64_t size : output.shape) {
      pbf_writer(shape, ShapeField::dim).add_int64(ShapeField::dim_size, size);
    }
    list.add_message(AttributeField::list_shape, bytes);
  }
}

}  // namespace

std::string encode_graph(const char* function, const GradientTape& tape) {
  std::vector<TapeNode> nodes = tape_graph(tape);
  if (nodes.empty()) fail<ValueError>(function, "the tape has recorded nothing");
  move_variables_to_readers(nodes);
  const std::vector<std::string> names = unique_names(nodes);
  std::string bytes;
  pbf_writer graph(bytes);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    pbf_writer node(graph, GraphField::node);
    node.add_string(NodeField::name, names[i]);
    node.add_string(NodeField::op, as_utf8(nodes[i].op));
    for (const auto& [source, output] : nodes[i].inputs) {
      node.add_string(NodeField::input,
                      output == 0 ? names[source] : text(names[source], ':', output));
    }
    add_output_shapes(node, nodes[i].outputs);
  }
  return bytes;
}

}  // namespace xtape::detail
