#include "ops/families.hpp"
#include "ops/reduction/reducing.hpp"

namespace xtape::detail {

void list_reduction_ops(OpList& ops) {
  list_sum_ops(ops);
  list_product_reductions(ops);
  list_extremum_ops(ops);
  list_dispersion_ops(ops);
  list_scan_ops(ops);
  list_ordering_ops(ops);
}

}  // namespace xtape::detail
