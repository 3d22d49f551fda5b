#include "dispatch/algebra.hpp"

#include "ops/casts.hpp"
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
Tensor rearrange(const Tensor& x, const Shape& shape) { return reshape(x, shape); }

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

}  // namespace xtape::detail::algebra
