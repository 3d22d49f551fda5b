#include "ops/families.hpp"

namespace xtape::detail {

void list_matmul_ops(OpList& ops);
void list_attention_ops(OpList& ops);

void list_product_ops(OpList& ops) {
  list_matmul_ops(ops);
  list_attention_ops(ops);
}

}  // namespace xtape::detail
