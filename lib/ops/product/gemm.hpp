// Matrix products over raw pointers, for float and double.
#pragma once

#include <cstdint>

#include "kernels/matrix.hpp"

namespace xtape::detail {

using kernels::Matrix;
using kernels::Update;

/// C = AB, C += AB or C -= AB, where A is m by k and B is k by n. Rows of C are contiguous and
/// `c_stride` apart, and C shares no element with A or B. `bias`, if not null, is n contiguous
/// elements that `Update::assign` adds to each row.
///
/// Any size may be 0. It uses threads if they pay, and gives the same bits with any number.
template <class T>
void gemm(std::int64_t m, std::int64_t n, std::int64_t k, Matrix<T> a, Matrix<T> b, T* c,
          std::int64_t c_stride, Update update = Update::assign, const T* bias = nullptr);

}  // namespace xtape::detail
