/// \file
/// Making tensors. The C++ type gives the dtype: int is int32, float float32, double float64.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <type_traits>
#include <vector>

#include "xtape/tensor.hpp"

namespace xtape {
namespace detail {
struct LiteralAccess;
}  // namespace detail

/// Numbers written out: `2`, `{1.0, 2.5}`, `{{1, 2}, {3, 4}}`, or a `std::vector`, nested or not.
/// Its dtype is the widest of its numbers' types. Rows of different lengths are a ShapeError.
class XTAPE_API Literal {
 public:
  /// One real number.
  template <class T, IfNumber<T> = 0>
  Literal(T number) : Literal(Scalar(number)) {}
  /// One complex number.
  template <class T>
  Literal(std::complex<T> number) : Literal(Scalar(number)) {}
  /// One number of any type.
  Literal(const Scalar& number) : number_(number), dtype_(number.dtype()) {}
  /// A list of numbers, or of lists.
  Literal(std::initializer_list<Literal> items) { nest(items.begin(), items.size()); }

  /// A copy of a vector of numbers, or of vectors.
  template <class T>
  Literal(const std::vector<T>& items) {
    if constexpr (std::is_arithmetic_v<T> || detail::IsComplex<T>::value) {
      dtype_ = dtype_of<T>();
      if constexpr (detail::is_stored_as_is<T> && !std::is_same_v<T, bool>) {
        copy(items.data(), items.size());
        return;
      }
    }
    const std::vector<Literal> list(items.begin(), items.end());
    nest(list.data(), list.size());
  }

 private:
  friend struct detail::LiteralAccess;
  void nest(const Literal* items, std::size_t count);
  void copy(const void* elements, std::size_t count);

  Scalar number_ = 0;
  Tensor list_;  // undefined for one number; may be wider than dtype_, so that no digit is lost
  DType dtype_ = float32;
};

/// A tensor of the given numbers.
XTAPE_API Tensor constant(const Literal& values);

/// The same, as `dtype`. A number that it cannot hold, like 2.5 as int32, is a TypeError.
XTAPE_API Tensor constant(const Literal& values, DType dtype);

/// The same, in `shape`: one number fills it, and a list is reshaped.
XTAPE_API Tensor constant(const Literal& values, DType dtype, const Shape& shape);

/// A tensor over row-major elements that it neither copies nor ever writes. They must be aligned,
/// and stay unchanged while it lives; each bool must be 0 or 1. `release` runs when the last tensor
/// over them goes, on that thread, and not at all if this throws.
XTAPE_API Tensor from_buffer(const void* data, DType dtype, const Shape& shape,
                             std::function<void()> release = {});

/// The same, for any layout. `data` is the first element, and `strides`, which may be 0 or
/// negative, count elements.
XTAPE_API Tensor from_buffer(const void* data, DType dtype, const Shape& shape,
                             const std::vector<std::int64_t>& strides,
                             std::function<void()> release);

/// All 0, or all false.
XTAPE_API Tensor zeros(const Shape& shape, DType dtype = float32);

/// All 1, or all true.
XTAPE_API Tensor ones(const Shape& shape, DType dtype = float32);

/// Zeros in the shape of `x` and, unless another is given, its dtype.
XTAPE_API Tensor zeros_like(const Tensor& x, std::optional<DType> dtype = none);

/// Ones in the shape of `x` and, unless another is given, its dtype.
XTAPE_API Tensor ones_like(const Tensor& x, std::optional<DType> dtype = none);

/// `value` everywhere, in the dtype of its C++ type.
XTAPE_API Tensor fill(const Shape& shape, Scalar value);

/// The `n` by `n` identity matrix.
XTAPE_API Tensor eye(std::int64_t n, DType dtype = float32);

/// 0, 1, 2, ... up to but without `limit`.
XTAPE_API Tensor range(Scalar limit);

/// `start`, `start + delta`, ... up to but without `limit`, in the widest of the three types. A
/// `delta` that is 0 or leads away from `limit` is a ValueError.
XTAPE_API Tensor range(Scalar start, Scalar limit, Scalar delta = 1);

/// `num` evenly spaced values from `start` to exactly `stop`. Integer bounds give float64.
XTAPE_API Tensor linspace(Scalar start, Scalar stop, std::int64_t num);

/// How `one_hot` marks.
struct OneHotOptions {
  Scalar on_value = 1;    ///< At each index.
  Scalar off_value = 0;   ///< Everywhere else.
  int axis = -1;          ///< Where the new dimension goes.
  DType dtype = float32;  ///< The result's.
};

/// Turns each integer into `depth` values, with one of them on. An index out of range is all off.
XTAPE_API Tensor one_hot(const Tensor& indices, std::int64_t depth, OneHotOptions options = {});

}  // namespace xtape
