// A GraphDef in text form is translated to binary, so that one reader gives both their meaning.
#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "graph/format/graph_def.hpp"
#include "graph/format/schema.hpp"
#include "graph/format/tokens.hpp"
#include "io/fault.hpp"
#include "io/file.hpp"

namespace xtape::detail {
namespace {

constexpr int deepest = 100;  // protobuf's own limit

/// What a field holds. Those from `graph` on are messages, and those from `library` on may have
/// fields that are not listed below.
enum class Type : std::uint8_t {
  skipped,
  integer,
  boolean,
  data_type,
  single,
  real,
  bytes,
  graph,
  versions,
  node,
  entry,
  attr,
  list,
  shape,
  dim,
  tensor,
  library,
  function,
  signature,
  argument,
  source,
  func
};

struct Field {
  Type owner;
  std::string_view name;
  Type type = Type::skipped;
  int number = 0;
};

constexpr Field fields[] = {
    {Type::graph, "node", Type::node, proto::graph::node},
    {Type::node, "name", Type::bytes, proto::node::name},
    {Type::node, "op", Type::bytes, proto::node::op},
    {Type::node, "input", Type::bytes, proto::node::input},
    {Type::node, "attr", Type::entry, proto::node::attr},
    {Type::entry, "key", Type::bytes, proto::entry::key},
    {Type::entry, "value", Type::attr, proto::entry::value},
    {Type::attr, "list", Type::list, proto::attr::list},
    {Type::attr, "s", Type::bytes, proto::attr::s},
    {Type::attr, "i", Type::integer, proto::attr::i},
    {Type::attr, "f", Type::single, proto::attr::f},
    {Type::attr, "b", Type::boolean, proto::attr::b},
    {Type::attr, "type", Type::data_type, proto::attr::type},
    {Type::attr, "shape", Type::shape, proto::attr::shape},
    {Type::attr, "tensor", Type::tensor, proto::attr::tensor},
    {Type::shape, "dim", Type::dim, proto::shape::dim},
    {Type::shape, "unknown_rank", Type::boolean, proto::shape::unknown_rank},
    {Type::dim, "size", Type::integer, proto::dim::size},
    {Type::tensor, "dtype", Type::data_type, proto::tensor::dtype},
    {Type::tensor, "tensor_shape", Type::shape, proto::tensor::tensor_shape},
    {Type::tensor, "tensor_content", Type::bytes, proto::tensor::tensor_content},
    {Type::tensor, "float_val", Type::single, proto::tensor::float_val},
    {Type::tensor, "double_val", Type::real, proto::tensor::double_val},
    {Type::tensor, "int_val", Type::integer, proto::tensor::int_val},
    {Type::tensor, "scomplex_val", Type::single, proto::tensor::scomplex_val},
    {Type::tensor, "int64_val", Type::integer, proto::tensor::int64_val},
    {Type::tensor, "bool_val", Type::boolean, proto::tensor::bool_val},
    {Type::tensor, "dcomplex_val", Type::real, proto::tensor::dcomplex_val},
    {Type::tensor, "half_val", Type::integer, proto::tensor::half_val},
    {Type::tensor, "uint32_val", Type::integer, proto::tensor::uint32_val},
    {Type::tensor, "uint64_val", Type::integer, proto::tensor::uint64_val},
    {Type::graph, "versions", Type::versions, proto::graph::versions},
    {Type::versions, "producer", Type::integer, proto::versions::producer},
    {Type::graph, "library", Type::library, proto::graph::library},
    {Type::library, "function", Type::function, proto::library::function},
    {Type::function, "signature", Type::signature, proto::function::signature},
    {Type::function, "node_def", Type::node, proto::function::node_def},
    {Type::function, "ret", Type::source, proto::function::ret},
    {Type::function, "control_ret", Type::source, proto::function::control_ret},
    {Type::signature, "name", Type::bytes, proto::signature::name},
    {Type::signature, "input_arg", Type::argument, proto::signature::input_arg},
    {Type::signature, "output_arg", Type::argument, proto::signature::output_arg},
    {Type::argument, "name", Type::bytes, proto::argument::name},
    {Type::argument, "number_attr", Type::bytes, proto::argument::number_attr},
    {Type::argument, "type_list_attr", Type::bytes, proto::argument::type_list_attr},
    {Type::source, "key", Type::bytes, proto::entry::key},
    {Type::source, "value", Type::bytes, proto::entry::value},
    {Type::attr, "placeholder", Type::bytes, proto::attr::placeholder},
    {Type::attr, "func", Type::func, proto::attr::func},
    {Type::func, "name", Type::bytes, proto::func::name},
    // These are listed only so that a misspelt field is not skipped with them.
    {Type::graph, "version"},
    {Type::graph, "debug_info"},
    {Type::versions, "min_consumer"},
    {Type::versions, "bad_consumers"},
    {Type::node, "device"},
    {Type::node, "experimental_debug_info"},
    {Type::node, "experimental_type"},
    {Type::dim, "name"},
    {Type::tensor, "version_number"},
    {Type::tensor, "string_val"},
    {Type::tensor, "resource_handle_val"},
    {Type::tensor, "variant_val"},
    {Type::tensor, "float8_val"}};

constexpr Field inside_skipped = {Type::skipped, ""};

class Translator {
 public:
  explicit Translator(std::string_view text) : tokens_(text) {}

