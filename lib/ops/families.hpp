// The families of built-in ops. Each gathers the lists of its folder's files.
#pragma once

namespace xtape::detail {

class OpList;

void list_elementwise_ops(OpList& ops);
void list_probability_ops(OpList& ops);
void list_reduction_ops(OpList& ops);
void list_array_ops(OpList& ops);
void list_product_ops(OpList& ops);
void list_linalg_ops(OpList& ops);
void list_spectral_ops(OpList& ops);
void list_row_ops(OpList& ops);
void list_window_ops(OpList& ops);
void list_sparse_ops(OpList& ops);
void list_graph_ops(OpList& ops);

}  // namespace xtape::detail
