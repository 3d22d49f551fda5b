#include "ops/families.hpp"

namespace xtape::detail {

void list_linalg_ops(OpList& /*ops*/) {}

}  // namespace xtape::detail
