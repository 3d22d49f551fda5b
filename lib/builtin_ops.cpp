// The ops of every folder, for the registry. This file alone may know of them all.
#include "dispatch/algebra.hpp"
#include "dispatch/op.hpp"
#include "ops/families.hpp"

namespace xtape::detail {

std::vector<const OpDef*> algebra::builtin_ops() {
  OpList ops;
  list_elementwise_ops(ops);
  list_probability_ops(ops);
  list_reduction_ops(ops);
  list_array_ops(ops);
  list_product_ops(ops);
  list_linalg_ops(ops);
  list_spectral_ops(ops);
  list_row_ops(ops);
  list_window_ops(ops);
  list_sparse_ops(ops);
  list_graph_ops(ops);
  return ops.defs();
}

}  // namespace xtape::detail
