#include "graph/bad_indices.hpp"

#include "core/check.hpp"
#include "dispatch/call.hpp"
#include "io/fault.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

bool ignores_bad_indices(const Call& call) {
  const std::string policy = call.string("bad_indices_policy", "");
  if (!policy.empty() && policy != "DEFAULT" && policy != "ERROR" && policy != "IGNORE") {
    fail<ValueError>(call.op(), "bad_indices_policy must be DEFAULT, ERROR or IGNORE, got ",
                     excerpt(policy));
  }
  return policy == "IGNORE";
}

/// Whether each row of `indices` is a place in `shape`. If not, the op has its own complaint.
bool are_places(const Tensor& indices, const Shape& shape) {
  return is_integer(indices.dtype()) && indices.rank() > 0 && indices.dim(-1) > 0 &&
         indices.dim(-1) <= static_cast<std::int64_t>(shape.size());
}

/// For each row of `indices`, with an axis of length 1 in its place.
Tensor is_inside(const Tensor& indices, const Shape& shape) {
  const Tensor wide = cast(indices, int64);
  const Call::Integers lengths(shape.begin(), shape.begin() + indices.dim(-1));
  return expand_dims(reduce_all(wide >= 0 && wide < constant(lengths), -1), -1);
}

/// Sends the bad updates to a spare row at the end of `target`, and cuts that off again.
Tensor scatter_inside(const char* op, const Tensor& target, const Tensor& indices,
                      const Tensor& updates) {
  Call::Integers spare(static_cast<std::size_t>(indices.dim(-1)));
  spare[0] = target.dim(0);
  const Tensor places =
      where(is_inside(indices, target.shape()), cast(indices, int64), constant(spare));
  std::vector<PadWidth> widths(target.shape().size());
  widths[0].after = 1;
  return call(op, {pad(target, widths), places, updates})[0](Slice{0, target.dim(0)});
}

}  // namespace

Tensors gather_by_policy(const GraphNode& node, const Tensors& inputs) {
  if (!ignores_bad_indices({node.op.c_str(), inputs, node.attrs}) || inputs.size() != 2 ||
      !are_places(inputs[1], inputs[0].shape())) {
    return call(node.op, inputs, node.attrs);
  }
  const Tensor &x = inputs[0], &indices = inputs[1];
  const Tensor inside = is_inside(indices, x.shape());
  const Tensor picked = gather_nd(x, where(inside, indices, 0));
  Shape spread = subshape(indices.shape(), 0, indices.shape().size() - 1);
  while (spread.size() < picked.shape().size()) spread.push_back(1);
  return {where(reshape(inside, spread), picked, zeros({}, x.dtype()))};
}

Tensors scatter_by_policy(const GraphNode& node, const Tensors& inputs) {
  const Call arguments(node.op.c_str(), inputs, node.attrs);
  if (ignores_bad_indices(arguments) && inputs.size() == 3) {
    const Shape shape = arguments.integers(2, "shape");
    if (are_places(inputs[0], shape)) {
      const Tensor blank = zeros(shape, inputs[1].dtype());
      return {scatter_inside("TensorScatterAdd", blank, inputs[0], inputs[1])};
    }
  }
  return call(node.op, inputs, node.attrs);
}

Tensors scatter_into_by_policy(const GraphNode& node, const Tensors& inputs) {
  if (!ignores_bad_indices({node.op.c_str(), inputs, node.attrs}) || inputs.size() != 3 ||
      !are_places(inputs[1], inputs[0].shape())) {
    return call(node.op, inputs, node.attrs);
  }
  return {scatter_inside(node.op.c_str(), inputs[0], inputs[1], inputs[2])};
}

}  // namespace xtape::detail
