#include "ops/families.hpp"

namespace xtape::detail {

void list_reduction_ops(OpList& /*ops*/) {}

}  // namespace xtape::detail
