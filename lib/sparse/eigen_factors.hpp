// Eigen's sparse orderings and LU. A matrix here is square, and is given by its columns: as the
// compressed rows of its transpose.
#pragma once

#include <memory>

#include "sparse/compressed.hpp"
#include "sparse/factorization.hpp"

namespace xtape::detail {

/// The columns in an order that keeps the factors sparse. For Cholesky's method the matrix is an
/// upper triangle, with its whole diagonal.
Int32s fill_reducing_order(const CompressedRows& columns, bool for_cholesky);

/// With partial pivoting, in the order given. No column may be empty.
std::unique_ptr<Factorization> sparse_lu(const CompressedRows& columns,
                                         const std::vector<double>& values);

}  // namespace xtape::detail
