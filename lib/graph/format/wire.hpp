// The fields of a protocol buffer, read with their wire types checked. protozero only asserts them.
#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

#include "io/fault.hpp"

namespace xtape::detail {

class WireReader {
 public:
  using Wire = protozero::pbf_wire_type;

  explicit WireReader(std::string_view message) : reader_(message.data(), message.size()) {}

  /// Moves to the next field, which must then be read or skipped. False at the end.
  bool next() { return reader_.next(); }
  int field() const { return static_cast<int>(reader_.tag()); }
  void skip() { reader_.skip(); }

  std::int64_t integer() { return expect(Wire::varint).get_int64(); }
  float real() { return expect(Wire::fixed32).get_float(); }
  std::string_view bytes() {
    const protozero::data_view view = expect(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  /// Calls `take` with each integer of a repeated field, packed or not.
  template <class Take>
  void integers(const Take& take) {
    if (reader_.wire_type() != Wire::length_delimited) return take(integer());
    const std::string_view packed = bytes();
    const char* end = packed.data() + packed.size();
    for (const char* at = packed.data(); at != end;) {
      take(static_cast<std::int64_t>(protozero::decode_varint(&at, end)));
    }
  }

  /// The bytes of a repeated field of floats that are `size` wide, packed or not.
  std::string_view floats(std::size_t size) {
    if (reader_.wire_type() == Wire::length_delimited) return bytes();
    const char* first = expect(size == 4 ? Wire::fixed32 : Wire::fixed64).data().data();
    skip();
    return {first, size};
  }

 private:
  protozero::pbf_reader& expect(Wire wire) {
    if (reader_.wire_type() != wire) {
      refuse("not a GraphDef, or corrupt: field ", field(), " has the wrong wire type");
    }
    return reader_;
  }

  protozero::pbf_reader reader_;
};

/// The last occurrence of a field, read by `read`, or else its default.
template <class Value>
Value last_field(std::string_view message, int field, Value (WireReader::*read)()) {
  Value value = {};
  for (WireReader reader(message); reader.next();) {
    if (reader.field() == field) {
      value = (reader.*read)();
    } else {
      reader.skip();
    }
  }
  return value;
}

inline std::int64_t integer_field(std::string_view message, int field) {
  return last_field(message, field, &WireReader::integer);
}

inline std::string_view bytes_field(std::string_view message, int field) {
  return last_field(message, field, &WireReader::bytes);
}

/// Each occurrence of a field that holds bytes or a message.
inline std::vector<std::string_view> repeated_field(std::string_view message, int field) {
  std::vector<std::string_view> values;
  for (WireReader reader(message); reader.next();) {
    if (reader.field() == field) {
      values.push_back(reader.bytes());
    } else {
      reader.skip();
    }
  }
  return values;
}

}  // namespace xtape::detail
