#include "ops/families.hpp"

namespace xtape::detail {

void list_graph_ops(OpList& /*ops*/) {}

}  // namespace xtape::detail
