#include "ops/families.hpp"

namespace xtape::detail {

void list_row_ops(OpList& /*ops*/) {}

}  // namespace xtape::detail
