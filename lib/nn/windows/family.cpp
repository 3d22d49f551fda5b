#include "ops/families.hpp"

namespace xtape::detail {

void list_window_ops(OpList& /*ops*/) {}

}  // namespace xtape::detail
