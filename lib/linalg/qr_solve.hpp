// The QR factors of a batch of tall matrices, and solves with them. Q is never formed. Nothing here
// is recorded by a tape.
#pragma once

#include <cstdint>

#include "xtape/tensor.hpp"

namespace xtape::detail {

/// Factors matrices that have no more columns than rows, into one tensor for `qr_solve`. One
/// without full rank is a ValueError, which calls its columns `line`.
Tensor qr_factors_of(const char* function, const Tensor& a, const char* line);

/// The pseudo-inverse of A, which has so many `rows`, times B: or its transpose, if `adjoint`. The
/// caller has checked B's dtype and shape.
Tensor qr_solve(const char* function, const Tensor& factors, std::int64_t rows, const Tensor& b,
                bool adjoint);

}  // namespace xtape::detail
