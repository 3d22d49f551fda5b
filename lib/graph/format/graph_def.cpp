// The schema is read to a fixed depth and the rest skipped, so no file can nest the reader deeper.
#include "graph/format/graph_def.hpp"

#include <algorithm>

#include "graph/format/schema.hpp"
#include "graph/format/tensor_proto.hpp"
#include "graph/format/wire.hpp"
#include "io/file.hpp"

namespace xtape::detail {
namespace {

/// Nothing for a list of anything but integers.
std::optional<Attr> integer_list(std::string_view message) {
  std::vector<std::int64_t> integers;
  for (WireReader list(message); list.next();) {
    if (list.field() != proto::attr::i) return none;
    list.integers([&](std::int64_t value) { integers.push_back(value); });
  }
  return integers;
}

std::optional<Attr> dtype_attr(std::int64_t number, std::string_view key, NodeDef& node) {
  const StoredType* type = find_data_type(number);
  // A wider type holds unsigned values, but arithmetic in it would not wrap as theirs does.
  const bool computes_in_it = key == "DstT" || (key == "T" && node.op != "Identity");
  if (type != nullptr && !(type->is_wide_unsigned && computes_in_it)) return type->dtype;
  node.foreign_dtype = data_type_name(number);
  return none;
}

std::optional<Attr> attr_value(WireReader& value, std::string_view key, NodeDef& node) {
  switch (value.field()) {
    case proto::attr::list:
      return integer_list(value.bytes());
    case proto::attr::s:
      return std::string(value.bytes());
    case proto::attr::i:
      return value.integer();
    case proto::attr::f:
      return static_cast<double>(value.real());
    case proto::attr::b:
      return value.integer() != 0;
    case proto::attr::type:
      return dtype_attr(value.integer(), key, node);
    case proto::attr::shape:
      return parse_shape(value.bytes());
    default:
      value.skip();
      return none;
  }
}

void add_attr(std::string_view entry, TensorParser& tensors, NodeDef& node) {
  const std::string_view key = bytes_field(entry, proto::entry::key);
  if (starts_with(key, "_")) return;
  for (WireReader value(bytes_field(entry, proto::entry::value)); value.next();) {
    if (value.field() == proto::attr::tensor && key == "value") {
      node.value = tensors.parse(value.bytes(), node.foreign_dtype);
    } else if (value.field() == proto::attr::func && key == "f") {
      node.callee = bytes_field(value.bytes(), proto::func::name);
      node.opaque_attrs.emplace_back(key);
    } else if (std::optional<Attr> attr = attr_value(value, key, node)) {
      node.attrs[std::string(key)] = std::move(*attr);
    } else {
      node.opaque_attrs.emplace_back(key);
    }
  }
}

NodeDef parse_node(std::string_view message, TensorParser& tensors) {
  NodeDef node;
  node.name = bytes_field(message, proto::node::name);
  node.op = bytes_field(message, proto::node::op);
  naming_part("node", node.name, [&] {
    if (node.name.empty() || node.op.empty()) refuse("a node needs a name and an op");
    for (WireReader reader(message); reader.next();) {
      if (reader.field() == proto::node::input) {
        node.inputs.emplace_back(reader.bytes());
      } else if (reader.field() == proto::node::attr) {
        add_attr(reader.bytes(), tensors, node);
      } else {
        reader.skip();
      }
    }
  });
  return node;
}

FunctionDef parse_function(std::string_view message, TensorParser& tensors) {
  FunctionDef function;
  const auto names_in_signature = [&](int field) {
    std::vector<std::string> names;
    for (const std::string_view argument :
         repeated_field(bytes_field(message, proto::function::signature), field)) {
      names.emplace_back(bytes_field(argument, proto::argument::name));
      function.has_lists |= !bytes_field(argument, proto::argument::number_attr).empty() ||
                            !bytes_field(argument, proto::argument::type_list_attr).empty();
    }
    return names;
  };
  function.parameters = names_in_signature(proto::signature::input_arg);
  function.results = names_in_signature(proto::signature::output_arg);
  for (const std::string_view node : repeated_field(message, proto::function::node_def)) {
    function.nodes.push_back(parse_node(node, tensors));
  }
  for (const std::string_view entry : repeated_field(message, proto::function::ret)) {
    function.sources[std::string(bytes_field(entry, proto::entry::key))] =
        bytes_field(entry, proto::entry::value);
  }
  for (const std::string_view entry : repeated_field(message, proto::function::control_ret)) {
    function.controls.emplace_back(bytes_field(entry, proto::entry::value));
  }
  return function;
}

void add_functions(std::string_view library, TensorParser& tensors, FunctionLibrary& functions) {
  for (const std::string_view message : repeated_field(library, proto::library::function)) {
    const std::string name(
        bytes_field(bytes_field(message, proto::function::signature), proto::signature::name));
    functions[name] =
        naming_part("function", name, [&] { return parse_function(message, tensors); });
  }
}

/// Every node in binary form has a control character: the key of its op.
bool is_binary(std::string_view bytes) {
  return std::any_of(bytes.begin(), bytes.end(), [](char letter) {
    return static_cast<unsigned char>(letter) < ' ' && (letter < '\t' || letter > '\r');
  });
}

}  // namespace

GraphDef parse_binary_graph_def(std::string_view bytes) {
  if (starts_with(bytes, "\x08\x01\x12")) {
    refuse("it is a SavedModel, not a GraphDef; freeze it with convert_variables_to_constants_v2");
  }
  GraphDef graph;
  TensorParser tensors;
  try {
    for (WireReader reader(bytes); reader.next();) {
      if (reader.field() == proto::graph::node) {
        graph.nodes.push_back(parse_node(reader.bytes(), tensors));
      } else if (reader.field() == proto::graph::library) {
        add_functions(reader.bytes(), tensors, graph.functions);
      } else if (reader.field() == proto::graph::versions) {
        graph.producer = integer_field(reader.bytes(), proto::versions::producer);
      } else {
        reader.skip();
      }
    }
  } catch (const protozero::end_of_buffer_exception&) {
    refuse("it is truncated, or not a GraphDef: a field runs past the end");
  } catch (const protozero::exception& error) {
    refuse("not a GraphDef, or corrupt: ", error.what());
  }
  if (graph.nodes.empty()) refuse("not a GraphDef: it has no nodes");
  return graph;
}

GraphDef parse_graph_def(std::string_view bytes) {
  const std::string_view text = utf8_text(bytes);
  return is_binary(bytes) ? parse_binary_graph_def(bytes)
                          : parse_binary_graph_def(text_to_binary(text));
}

}  // namespace xtape::detail
