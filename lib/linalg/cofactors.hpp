// The derivatives of the determinant of one matrix, of any order and at any rank.
#pragma once

#include <cstdint>

namespace xtape::detail {

/// `matrices` holds A and then `order` directions, each n by n and row-major. Overwrites A with the
/// derivative of its cofactors along all the directions, or with its cofactors if there are none.
/// It takes O(n^3 + n^(order + 1)) time. T is double or its complex type.
template <class T>
void differentiate_cofactors(T* matrices, std::int64_t n, std::int64_t order);

}  // namespace xtape::detail
