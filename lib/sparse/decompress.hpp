// Picking a sparse Jacobian's entries out of the results of its sweeps.
#pragma once

#include "sparse/colouring.hpp"
#include "sparse/pattern.hpp"

namespace xtape::detail {

struct ColouredPattern {
  SharedPattern pattern;
  Colouring colouring;
  /// Where each entry is in the results of all the sweeps, end to end.
  Lazy<Tensor> places = {};
};

/// The values of the entries. `swept` has the results of the forward sweeps and then of the reverse
/// ones, as vectors that each hold those of one or more. It is one op, which joins none of them.
Tensor decompress(const std::shared_ptr<const ColouredPattern>& coloured, const Tensors& swept);

}  // namespace xtape::detail
