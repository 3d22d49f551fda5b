#include "autodiff/algebra.hpp"

#include "autodiff/op.hpp"

#include "ops/casts.hpp"
#include "ops/elementwise/accumulate.hpp"
#include "ops/families.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail::algebra {

Tensor plus(const Tensor& x, const Tensor& y) { return add(x, y); }
Tensor minus(const Tensor& x, const Tensor& y) { return subtract(x, y); }
Tensor conjugate(const Tensor& x) { return conjugated(x); }
Tensor convert(const Tensor& x, DType dtype) { return cast(x, dtype); }
Tensor same(const Tensor& x) { return identity(x); }
Tensor fresh(const Tensor& x) { return x.is_contiguous() ? identity(x) : contiguous(x); }
void accumulate(const Tensor& total, const Tensor& x) { add_into(total, x); }

Tensor broadcast(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : broadcast_to(x, shape);
}

Tensor unbroadcast(const Tensor& x, const Shape& shape) {
  const int extra = x.rank() - static_cast<int>(shape.size());
  Axes axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < extra || x.shape()[axis] != shape[axis - extra]) axes.push_back(axis);
  }
  Tensor sum = reduce_sum(x, axes, extra == 0);
  return sum.shape() == shape ? sum : reshape(sum, shape);
}

std::vector<const OpDef*> builtin_ops() {
  OpList ops;
  list_elementwise_ops(ops);
  list_reduction_ops(ops);
  list_array_ops(ops);
  list_product_ops(ops);
  list_linalg_ops(ops);
  list_row_ops(ops);
  list_window_ops(ops);
  list_graph_ops(ops);
  return ops.defs();
}

}  // namespace xtape::detail::algebra
