#include "ops/families.hpp"

namespace xtape::detail {

void list_elementwise_ops(OpList& /*ops*/) {}

}  // namespace xtape::detail
