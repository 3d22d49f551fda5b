// The elementwise kernels of narrow integers and of complex numbers.
#pragma once

#include "kernels/by_length.hpp"
#include "kernels/dispatch.hpp"

namespace xtape::kernels {

struct NarrowKernels {
  MapKernel int8, uint8, int16;
};

struct ComplexKernels {
  MapKernel complex64, complex128;
};

/// What xtensor evaluates: whatever is rounded at most once, and so has the same bits in the
/// scalar loops with which xtensor begins and ends a run.
struct LongTailKernels {
  NarrowKernels add, subtract, multiply, negative, square, squared_difference;
  NarrowKernels abs, maximum, minimum, clip;
  NarrowKernels equal, not_equal, less, less_equal, greater, greater_equal;
  ComplexKernels complex_add, complex_subtract, complex_negative;
};

struct ComplexArithmetic {
  ComplexKernels multiply, mul_no_nan, absorbing_multiply, square;
  ComplexKernels divide, div_no_nan, xdivy, reciprocal;
  ComplexKernels conj, abs, sign, exp;
  ComplexKernels real, imag, from_real, from_parts;
};

XTAPE_KERNEL_TABLE(LongTailKernels, long_tail_kernels)
XTAPE_WIDE_MAP_TABLE(ComplexArithmetic, complex_arithmetic)

/// The C++ library's results, for the infinite, huge and tiny numbers that the kernels leave to it.
enum class Careful : std::uint8_t { multiply, divide, abs, exp };

/// `out`, `x` and `y` are each the two parts of one number.
template <class T>
void compute_carefully(Careful function, T* out, const T* x, const T* y);

}  // namespace xtape::kernels
