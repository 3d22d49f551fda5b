// The user's own BLAS, in a build with XTAPE_USE_BLAS.
#pragma once

#include <cstdint>

#include "ops/product/gemm.hpp"

namespace xtape::detail {

/// Does what `gemm` does, or returns false if there is no BLAS or it cannot take these layouts.
template <class T>
bool blas_gemm(std::int64_t m, std::int64_t n, std::int64_t k, Matrix<T> a, Matrix<T> b, T* c,
               std::int64_t c_stride, Update update, const T* bias);

}  // namespace xtape::detail
