#include "ops/families.hpp"
#include "ops/probability/probability.hpp"

namespace xtape::detail {

void list_probability_ops(OpList& ops) {
  list_normal_ops(ops);
  list_logarithm_ops(ops);
  list_beta_ops(ops);
  list_tail_ops(ops);
  list_bessel_ops(ops);
}

}  // namespace xtape::detail
