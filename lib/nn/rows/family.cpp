#include "nn/rows/rows.hpp"
#include "ops/families.hpp"

namespace xtape::detail {

void list_row_ops(OpList& ops) {
  list_softmax_ops(ops);
  list_loss_ops(ops);
  list_normalization_ops(ops);
  list_composed_row_ops(ops);
  list_pooling_ops(ops);
}

}  // namespace xtape::detail
