// What the interop headers share.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "xtape/creation.hpp"

namespace xtape::detail {

/// The first element of `x`, in any layout. A TypeError from `function` unless it is a `T`.
template <class T>
const T* first_element(const char* function, const Tensor& x) {
  static_assert(is_stored_as_is<T>, "no dtype is stored as T");
  if (!x.defined()) throw_undefined(function);
  if (x.dtype() != dtype_of<T>()) {
    throw TypeError(std::string(function) + ": expected " + dtype_name(dtype_of<T>()) + ", got " +
                    dtype_name(x.dtype()) + "; convert the tensor with cast");
  }
  return static_cast<const T*>(x.raw_data());
}

/// A tensor over strided elements, which keeps `owner`, if there is one, alive.
template <class T>
Tensor tensor_over(const T* first, const Shape& shape, const std::vector<std::int64_t>& strides,
                   const std::shared_ptr<const void>& owner) {
  static_assert(is_stored_as_is<T>, "no dtype is stored as T");
  return from_buffer(first, dtype_of<T>(), shape, strides, [owner] {});
}

}  // namespace xtape::detail
