/// \file
/// Between xtensor and Tensor. Opt-in: it needs xtensor 0.24 or later on the include path.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/containers/xtensor.hpp>
#include <xtensor/views/xstrided_view.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xarray.hpp>
#include <xtensor/xstrided_view.hpp>
#include <xtensor/xtensor.hpp>
#endif

#include "xtape/interop/buffer.hpp"

namespace xtape {
namespace detail {

template <class E>
inline constexpr bool owns_xtensor_elements = false;
template <class T, xt::layout_type layout>
inline constexpr bool owns_xtensor_elements<xt::xarray<T, layout>> = true;
template <class T, std::size_t rank, xt::layout_type layout>
inline constexpr bool owns_xtensor_elements<xt::xtensor<T, rank, layout>> = true;

template <class List>
std::vector<std::int64_t> as_integers(const List& list) {
  std::vector<std::int64_t> integers;
  integers.reserve(list.size());
  for (const auto value : list) integers.push_back(static_cast<std::int64_t>(value));
  return integers;
}

template <class E>
Tensor tensor_over_xtensor(const E& array, const std::shared_ptr<const void>& owner) {
  return tensor_over(array.data() + array.data_offset(), as_integers(array.shape()),
                     as_integers(array.strides()), owner);
}

}  // namespace detail

/// Any xtensor expression as a Tensor that owns its elements. A temporary `xarray` or `xtensor`
/// hands them over; anything else is evaluated once. Wide unsigned integers become signed ones.
template <class E>
Tensor from_xtensor(E&& expression) {
  using T = std::remove_cv_t<typename std::decay_t<E>::value_type>;
  if constexpr (!detail::is_stored_as_is<T>) {
    const xt::xarray<T, xt::layout_type::row_major> values = std::forward<E>(expression);
    return constant(std::vector<T>(values.begin(), values.end()), dtype_of<T>(),
                    detail::as_integers(values.shape()));
  } else {
    using Owner = std::conditional_t<detail::owns_xtensor_elements<E>, E, xt::xarray<T>>;
    const auto owner = std::make_shared<const Owner>(std::forward<E>(expression));
    return detail::tensor_over_xtensor(*owner, owner);
  }
}

/// A Tensor over the elements of an xtensor container or strided view, without a copy. They must
/// stay alive and unchanged while it, any view of it, or a tape that saved it lives.
template <class E>
Tensor borrow_xtensor(const xt::xexpression<E>& array) {
  static_assert(xt::has_data_interface<E>::value, "a lazy expression needs from_xtensor");
  return detail::tensor_over_xtensor(array.derived_cast(), nullptr);
}

/// A read-only xtensor view of `x`, in any layout and without a copy, which keeps the elements
/// alive. `T` must match the dtype.
template <class T>
auto to_xtensor(const Tensor& x) {
  const T* first = detail::first_element<T>("to_xtensor", x);
  const std::vector<std::int64_t> steps = x.strides();
  xt::dynamic_shape<std::size_t> shape;
  xt::dynamic_shape<std::ptrdiff_t> strides;
  std::int64_t lowest = 0, highest = 0;
  for (std::size_t axis = 0; axis < steps.size(); ++axis) {
    const std::int64_t length = x.shape()[axis];
    shape.push_back(static_cast<std::size_t>(length));
    strides.push_back(length == 1 ? 0 : steps[axis]);  // xtensor broadcasts by this
    if (x.size() > 0) (steps[axis] < 0 ? lowest : highest) += (length - 1) * steps[axis];
  }
  const std::size_t span[] = {x.size() > 0 ? static_cast<std::size_t>(highest - lowest + 1) : 0};
  return xt::strided_view(
      xt::adapt_smart_ptr(first + lowest, span, std::make_shared<Tensor>(x)), std::move(shape),
      std::move(strides), static_cast<std::size_t>(-lowest),
      x.is_contiguous() ? xt::layout_type::row_major : xt::layout_type::dynamic);
}

}  // namespace xtape
