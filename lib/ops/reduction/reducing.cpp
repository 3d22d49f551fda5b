#include "ops/reduction/reducing.hpp"

#include "xtape/array.hpp"

namespace xtape::detail {

Axes axes_of(AxisSet axes) {
  Axes list;
  for (int axis = 0; (axes >> axis) != 0; ++axis) {
    if (((axes >> axis) & 1) != 0) list.push_back(axis);
  }
  return list;
}

void list_fields(Fields& field, Reduction& reduction) {
  field.axes("reduction_indices", reduction.axes);
  field("keep_dims", reduction.keepdims);
}

Tensors call_reduction(const Call& call, Reducer reduce) {
  call.expect_inputs(1, 2);
  return {reduce(call.input(0), call.axes(1, "reduction_indices"), call.flag("keep_dims"))};
}

Tensor as_index_type(const Tensor& positions, const Call& call, const char* attribute,
                     DType fallback) {
  const DType dtype = call.dtype(attribute, fallback);
  check_dtype(call.op(), dtype, set_of({int32, int64}), attribute);
  return in_dtype(positions, dtype);
}

Tensor with_kept_axes(const Tensor& reduced, Reduction reduction, const Shape& input) {
  if (reduction.keepdims || reduced.rank() == 0) return reduced;
  return reshape(reduced, Reduction{reduction.axes, true}.shape_from(input));
}

}  // namespace xtape::detail
