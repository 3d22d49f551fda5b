// Sets of dtypes, and the step from a run-time dtype to a C++ type.
#pragma once

#include <complex>
#include <cstdint>
#include <initializer_list>
#include <tuple>

#include "kernels/dispatch.hpp"
#include "kernels/half.hpp"
#include "xtape/dtype.hpp"

namespace xtape::detail {

inline constexpr int dtype_count = 12;

/// Bit i stands for DType(i). An integer, so that it can be a template argument.
using DTypeSet = std::uint32_t;

constexpr DTypeSet set_of(std::initializer_list<DType> dtypes) {
  DTypeSet set = 0;
  for (const DType dtype : dtypes) set |= 1U << static_cast<unsigned>(dtype);
  return set;
}

constexpr bool contains(DTypeSet set, DType dtype) {
  return ((set >> static_cast<unsigned>(dtype)) & 1) != 0;
}

inline constexpr DTypeSet booleans = set_of({boolean});
inline constexpr DTypeSet integers = set_of({int8, uint8, int16, int32, int64});
inline constexpr DTypeSet halves = set_of({float16, bfloat16});
inline constexpr DTypeSet wide_floats = set_of({float32, float64});
inline constexpr DTypeSet floats = halves | wide_floats;
inline constexpr DTypeSet complexes = set_of({complex64, complex128});
inline constexpr DTypeSet reals = integers | floats;
inline constexpr DTypeSet inexact = floats | complexes;  // what has gradients
inline constexpr DTypeSet numbers = reals | complexes;
inline constexpr DTypeSet any_dtype = numbers | booleans;

constexpr bool is_integer(DType dtype) { return contains(integers, dtype); }
constexpr bool is_half(DType dtype) { return contains(halves, dtype); }
constexpr bool is_float(DType dtype) { return contains(floats, dtype); }
constexpr bool is_complex(DType dtype) { return contains(complexes, dtype); }
constexpr bool is_differentiable(DType dtype) { return contains(inexact, dtype); }

/// The dtype of a complex number's parts; any other dtype itself.
constexpr DType real_dtype(DType dtype) {
  return dtype == complex64 ? float32 : dtype == complex128 ? float64 : dtype;
}

/// The dtype that arithmetic on `dtype` is done in: float32 for a half.
constexpr DType working_dtype(DType dtype) { return is_half(dtype) ? float32 : dtype; }

/// The dtype of a list that has numbers of both.
constexpr DType wider(DType a, DType b) {
  const DTypeSet both = set_of({a, b});
  if (both == set_of({int8, uint8})) return int16;
  if (both == set_of({float64, complex64})) return complex128;
  return a < b ? b : a;
}

/// `dtype` is float32 or float64.
template <class Kernel>
const Kernel& kernel_for(const kernels::ByDType<Kernel>& kernels, DType dtype) {
  return dtype == float32 ? kernels.float32 : kernels.float64;
}

/// The C++ type that stores an element. A bool is a byte that is 0 or 1.
template <DType dtype>
using Element = std::tuple_element_t<
    static_cast<std::size_t>(dtype),
    std::tuple<bool, std::int8_t, std::uint8_t, std::int16_t, std::int32_t, std::int64_t, Half,
               BFloat16, float, double, std::complex<float>, std::complex<double>>>;

/// Calls `f(T{})` with the element type of `dtype`, which the caller has checked to be in `set`.
/// `f` is compiled for the members of `set` only.
template <DTypeSet set, int first = 0, class F>
decltype(auto) visit(DType dtype, F&& f) {
  constexpr auto candidate = static_cast<DType>(first);
  if constexpr (!contains(set, candidate)) {
    return visit<set, first + 1>(dtype, f);
  } else if constexpr ((set >> (first + 1)) == 0) {
    return f(Element<candidate>{});
  } else {
    if (dtype == candidate) return f(Element<candidate>{});
    return visit<set, first + 1>(dtype, f);
  }
}

}  // namespace xtape::detail
