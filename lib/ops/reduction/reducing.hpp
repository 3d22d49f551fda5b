// What the reducing ops share.
#pragma once

#include "dispatch/op.hpp"
#include "ops/casts.hpp"
#include "ops/reduction/fold.hpp"

namespace xtape::detail {

/// A public reduction.
using Reducer = Tensor (*)(const Tensor& x, const Axes& axes, bool keepdims);

/// The set as a list.
Axes axes_of(AxisSet axes);

/// Lists a reduction under TensorFlow's names.
void list_fields(Fields& field, Reduction& reduction);

/// The same reduction of each row of a mapped tensor.
inline Reduction of_each_row(Reduction reduction) {
  return {reduction.axes << 1, reduction.keepdims};
}

/// Runs a public reduction with the arguments of `call`.
Tensors call_reduction(const Call& call, Reducer reduce);

/// The base of an op that `reduce` runs.
template <Reducer reduce>
struct Reducing : Op {
  Reduction reduction;

  void fields(Fields& field) { list_fields(field, reduction); }
  Tensor batch(Batch& rows) const {
    return reduce(rows[0], axes_of(reduction.axes << 1), reduction.keepdims);
  }
  static Tensors call(const Call& call) { return call_reduction(call, reduce); }
};

template <class Definition>
Tensor run_reduction(const Tensor& x, const Axes& axes, bool keepdims) {
  check_defined(Definition::function, x);
  const int rank = x.rank();
  Definition op{};
  op.reduction = {
      axes.is_all() ? (AxisSet{1} << rank) - 1 : axis_set(Definition::function, axes, rank),
      keepdims};
  return run(op, x);
}

/// A tensor as [outer, length, inner] around one axis.
struct AroundAxis {
  std::int64_t outer, length, inner;

  AroundAxis(const Shape& shape, int axis)
      : outer(product(shape, 0, axis)),
        length(shape[axis]),
        inner(product(shape, axis + 1, shape.size())) {}
};

/// Positions in the dtype that an attribute of `call` asks for.
Tensor as_index_type(const Tensor& positions, const Call& call, const char* attribute,
                     DType fallback);

/// The mean of floats or complex numbers, in their folding dtype. It is not recorded.
Tensor mean_of(const char* function, const Tensor& x, Reduction reduction);

/// A reduction's result, or its gradient, with the removed axes of `input` put back at length 1.
/// It is recordable.
Tensor with_kept_axes(const Tensor& reduced, Reduction reduction, const Shape& input);

void list_sum_ops(OpList& ops);
void list_product_reductions(OpList& ops);
void list_extremum_ops(OpList& ops);
void list_dispersion_ops(OpList& ops);
void list_scan_ops(OpList& ops);
void list_ordering_ops(OpList& ops);

}  // namespace xtape::detail
