// The lists of the files here and in lib/random.
#pragma once

namespace xtape::detail {

class OpList;

void list_creation_ops(OpList& ops);
void list_view_ops(OpList& ops);
void list_slice_ops(OpList& ops);
void list_join_ops(OpList& ops);
void list_split_ops(OpList& ops);
void list_pad_ops(OpList& ops);
void list_shift_ops(OpList& ops);
void list_gather_ops(OpList& ops);
void list_scatter_ops(OpList& ops);
void list_one_hot_ops(OpList& ops);
void list_dropout_ops(OpList& ops);
void list_categorical_ops(OpList& ops);

}  // namespace xtape::detail
