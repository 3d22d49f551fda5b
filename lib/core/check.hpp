// Error messages, and the checks that most ops share. `function` is the name that the user called.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "core/dtypes.hpp"
#include "xtape/tensor.hpp"

namespace xtape::detail {

/// One piece of a message. It is cheap to make, and is turned into text out of line.
class Piece {
 public:
  Piece(const char* text) : Piece(std::string_view(text)) {}
  Piece(const std::string& text) : Piece(std::string_view(text)) {}
  Piece(std::string_view text)
      : kind_(Kind::text),
        pointer_(text.data()),
        integer_(static_cast<std::int64_t>(text.size())) {}
  Piece(char letter) : kind_(Kind::letter), integer_(letter) {}
  Piece(DType dtype) : Piece(dtype_name(dtype)) {}
  Piece(const Shape& shape) : kind_(Kind::shape), pointer_(&shape) {}
  Piece(const Scalar& number) : kind_(Kind::scalar), pointer_(&number) {}
  Piece(double number) : kind_(Kind::real), integer_(same_bits<std::int64_t>(number)) {}
  template <class I, IfInteger<I> = 0>
  Piece(I number)
      : kind_(std::is_signed_v<I> ? Kind::integer : Kind::natural),
        integer_(static_cast<std::int64_t>(number)) {}

  void append_to(std::string& text) const;

 private:
  enum class Kind : std::uint8_t { text, letter, integer, natural, real, scalar, shape };
  Kind kind_;
  const void* pointer_ = nullptr;
  std::int64_t integer_ = 0;
};

/// The pieces one after another. No locale affects it.
std::string join(std::initializer_list<Piece> pieces);

template <class... Pieces>
std::string text(const Pieces&... pieces) {
  return join({pieces...});
}

/// Defined for each kind of Error.
template <class Kind>
[[noreturn]] void throw_error(Piece function, std::initializer_list<Piece> pieces);

/// `fail<ShapeError>("add", "shapes ", a, " and ", b, " do not broadcast")`.
template <class Kind, class... Pieces>
[[noreturn]] __attribute__((cold)) void fail(Piece function, const Pieces&... pieces) {
  throw_error<Kind>(function, {pieces...});
}

[[noreturn]] void throw_wrong_dtype(const char* function, DType got, DTypeSet allowed,
                                    const char* argument);
[[noreturn]] void throw_mixed_dtypes(const char* function, DType first, DType second,
                                     const char* arguments);

inline void check_defined(const char* function, const Tensor& x) {
  if (!x.defined()) throw_undefined(function);
}

/// A TypeError that lists `allowed`, unless `dtype` is in it.
inline void check_dtype(const char* function, DType dtype, DTypeSet allowed,
                        const char* argument = "the dtype") {
  if (!contains(allowed, dtype)) throw_wrong_dtype(function, dtype, allowed, argument);
}

/// A TypeError that names both dtypes and suggests `cast`, unless they agree.
inline void check_same_dtype(const char* function, const Tensor& x, const Tensor& y,
                             const char* arguments = "x and y") {
  if (x.dtype() != y.dtype()) throw_mixed_dtypes(function, x.dtype(), y.dtype(), arguments);
}

/// The axis counted from the front, or a ShapeError if it is not in [-rank, rank).
int normalize_axis(const char* function, std::int64_t axis, int rank);

/// Bit i stands for axis i.
using AxisSet = std::uint64_t;

/// The axes as a set. One that is out of range or repeated is a ShapeError.
AxisSet axis_set(const char* function, const Axes& axes, int rank);

/// The number of elements. A negative dimension, or an overflow, is a ShapeError.
std::int64_t checked_size(const char* function, const Shape& shape);

/// NumPy's broadcast of two shapes, or a ShapeError.
Shape broadcast_shapes(const char* function, const Shape& a, const Shape& b);

/// Whether broadcasting can make `from` into `to`.
bool broadcasts_to(const Shape& from, const Shape& to);

/// Dimensions [begin, end) of `shape`.
Shape subshape(const Shape& shape, std::size_t begin, std::size_t end);

/// The dimensions of `a`, then those of `b`.
Shape joined(Shape a, const Shape& b);

/// The product of dimensions [begin, end) of a tensor's shape.
inline std::int64_t product(const Shape& shape, std::size_t begin, std::size_t end) {
  std::int64_t result = 1;
  for (std::size_t axis = begin; axis < end; ++axis) result *= shape[axis];
  return result;
}

}  // namespace xtape::detail
