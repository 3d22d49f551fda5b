#include "ops/elementwise/elementwise_op.hpp"
#include "ops/families.hpp"

namespace xtape::detail {

void list_elementwise_ops(OpList& ops) {
  list_arithmetic_ops(ops);
  list_division_ops(ops);
  list_power_ops(ops);
  list_exponential_ops(ops);
  list_trigonometric_ops(ops);
  list_special_ops(ops);
  list_logic_ops(ops);
  list_selection_ops(ops);
  list_conversion_ops(ops);
  list_activation_ops(ops);
}

}  // namespace xtape::detail
