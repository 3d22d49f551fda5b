// Arrays as files hold them: the element types of every format, and the step from bytes to Tensor.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/span.hpp"
#include "xtape/tensor.hpp"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are read as little-endian memory");

namespace xtape::detail {

/// An element type, and what each format calls it: "" or 0 if it has none.
struct StoredType {
  DType dtype;  // what it loads as
  std::size_t size;
  bool is_wide_unsigned;
  std::string_view npy, safetensors;
  int idx, graph_def;
};

Span<const StoredType> stored_types();

/// The type that a format calls `code`, or null: `find_stored_type(&StoredType::npy, "f4")`.
template <class Code>
const StoredType* find_stored_type(Code StoredType::*format, const std::common_type_t<Code>& code) {
  for (const StoredType& type : stored_types()) {
    if (type.*format == code && code != Code()) return &type;
  }
  return nullptr;
}

/// The type that a dtype is saved as.
inline const StoredType& stored_type(DType dtype) {
  return stored_types()[static_cast<std::size_t>(dtype)];
}

/// Fills `to` with the next `count` bytes of an array, or refuses.
using ReadBytes = FunctionRef<void(void* to, std::uint64_t count)>;

/// What a header says of an array.
class StoredArray {
 public:
  /// Refuses a rank or a size that no tensor can have.
  StoredArray(const StoredType& type, const std::vector<std::uint64_t>& dims);

  const Shape& shape() const { return shape_; }
  std::uint64_t count() const { return count_; }
  std::uint64_t bytes() const { return count_ * type_->size; }

  /// Refuses unless the elements take exactly the `available` bytes.
  void check_fills(std::uint64_t available) const;

  /// Reads the elements straight into a new tensor. The caller has bounded `bytes()`.
  Tensor read(ReadBytes read_bytes, bool big_endian = false) const;

 private:
  const StoredType* type_;
  Shape shape_;
  std::uint64_t count_ = 1;
};

/// The elements of a contiguous tensor.
std::string_view bytes_of(const Tensor& x);

}  // namespace xtape::detail
