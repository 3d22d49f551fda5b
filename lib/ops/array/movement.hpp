// The loops that the array ops share. They go by element size, but for those that add.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/region.hpp"
#include "core/span.hpp"

namespace xtape::detail {

/// What moving one byte costs, for `parallel_for`.
inline constexpr double nanoseconds_a_byte = 0.04;

inline std::int64_t element_size(const Tensor& x) {
  return static_cast<std::int64_t>(dtype_size(node(x).dtype));
}

/// The address of the element `offset` places after the first.
inline char* address(const Tensor& x, std::int64_t offset = 0) {
  return mutable_data<char>(x) + offset * element_size(x);
}

/// Calls `f(size)`, where `size` is a compile-time constant if `bytes` is that of a dtype, so that
/// a `memcpy` of it is one move.
template <class F>
void with_size(std::int64_t bytes, const F& f) {
  switch (bytes) {
    case 1:
      return f(std::integral_constant<std::size_t, 1>{});
    case 2:
      return f(std::integral_constant<std::size_t, 2>{});
    case 4:
      return f(std::integral_constant<std::size_t, 4>{});
    case 8:
      return f(std::integral_constant<std::size_t, 8>{});
    case 16:
      return f(std::integral_constant<std::size_t, 16>{});
    default:
      return f(static_cast<std::size_t>(bytes));
  }
}

/// Writes `value` all over the new tensor `out`. A TypeError if its dtype cannot hold the value.
void fill_with(const char* function, const Tensor& out, const Scalar& value);

/// Copies one region to another of the same shape, which lies in the new tensor `to`.
void copy_region(const Tensor& to, const Region& target, const Tensor& from, const Region& source);

/// to[i] += from[i], for `count` contiguous floats or complex numbers.
void add_run(void* to, const void* from, DType dtype, std::int64_t count);

/// Adds `from`, which broadcasts to it, to a region of `to`.
void add_to_region(const Tensor& to, const Region& target, const Tensor& from);

/// One straight run through each of a few arrays, in elements.
struct Run {
  static constexpr std::size_t most_arrays = 3;
  std::int64_t length;
  std::int64_t offsets[most_arrays], strides[most_arrays];
};

/// Covers arrays of one shape with runs, in parallel if that pays.
void for_each_run(const Shape& shape, Span<const Strides> arrays, double nanoseconds_each,
                  FunctionRef<void(const Run&)> body);

}  // namespace xtape::detail
