#include "ops/families.hpp"

namespace xtape::detail {

void list_convolution_ops(OpList& ops);
void list_resize_ops(OpList& ops);

void list_window_ops(OpList& ops) {
  list_convolution_ops(ops);
  list_resize_ops(ops);
}

}  // namespace xtape::detail
