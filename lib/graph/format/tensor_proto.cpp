#include "graph/format/tensor_proto.hpp"

#include <algorithm>
#include <cstring>

#include "core/storage.hpp"
#include "graph/format/schema.hpp"
#include "graph/format/wire.hpp"

namespace xtape::detail {
namespace {

// One value for a whole shape is a view, and takes no memory until an op runs on it.
constexpr std::uint64_t largest_constant = std::uint64_t{1} << 31;
constexpr std::uint64_t most_repeated_bytes = std::uint64_t{1} << 28;

/// The repeated field that holds elements of this type.
int values_field(const StoredType& type) {
  using namespace proto::tensor;
  if (type.is_wide_unsigned && type.size > 2) return type.size == 4 ? uint32_val : uint64_val;
  constexpr int fields[dtype_count] = {bool_val,  int_val,    int_val,      int_val,
                                       int_val,   int64_val,  half_val,     half_val,
                                       float_val, double_val, scomplex_val, dcomplex_val};
  return fields[static_cast<int>(type.dtype)];
}

/// The listed values, as `tensor_content` would hold them.
std::string listed_values(std::string_view message, const StoredType& type) {
  const DType part = real_dtype(type.dtype);
  std::string bytes;
  for (WireReader reader(message); reader.next();) {
    if (reader.field() <= proto::tensor::tensor_content ||
        reader.field() > proto::tensor::uint64_val) {
      reader.skip();
    } else if (reader.field() != values_field(type)) {
      refuse("its values are not of its dtype, ", type.dtype);
    } else if (contains(wide_floats, part)) {
      bytes += reader.floats(dtype_size(part));
    } else {
      reader.integers([&](std::int64_t value) {
        if (type.dtype == boolean) value = value != 0;
        bytes.append(reinterpret_cast<const char*>(&value), type.size);
      });
    }
  }
  return bytes;
}

/// Reads `values`, and then their last `element_size` bytes again until the array is full.
Tensor filled(const StoredArray& array, std::string_view values, std::size_t element_size) {
  return array.read([&](void* to, std::uint64_t count) {
    values.copy(static_cast<char*>(to), values.size());
    char* run = static_cast<char*>(to) + values.size() - element_size;
    const std::uint64_t length = count - values.size() + element_size;
    for (std::uint64_t done = element_size; done < length; done *= 2) {
      std::memcpy(run + done, run, std::min(done, length - done));
    }
  });
}

std::int64_t without_reference(std::int64_t number) {
  return number > proto::reference_offset ? number - proto::reference_offset : number;
}

}  // namespace

const StoredType* find_data_type(std::int64_t number) {
  number = without_reference(number);
  if (number < 0 || number > proto::reference_offset) return nullptr;
  return find_stored_type(&StoredType::graph_def, static_cast<int>(number));
}

std::string data_type_name(std::int64_t number) {
  const auto index = static_cast<std::size_t>(without_reference(number));
  return index < std::size(proto::data_types) ? text("DT_", proto::data_types[index])
                                              : "an unknown dtype";
}

std::optional<std::vector<std::int64_t>> parse_shape(std::string_view message) {
  std::vector<std::int64_t> dims;
  bool unknown_rank = false;
  for (WireReader shape(message); shape.next();) {
    if (shape.field() == proto::shape::dim) {
      dims.push_back(integer_field(shape.bytes(), proto::dim::size));
    } else if (shape.field() == proto::shape::unknown_rank) {
      unknown_rank = shape.integer() != 0;
    } else {
      shape.skip();
    }
  }
  return unknown_rank ? none : std::optional(std::move(dims));
}

Tensor TensorParser::parse(std::string_view message, std::string& foreign_dtype) {
  const std::int64_t number = integer_field(message, proto::tensor::dtype);
  const StoredType* type = find_data_type(number);
  if (type == nullptr) {
    foreign_dtype = data_type_name(number);
    return {};
  }
  const auto dims = parse_shape(bytes_field(message, proto::tensor::tensor_shape));
  if (!dims || std::any_of(dims->begin(), dims->end(), [](std::int64_t dim) { return dim < 0; })) {
    refuse("the shape of its value is not fully known");
  }
  const StoredArray array(*type, {dims->begin(), dims->end()});
  const std::string_view content = bytes_field(message, proto::tensor::tensor_content);
  if (content.empty()) return expand(*type, array, listed_values(message, *type));
  array.check_fills(content.size());
  return filled(array, content, type->size);
}

Tensor TensorParser::expand(const StoredType& type, const StoredArray& array, std::string values) {
  if (values.size() % type.size != 0) refuse("its last value is truncated");
  if (values.size() > array.bytes() && array.count() > 0) {
    refuse("it has ", values.size() / type.size, " values for the shape ", array.shape());
  }
  if (array.bytes() > largest_constant) {
    refuse("the shape ", array.shape(), " takes more than the limit of ", largest_constant,
           " bytes");
  }
  if (values.empty()) values.assign(type.size, '\0');
  if (values.size() == type.size && array.count() > 1) {
    const Strides zeros(std::vector<std::int64_t>(array.shape().size()));
    return view(filled(StoredArray(type, {}), values, type.size), array.shape(), zeros);
  }
  if (array.count() > 0) repeated_bytes_ += array.bytes() - values.size();
  if (repeated_bytes_ > most_repeated_bytes) {
    refuse("the graph's repeated values pass the limit of ", most_repeated_bytes, " bytes");
  }
  return filled(array, values, type.size);
}

}  // namespace xtape::detail
