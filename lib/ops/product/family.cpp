#include "ops/families.hpp"

namespace xtape::detail {

void list_product_ops(OpList& /*ops*/) {}

}  // namespace xtape::detail
