#include "ops/array/family.hpp"

#include "ops/families.hpp"

namespace xtape::detail {

void list_array_ops(OpList& ops) {
  list_creation_ops(ops);
  list_view_ops(ops);
  list_slice_ops(ops);
  list_join_ops(ops);
  list_split_ops(ops);
  list_pad_ops(ops);
  list_shift_ops(ops);
  list_gather_ops(ops);
  list_scatter_ops(ops);
  list_one_hot_ops(ops);
  list_dropout_ops(ops);
  list_categorical_ops(ops);
}

}  // namespace xtape::detail
