#include "ops/families.hpp"

namespace xtape::detail {

void list_array_ops(OpList& /*ops*/) {}

}  // namespace xtape::detail
