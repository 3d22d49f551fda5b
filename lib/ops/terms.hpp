// Sums in rules, where an undefined tensor stands for zeros.
#pragma once

#include <utility>

#include "xtape/elementwise.hpp"

namespace xtape::detail {

/// Adds a term to a sum that may have none yet. It is recordable.
inline void add_term_to(Tensor& sum, Tensor term) {
  sum = sum.defined() ? std::move(sum) + term : std::move(term);
}

}  // namespace xtape::detail
