// The kernels' series in ops, for the gradients whose plain formulas cancel at large arguments.
#pragma once

#include "kernels/probability.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::detail {

/// The sum of term(k) x^k for k from 0 to `count` - 1, which is at least 1.
template <class Term>
Tensor power_series(const Tensor& x, int count, const Term& term) {
  Tensor sum = x * term(count - 1);
  for (int k = count - 2; k > 0; --k) sum = (std::move(sum) + term(k)) * x;
  return std::move(sum) + term(0);
}

}  // namespace xtape::detail
