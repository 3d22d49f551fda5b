// The derivatives of products and running products: right at zeros, to any order, and with no
// overflow or underflow on the way to a result that fits.
#pragma once

#include "xtape/reduction.hpp"

namespace xtape::detail {

/// Which products of the elements along an axis are meant.
struct Products {
  int axis;
  ScanOptions options;
  bool whole;  // only that of all the elements, so the axis shrinks to length 1
};

/// The gradient of `x`, from that of its products. It is recordable.
Tensor gradient_of_products(const Products& products, const Tensor& x, const Tensor& grad);

}  // namespace xtape::detail
