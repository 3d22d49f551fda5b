#include "ops/product/stack.hpp"

#include "core/check.hpp"

namespace xtape::detail {

Shape MatrixStack::batch() const { return subshape(tensor->shape(), 0, batch_rank); }

Strides MatrixStack::batch_strides(const Shape& batch) const {
  const Strides own = strides_of(*tensor);
  const std::size_t missing = batch.size() - batch_rank;
  Strides strides;
  for (std::size_t axis = 0; axis < batch.size(); ++axis) {
    const bool repeats = axis < missing || tensor->shape()[axis - missing] == 1;
    strides.push_back(repeats ? 0 : own[axis - missing]);
  }
  return strides;
}

Shape broadcast_batches(const char* function, const Shape& first, const Shape& second,
                        const Tensor& a, const Tensor& b) {
  for (std::size_t back = 1; back <= first.size() && back <= second.size(); ++back) {
    const std::int64_t left = first[first.size() - back], right = second[second.size() - back];
    if (left != right && left != 1 && right != 1) {
      fail<ShapeError>(function, "the leading dimensions of ", a.shape(), " and ", b.shape(),
                       " do not broadcast");
    }
  }
  return broadcast_shapes(function, first, second);
}

}  // namespace xtape::detail
