// The eigenvalues and vectors of one square matrix without symmetry, from Eigen. That is slow to
// compile, so it is instantiated only for double, behind a header that includes nothing of xtape's.
#pragma once

#include <complex>
#include <cstdint>

namespace xtape::detail {

/// T is double or its complex type. The matrices are row-major, `a` is finite, and n is not 0. The
/// results are as `linalg::Eig` says. False if the iteration did not converge.
template <class T>
bool decompose_general(const T* a, std::int64_t n, std::complex<double>* values,
                       std::complex<double>* vectors);

}  // namespace xtape::detail
