// The orthogonal decompositions of one matrix, from Eigen. All matrices are row-major and finite,
// no dimension is 0, and k is min(rows, columns).
//
// Eigen is slow to compile, so it is instantiated once, for double, behind a header that includes
// nothing of xtape's.
#pragma once

#include <cstdint>

namespace xtape::detail {

/// `q` is rows by k, and `r` is k by columns.
void decompose_qr(const double* a, std::int64_t rows, std::int64_t columns, double* q, double* r);

/// Reads the lower triangle. The largest element of each vector is positive. False if the iteration
/// did not converge.
bool decompose_symmetric(const double* a, std::int64_t n, double* values, double* vectors);

/// `u` is rows by k, and `v` is columns by k. The largest element of each column of `v` is
/// positive. False if the iteration did not converge.
bool decompose_singular(const double* a, std::int64_t rows, std::int64_t columns, double* s,
                        double* u, double* v);

}  // namespace xtape::detail
