// Arithmetic on complex numbers and narrow integers, which xtensor evaluates.
#pragma once

#include "kernels/dispatch.hpp"
#include "xtape/dtype.hpp"

namespace xtape::detail::long_tail {

kernels::MapKernel add(DType dtype);
kernels::MapKernel subtract(DType dtype);
kernels::MapKernel multiply(DType dtype);
/// For complex dtypes only.
kernels::MapKernel divide(DType dtype);

}  // namespace xtape::detail::long_tail
