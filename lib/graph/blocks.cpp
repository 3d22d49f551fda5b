// Ops that trade places in an image for places in the batch. TensorFlow puts them around a plain
// convolution to make a dilated one.
#include <algorithm>

#include "graph/family.hpp"
#include "xtape/array.hpp"

namespace xtape::detail {
namespace {

template <class Definition>
struct BlockOp : Composite {
  Call::Integers block;
  Call::Integers margins;  // before and after, for each axis of the block

  void fields(Fields& field) {
    field("block_shape", block, Fields::or_input);
    field(Definition::margins_name, margins, Fields::or_input);
  }
  int axes() const { return static_cast<int>(block.size()); }
  PadWidth margin(int axis) const {
    const auto first = 2 * static_cast<std::size_t>(axis);
    return {margins[first], margins[first + 1]};
  }
  void check_arguments(const Tensor& x) const {
    if (block.size() >= x.shape().size() || margins.size() != 2 * block.size()) {
      fail<ShapeError>(Definition::name, "expected a block with fewer axes than ", x.shape(),
                       " and two ", Definition::margins_name, " for each, got ", block.size(),
                       " and ", margins.size());
    }
    if (std::any_of(block.begin(), block.end(), [](auto length) { return length < 1; }) ||
        std::any_of(margins.begin(), margins.end(), [](auto width) { return width < 0; })) {
      fail<ValueError>(Definition::name, "block_shape must be positive, and ",
                       Definition::margins_name, " not negative");
    }
  }
  /// `front`, and then the axes of `x` that the block does not reach.
  Shape with_rest(const Shape& front, const Tensor& x) const {
    return joined(front, subshape(x.shape(), block.size() + 1, x.shape().size()));
  }
  /// The transpose that starts with these axes, and leaves the others in place.
  static Tensor reordered(const Tensor& x, Axes order) {
    for (auto axis = static_cast<int>(order.size()); axis < x.rank(); ++axis) order.push_back(axis);
    return transpose(x, order);
  }
};

struct SpaceToBatchND : BlockOp<SpaceToBatchND> {
  static constexpr auto name = "SpaceToBatchND", function = name, margins_name = "paddings";

  Tensor forward(const Tensor& x) const {
    check_arguments(x);
    std::vector<PadWidth> widths(x.shape().size());
    for (int axis = 0; axis < axes(); ++axis) widths[axis + 1] = margin(axis);
    const Tensor padded = pad(x, widths);

    Shape apart = {x.dim(0)}, result = {checked_size(name, joined(apart, block))};
    Axes order;
    for (int axis = 0; axis < axes(); ++axis) {
      if (padded.dim(axis + 1) % block[axis] != 0) {
        fail<ShapeError>(name, "the block ", Shape(block), " must divide the padded shape ",
                         padded.shape(), " from axis 1 on");
      }
      result.push_back(padded.dim(axis + 1) / block[axis]);
      apart = joined(apart, {result[axis + 1], block[axis]});
      order.push_back(2 * axis + 2);
    }
    order.push_back(0);
    for (int axis = 0; axis < axes(); ++axis) order.push_back(2 * axis + 1);
    return reshape(reordered(reshape(padded, with_rest(apart, x)), order), with_rest(result, x));
  }
};

struct BatchToSpaceND : BlockOp<BatchToSpaceND> {
  static constexpr auto name = "BatchToSpaceND", function = name, margins_name = "crops";

  Tensor forward(const Tensor& x) const {
    check_arguments(x);
    const std::int64_t places = checked_size(name, block);
    if (x.dim(0) % places != 0) {
      fail<ShapeError>(name, "the size of the block ", Shape(block), " must divide the batch of ",
                       x.shape());
    }
    Shape whole = {x.dim(0) / places}, apart = joined(block, whole);
    Axes order = {axes()};
    Call::Integers begin(x.shape().size(), 0), size(x.shape().size(), -1);
    for (int axis = 0; axis < axes(); ++axis) {
      const std::int64_t length = checked_size(name, {x.dim(axis + 1), block[axis]});
      const auto [before, after] = margin(axis);
      if (after > length - before) {
        fail<ShapeError>(name, "cannot crop ", before, " and ", after, " from a length of ",
                         length);
      }
      whole.push_back(length);
      apart.push_back(x.dim(axis + 1));
      order.push_back(axes() + 1 + axis);
      order.push_back(axis);
      begin[axis + 1] = before;
      size[axis + 1] = length - before - after;
    }
    const Tensor uncropped =
        reshape(reordered(reshape(x, with_rest(apart, x)), order), with_rest(whole, x));
    return xtape::call("Slice", {uncropped}, {{"begin", begin}, {"size", size}})[0];
  }
};

}  // namespace

void list_block_ops(OpList& ops) { ops.add<SpaceToBatchND, BatchToSpaceND>(); }

}  // namespace xtape::detail
