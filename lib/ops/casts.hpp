// Recordable changes of dtype that do nothing where none is needed.
#pragma once

#include "core/dtypes.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::detail {

/// A result, cast if it was computed in another dtype.
inline Tensor in_dtype(Tensor x, DType dtype) {
  if (x.dtype() != dtype) return cast(x, dtype);
  return x;
}

/// float32 in place of a half, for a formula of several steps.
inline Tensor widened(const Tensor& x) { return in_dtype(x, working_dtype(x.dtype())); }

/// The complex dtype whose parts are of `dtype`; any that has none itself.
constexpr DType complex_dtype(DType dtype) {
  return dtype == float32 ? complex64 : dtype == float64 ? complex128 : dtype;
}

/// Casts a real tensor to the dtype of the other, if that is complex and of the same precision.
inline void match_complex(Tensor& x, Tensor& y) {
  if (complex_dtype(x.dtype()) == y.dtype()) x = in_dtype(x, y.dtype());
  if (complex_dtype(y.dtype()) == x.dtype()) y = in_dtype(y, x.dtype());
}

/// The conjugate, or a real tensor itself.
inline Tensor conjugated(const Tensor& x) { return is_complex(x.dtype()) ? conj(x) : x; }

}  // namespace xtape::detail
