// TensorProto and TensorShapeProto.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/stored_array.hpp"

namespace xtape::detail {

/// The element type of a DataType, or null if xtape has none.
const StoredType* find_data_type(std::int64_t number);

/// "DT_STRING".
std::string data_type_name(std::int64_t number);

/// The dimensions, with -1 for unknown ones, or nothing for an unknown rank.
std::optional<std::vector<std::int64_t>> parse_shape(std::string_view message);

/// Reads the constants of one graph, and bounds what their repeated values expand to.
class TensorParser {
 public:
  /// An undefined tensor if xtape lacks the dtype, whose name is then put in `foreign_dtype`.
  Tensor parse(std::string_view message, std::string& foreign_dtype);

 private:
  Tensor expand(const StoredType& type, const StoredArray& array, std::string values);

  std::uint64_t repeated_bytes_ = 0;
};

}  // namespace xtape::detail
