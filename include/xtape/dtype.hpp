/// \file
/// The twelve element types, and the C++ numbers that stand for them.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <type_traits>

#include "xtape/export.hpp"

namespace xtape {

/// The type of a tensor's elements, known at run time.
enum class DType : std::uint8_t {
  boolean,
  int8,
  uint8,
  int16,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128
};

/// The dtypes by their short names.
inline constexpr DType boolean = DType::boolean, int8 = DType::int8, uint8 = DType::uint8,
                       int16 = DType::int16, int32 = DType::int32, int64 = DType::int64,
                       float16 = DType::float16, bfloat16 = DType::bfloat16,
                       float32 = DType::float32, float64 = DType::float64,
                       complex64 = DType::complex64, complex128 = DType::complex128;

/// The dtype's name: "bool", "int32", "float64", ...
XTAPE_API const char* dtype_name(DType dtype);

/// The bytes that one element takes.
constexpr std::size_t dtype_size(DType dtype) {
  constexpr std::uint64_t log2_sizes = 0x433211321000;  // a hexadecimal digit a dtype
  return std::size_t{1} << ((log2_sizes >> (4 * static_cast<unsigned>(dtype))) & 0xF);
}

/// Prints the dtype's name.
XTAPE_API std::ostream& operator<<(std::ostream& stream, DType dtype);

/// Admits a template for arithmetic types only.
template <class T>
using IfNumber = std::enable_if_t<std::is_arithmetic_v<T>, int>;

/// Admits a template for integer types only.
template <class T>
using IfInteger = std::enable_if_t<std::is_integral_v<T>, int>;

namespace detail {

template <class T>
struct IsComplex : std::false_type {};
template <class T>
struct IsComplex<std::complex<T>> : std::true_type {};

}  // namespace detail

/// The dtype that holds values of the C++ type `T`. A wide unsigned type takes a wider signed one.
template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T> || detail::IsComplex<T>::value, "T must be a number");
  if constexpr (detail::IsComplex<T>::value) {
    return sizeof(T) == 8 ? complex64 : complex128;
  } else if constexpr (std::is_same_v<T, bool>) {
    return boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? float32 : float64;
  } else if constexpr (std::is_signed_v<T>) {
    return sizeof(T) == 1 ? int8 : sizeof(T) == 2 ? int16 : sizeof(T) == 4 ? int32 : int64;
  } else {
    return sizeof(T) == 1 ? uint8 : sizeof(T) == 2 ? int32 : int64;
  }
}

namespace detail {

/// Whether a `T` has the very bytes of an element of `dtype_of<T>()`.
template <class T>
inline constexpr bool is_stored_as_is = sizeof(T) == dtype_size(dtype_of<T>()) &&
                                        (sizeof(T) == 1 || !std::is_unsigned_v<T>);

/// The widest stored type of the same kind as `T`.
template <class T>
using Widest = std::conditional_t<IsComplex<T>::value, std::complex<double>,
                                  std::conditional_t<std::is_integral_v<T>, std::int64_t, double>>;

}  // namespace detail

/// Any C++ number. It remembers its type, and every digit of an int64.
class Scalar {
 public:
  /// From a bool, an integer or a float. An unsigned value past int64's range becomes a float64.
  template <class T, IfNumber<T> = 0>
  Scalar(T value) : real_(static_cast<double>(value)), dtype_(dtype_of<T>()) {
    if constexpr (std::is_integral_v<T>) {
      integer_ = static_cast<std::int64_t>(value);
      if (std::is_unsigned_v<T> && integer_ < 0) dtype_ = float64;
    }
  }

  /// From a complex number.
  template <class T>
  Scalar(std::complex<T> value)
      : real_(static_cast<double>(value.real())),
        imag_(static_cast<double>(value.imag())),
        dtype_(dtype_of<std::complex<T>>()) {}

  /// The dtype of the C++ type that it came from.
  DType dtype() const { return dtype_; }
  /// The exact value, if the dtype is bool or an integer.
  std::int64_t integer() const { return integer_; }
  /// The value, or its real part.
  double real() const { return real_; }
  /// The imaginary part.
  double imag() const { return imag_; }

 private:
  std::int64_t integer_ = 0;
  double real_ = 0, imag_ = 0;
  DType dtype_;
};

}  // namespace xtape
