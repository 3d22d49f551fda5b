#include "io/stored_array.hpp"

#include <cstring>

#include "core/storage.hpp"
#include "io/fault.hpp"

namespace xtape::detail {
namespace {

// The first twelve are in DType's order.
constexpr StoredType types[] = {
    {boolean, 1, false, "b1", "BOOL", 0, 10}, {int8, 1, false, "i1", "I8", 9, 6},
    {uint8, 1, false, "u1", "U8", 8, 4},      {int16, 2, false, "i2", "I16", 11, 5},
    {int32, 4, false, "i4", "I32", 12, 3},    {int64, 8, false, "i8", "I64", 0, 9},
    {float16, 2, false, "f2", "F16", 0, 19},  {bfloat16, 2, false, "", "BF16", 0, 14},
    {float32, 4, false, "f4", "F32", 13, 1},  {float64, 8, false, "f8", "F64", 14, 2},
    {complex64, 8, false, "c8", "C64", 0, 8}, {complex128, 16, false, "c16", "", 0, 18},
    {int32, 2, true, "u2", "U16", 0, 17},     {int64, 4, true, "u4", "U32", 0, 22},
    {int64, 8, true, "u8", "U64", 0, 23}};

/// Far past any memory, and small enough that no count of bytes overflows.
constexpr std::uint64_t most_elements = std::uint64_t{1} << 56;

/// Rewrites `count` elements in place. It goes backwards, so that they may grow.
template <class From, class To, class Change>
void rewrite(char* data, std::uint64_t count, const Change& change) {
  for (std::uint64_t index = count; index-- > 0;) {
    From from;
    std::memcpy(&from, data + index * sizeof(From), sizeof(From));
    const To to = change(from);
    std::memcpy(data + index * sizeof(To), &to, sizeof(To));
  }
}

void swap_bytes(char* data, std::uint64_t bytes, std::size_t word) {
  using std::uint16_t, std::uint32_t, std::uint64_t;
  if (word == 2) {
    rewrite<uint16_t, uint16_t>(data, bytes / 2, [](auto x) { return __builtin_bswap16(x); });
  } else if (word == 4) {
    rewrite<uint32_t, uint32_t>(data, bytes / 4, [](auto x) { return __builtin_bswap32(x); });
  } else if (word == 8) {
    rewrite<uint64_t, uint64_t>(data, bytes / 8, [](auto x) { return __builtin_bswap64(x); });
  }
}

void make_signed(char* data, std::uint64_t count, std::size_t size) {
  const auto same = [](auto x) { return x; };
  if (size == 2) {
    rewrite<std::uint16_t, std::int32_t>(data, count, same);
  } else if (size == 4) {
    rewrite<std::uint32_t, std::int64_t>(data, count, same);
  } else {
    rewrite<std::uint64_t, std::uint64_t>(data, count, [](std::uint64_t x) {
      if (x > INT64_MAX) refuse("the uint64 value ", x, " does not fit in int64");
      return x;
    });
  }
}

}  // namespace

Span<const StoredType> stored_types() { return types; }

StoredArray::StoredArray(const StoredType& type, const std::vector<std::uint64_t>& dims)
    : type_(&type) {
  if (dims.size() > Shape::max_rank) {
    refuse("the rank is ", dims.size(), ", past the limit of ", Shape::max_rank);
  }
  std::uint64_t extent = 1;  // leaves out zeros, since strides must not overflow either
  for (const std::uint64_t dim : dims) {
    if (dim > most_elements / extent) refuse("the shape is too large at the dimension ", dim);
    if (dim != 0) extent *= dim;
    count_ *= dim;
    shape_.push_back(static_cast<std::int64_t>(dim));
  }
}

void StoredArray::check_fills(std::uint64_t available) const {
  if (available == bytes()) return;
  refuse(available < bytes() ? "the data is truncated" : "spare bytes follow the data",
         ": the shape ", shape_, " takes ", bytes(), " bytes, and there are ", available);
}

Tensor StoredArray::read(ReadBytes read_bytes, bool big_endian) const {
  Tensor x = allocate("load", type_->dtype, shape_);
  if (count_ == 0) return x;
  char* data = mutable_data<char>(x);
  read_bytes(data, bytes());
  if (big_endian) swap_bytes(data, bytes(), type_->size / (is_complex(type_->dtype) ? 2 : 1));
  if (type_->is_wide_unsigned) make_signed(data, count_, type_->size);
  if (type_->dtype == boolean) {
    rewrite<std::uint8_t, bool>(data, count_, [](std::uint8_t byte) { return byte != 0; });
  }
  return x;
}

std::string_view bytes_of(const Tensor& x) {
  return {data_of<char>(x), static_cast<std::size_t>(x.size()) * dtype_size(x.dtype())};
}

}  // namespace xtape::detail