  std::string graph() {
    std::string binary;
    while (!tokens_.at_end()) field(Type::graph, 0, binary);
    return binary;
  }

 private:
  const Field& field_name(Type owner) {
    const std::string_view name = tokens_.word();
    if (owner == Type::skipped) return inside_skipped;
    if (owner == Type::list) owner = Type::attr;  // a list repeats an attribute's fields
    for (const Field& field : fields) {
      if (field.owner == owner && field.name == name) return field;
    }
    if (owner >= Type::library) return inside_skipped;
    tokens_.unexpected("a field that a GraphDef has here");
  }

  void field(Type owner, int depth, std::string& binary) {
    const Field& found = field_name(owner);
    const bool has_colon = tokens_.accept(':');
    if (!has_colon && found.type != Type::skipped && found.type < Type::graph) tokens_.expect(':');
    if (!tokens_.accept('[')) {
      value(found, depth, binary);
    } else if (!tokens_.accept(']')) {
      do {
        value(found, depth, binary);
      } while (tokens_.accept(','));
      tokens_.expect(']');
    }
    if (!tokens_.accept(',')) tokens_.accept(';');
  }

  void value(const Field& field, int depth, std::string& binary) {
    protozero::pbf_writer writer(binary);
    const auto number = static_cast<protozero::pbf_tag_type>(field.number);
    switch (field.type) {
      case Type::skipped:
        return skip_value(depth);
      case Type::integer:
        return writer.add_int64(number, tokens_.integer());
      case Type::boolean:
        return writer.add_bool(number, tokens_.boolean());
      case Type::data_type:
        return writer.add_int64(number, data_type());
      case Type::single:
        return writer.add_float(number, static_cast<float>(tokens_.real()));
      case Type::real:
        return writer.add_double(number, tokens_.real());
      case Type::bytes:
        return writer.add_bytes(number, tokens_.string());
      default:
        return writer.add_message(number, message(field.type, depth + 1));
    }
  }

  void skip_value(int depth) {
    if (tokens_.peek() == '{' || tokens_.peek() == '<') {
      message(Type::skipped, depth + 1);
    } else if (tokens_.at_string()) {
      tokens_.string();
    } else {
      tokens_.word();
    }
  }

  std::string message(Type type, int depth) {
    if (depth > deepest) refuse("messages nest deeper than the limit of ", deepest);
    const char closer = tokens_.accept('<') ? '>' : '}';
    if (closer == '}') tokens_.expect('{');
    std::string binary;
    while (!tokens_.accept(closer)) field(type, depth, binary);
    return binary;
  }

  /// A name that is newer than the list gets the number after it, which no dtype has.
  std::int64_t data_type() {
    if (tokens_.peek() != 'D') return tokens_.integer();
    std::string_view name = tokens_.word();
    if (!starts_with(name, "DT_")) tokens_.unexpected("a DataType");
    name.remove_prefix(3);
    name = name.substr(0, name.rfind("_REF"));
    return std::find(std::begin(proto::data_types), std::end(proto::data_types), name) -
           std::begin(proto::data_types);
  }

  Tokens tokens_;
};

}  // namespace

std::string text_to_binary(std::string_view text) { return Translator(text).graph(); }

}  // namespace xtape::detail
