// Tensors from numbers that the program already has: literals and buffers.
#include <utility>

#include "core/check.hpp"
#include "ops/array/movement.hpp"
#include "xtape/creation.hpp"

namespace xtape {
namespace detail {

struct LiteralAccess {
  static const Scalar& number(const Literal& values) { return values.number_; }
  static const Tensor& list(const Literal& values) { return values.list_; }
  static DType dtype(const Literal& values) { return values.dtype_; }
};

namespace {

// A dtype that holds every value of both.
DType lossless(DType a, DType b) {
  if (a == b) return a;
  const DType wide = wider(a, b);
  return is_complex(wide) ? complex128 : is_float(wide) ? float64 : int64;
}

// Converts one element at a time, so that one that does not fit is named.
template <class Wide>
void store_checked(const Tensor& out, const Tensor& list) {
  const Tensor wide = converted(list, dtype_of<Wide>());
  for (std::int64_t i = 0; i < node(out).size; ++i) {
    store_scalar("constant", data_of<Wide>(wide)[i], node(out).dtype, address(out, i));
  }
}

Tensor list_as(const Tensor& list, DType dtype) {
  const DType stored = node(list).dtype;
  if (stored == dtype) return alias(list);
  if (is_complex(dtype) || (is_float(dtype) && !is_complex(stored))) return converted(list, dtype);
  Tensor out = allocate_like(list, dtype);
  if (is_complex(stored)) {
    store_checked<std::complex<double>>(out, list);
  } else if (is_float(stored)) {
    store_checked<double>(out, list);
  } else {
    store_checked<std::int64_t>(out, list);
  }
  return out;
}

void check_address(const void* data, DType dtype, std::int64_t size) {
  if (size == 0) return;
  if (data == nullptr) fail<ValueError>("from_buffer", "expected ", size, " elements, got null");
  const std::size_t alignment = dtype_size(real_dtype(dtype));
  if (reinterpret_cast<std::uintptr_t>(data) % alignment != 0) {
    fail<ValueError>("from_buffer", "the address of ", dtype, " elements must be a multiple of ",
                     alignment);
  }
}

}  // namespace
}  // namespace detail

using namespace detail;

void Literal::nest(const Literal* items, std::size_t count) {
  const Shape of_number;
  const auto shape_of = [&](const Literal& item) -> const Shape& {
    return item.list_.defined() ? item.list_.shape() : of_number;
  };
  const auto stored_as = [](const Literal& item) {
    return item.list_.defined() ? item.list_.dtype() : item.dtype_;
  };
  const Shape& row = count > 0 ? shape_of(items[0]) : of_number;
  if (count > 0) dtype_ = items[0].dtype_;
  DType stored = count > 0 ? stored_as(items[0]) : dtype_;
  for (const Literal& item : Span<const Literal>(items, count)) {
    if (shape_of(item) != row) {
      fail<ShapeError>("constant", "all rows must have the same shape, got ", row, " and ",
                       shape_of(item));
    }
    dtype_ = wider(dtype_, item.dtype_);
    stored = lossless(stored, stored_as(item));
  }
  list_ = allocate("constant", stored, joined({count}, row));
  const std::int64_t row_size = product(row, 0, row.size());
  std::int64_t at = 0;
  for (const Literal& item : Span<const Literal>(items, count)) {
    if (item.list_.defined()) {
      convert(address(list_, at), stored, data_of(item.list_), stored_as(item), row_size);
    } else {
      store_scalar("constant", item.number_, stored, address(list_, at));
    }
    at += row_size;
  }
}

void Literal::copy(const void* elements, std::size_t count) {
  list_ = allocate("constant", dtype_, {count});
  if (count > 0) std::memcpy(mutable_data(list_), elements, count * dtype_size(dtype_));
}

Tensor constant(const Literal& values) { return constant(values, LiteralAccess::dtype(values)); }

Tensor constant(const Literal& values, DType dtype) {
  const Tensor& list = LiteralAccess::list(values);
  if (list.defined()) return list_as(list, dtype);
  return scalar_tensor("constant", LiteralAccess::number(values), dtype);
}

Tensor constant(const Literal& values, DType dtype, const Shape& shape) {
  const Tensor& list = LiteralAccess::list(values);
  if (!list.defined()) {
    Tensor out = allocate("constant", dtype, shape);
    fill_with("constant", out, LiteralAccess::number(values));
    return out;
  }
  const std::int64_t size = checked_size("constant", shape);
  if (size != list.size()) {
    fail<ShapeError>("constant", "shape ", shape, " takes ", size, " values, got ", list.size());
  }
  return contiguous_view(list_as(list, dtype), shape);
}

Tensor from_buffer(const void* data, DType dtype, const Shape& shape,
                   std::function<void()> release) {
  check_address(data, dtype, checked_size("from_buffer", shape));
  return borrow("from_buffer", data, dtype, shape, std::move(release));
}

Tensor from_buffer(const void* data, DType dtype, const Shape& shape,
                   const std::vector<std::int64_t>& strides, std::function<void()> release) {
  if (strides.size() != shape.size()) {
    fail<ShapeError>("from_buffer", "shape ", shape, " takes ", shape.size(), " strides, got ",
                     strides.size());
  }
  const std::int64_t size = checked_size("from_buffer", shape);
  if (size == 0) return from_buffer(data, dtype, shape, std::move(release));
  check_address(data, dtype, size);
  constexpr std::int64_t farthest = std::int64_t{1} << 52;  // beyond any address space
  Strides steps(strides);
  std::int64_t lowest = 0, highest = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) steps[axis] = 0;
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(shape[axis] - 1, steps[axis], &reach) || reach > farthest ||
        reach < -farthest) {
      fail<ShapeError>("from_buffer", "strides ", Shape(strides), " overflow with shape ", shape);
    }
    (reach < 0 ? lowest : highest) += reach;
  }
  const char* first =
      static_cast<const char*>(data) + lowest * static_cast<std::int64_t>(dtype_size(dtype));
  const Tensor span =
      borrow("from_buffer", first, dtype, {highest - lowest + 1}, std::move(release));
  return view(span, shape, steps, -lowest);
}

}  // namespace xtape
