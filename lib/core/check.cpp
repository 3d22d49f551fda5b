#include "core/check.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <ostream>
#include <type_traits>

#include "core/observed.hpp"
#include "core/refusals.hpp"

namespace xtape {

const char* dtype_name(DType dtype) {
  static constexpr const char* names[] = {"bool",    "int8",    "uint8",     "int16",
                                          "int32",   "int64",   "float16",   "bfloat16",
                                          "float32", "float64", "complex64", "complex128"};
  const auto index = static_cast<int>(dtype);
  return index < detail::dtype_count ? names[index] : "an unknown dtype";
}

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << dtype_name(dtype); }

namespace detail {
namespace {

__thread std::uint64_t refusals = 0;

template <class T>
void append_number(std::string& text, T number) {
  char digits[32];
  text.append(digits, std::to_chars(digits, digits + sizeof digits, number).ptr);
}

void append_scalar(std::string& text, const Scalar& number) {
  if (!is_differentiable(number.dtype())) return append_number(text, number.integer());
  if (number.dtype() == float32) return append_number(text, static_cast<float>(number.real()));
  append_number(text, number.real());
  if (is_complex(number.dtype())) {
    if (!std::signbit(number.imag())) text += '+';
    append_number(text, number.imag());
    text += 'j';
  }
}

}  // namespace

void Piece::append_to(std::string& text) const {
  switch (kind_) {
    case Kind::text:
      text.append(static_cast<const char*>(pointer_), integer_);
      return;
    case Kind::letter:
      return text.push_back(static_cast<char>(integer_));
    case Kind::integer:
      return append_number(text, integer_);
    case Kind::natural:
      return append_number(text, static_cast<std::uint64_t>(integer_));
    case Kind::real:
      return append_number(text, same_bits<double>(integer_));
    case Kind::scalar:
      return append_scalar(text, *static_cast<const Scalar*>(pointer_));
    case Kind::shape:
      text += '[';
      for (const std::int64_t dim : *static_cast<const Shape*>(pointer_)) {
        if (text.back() != '[') text += ", ";
        append_number(text, dim);
      }
      text += ']';
  }
}

std::string join(std::initializer_list<Piece> pieces) {
  std::string result;
  for (const Piece& piece : pieces) piece.append_to(result);
  return result;
}

void note_refusal() {
  if (thread_has_tracer) ++refusals;
}

std::uint64_t refusal_count() { return refusals; }

template <class Kind>
void throw_error(Piece function, std::initializer_list<Piece> pieces) {
  if constexpr (std::is_same_v<Kind, ValueError>) note_refusal();
  throw Kind(join({function, ": ", join(pieces)}));
}

template void throw_error<TypeError>(Piece, std::initializer_list<Piece>);
template void throw_error<ShapeError>(Piece, std::initializer_list<Piece>);
template void throw_error<ValueError>(Piece, std::initializer_list<Piece>);
template void throw_error<GradientError>(Piece, std::initializer_list<Piece>);
template void throw_error<IoError>(Piece, std::initializer_list<Piece>);
template void throw_error<MemoryError>(Piece, std::initializer_list<Piece>);

void throw_undefined(const char* function) {
  fail<ValueError>(function, "expected a tensor, got an undefined one");
}

void throw_wrong_dtype(const char* function, DType got, DTypeSet allowed, const char* argument) {
  std::string names;
  for (int index = 0; index < dtype_count; ++index) {
    if (!contains(allowed, static_cast<DType>(index))) continue;
    if (!names.empty()) names += (allowed >> (index + 1)) == 0 ? " or " : ", ";
    names += dtype_name(static_cast<DType>(index));
  }
  fail<TypeError>(function, argument, " must be ", names, ", got ", got);
}

void throw_mixed_dtypes(const char* function, DType first, DType second, const char* arguments) {
  fail<TypeError>(function, arguments, " must have the same dtype, got ", first, " and ", second,
                  "; convert one with cast");
}

int normalize_axis(const char* function, std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    if (rank == 0) fail<ShapeError>(function, "axis ", axis, " is out of range: a scalar has none");
    fail<ShapeError>(function, "axis ", axis, " is out of range for rank ", rank, ", expected ",
                     -rank, " to ", rank - 1);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

AxisSet axis_set(const char* function, const Axes& axes, int rank) {
  if (axes.is_all()) return (AxisSet{1} << rank) - 1;
  AxisSet set = 0;
  for (const std::int64_t axis : axes) {
    const int position = normalize_axis(function, axis, rank);
    if (((set >> position) & 1) != 0) {
      fail<ShapeError>(function, "axis ", position, " is repeated; expected each axis once");
    }
    set |= AxisSet{1} << position;
  }
  return set;
}

std::int64_t checked_size(const char* function, const Shape& shape) {
  // Zeros are left out of the product, so that strides cannot overflow either, and the bound leaves
  // room to count bytes.
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max() / 32;
  std::int64_t size = 1;
  bool empty = false;
  for (const std::int64_t dim : shape) {
    if (dim < 0) fail<ShapeError>(function, "dimensions must not be negative, got ", shape);
    if (dim == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(size, dim, &size) || size > most) {
      fail<ShapeError>(function, "the size of shape ", shape, " overflows");
    }
  }
  return empty ? 0 : size;
}

Shape broadcast_shapes(const char* function, const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  const std::size_t extra = result.size() - shorter.size();
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& dim = result[extra + axis];
    if (dim == 1) {
      dim = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != dim) {
      fail<ShapeError>(function, "shapes ", a, " and ", b, " do not broadcast");
    }
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  if (from.size() > to.size()) return false;
  return std::equal(from.begin(), from.end(), to.end() - from.size(),
                    [](std::int64_t a, std::int64_t b) { return a == b || a == 1; });
}

Shape subshape(const Shape& shape, std::size_t begin, std::size_t end) {
  Shape result;
  for (std::size_t axis = begin; axis < end; ++axis) result.push_back(shape[axis]);
  return result;
}

Shape joined(Shape a, const Shape& b) {
  for (const std::int64_t dim : b) a.push_back(dim);
  return a;
}

}  // namespace detail
}  // namespace xtape
