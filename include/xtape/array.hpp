/// \file
/// Ops that move elements without computing: views, joins, padding, gathers and scatters.
///
/// All take every dtype, but those that add, which take numbers. A negative axis counts back.
/// Indices are integers of any width, and one out of range, a negative one too, is a ValueError.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "xtape/tensor.hpp"
#include "xtape/variable.hpp"

namespace xtape {

/// The dimensions of `x` as an int32 tensor.
XTAPE_API Tensor shape(const Tensor& x);

/// The same elements in row-major order, in another shape, of which one dimension may be -1. It
/// copies only where no strides can describe the result.
XTAPE_API Tensor reshape(const Tensor& x, const Shape& shape);

/// A view that repeats `x` to fill `shape`, by NumPy's rule.
XTAPE_API Tensor broadcast_to(const Tensor& x, const Shape& shape);

/// `x` laid end to end `multiples[i]` times along each axis i.
XTAPE_API Tensor tile(const Tensor& x, const Shape& multiples);

/// A view with a new dimension of length 1, which is `axis` of the result.
XTAPE_API Tensor expand_dims(const Tensor& x, int axis);

/// A view without the listed dimensions, which must have length 1; by default, without all such.
XTAPE_API Tensor squeeze(const Tensor& x, const Axes& axes = all);

/// A view with the axes in reverse order.
XTAPE_API Tensor transpose(const Tensor& x);

/// A view whose axis i is axis `permutation[i]` of `x`.
XTAPE_API Tensor transpose(const Tensor& x, const Axes& permutation);

/// A view that runs backwards along `axes`.
XTAPE_API Tensor reverse(const Tensor& x, const Axes& axes);

/// Joins tensors along an axis that they have. Their other dimensions must agree.
XTAPE_API Tensor concat(const Tensors& values, int axis);

/// The same, for a list in braces, where a number fills one position along the axis:
/// `concat({0.0, x, 0.0}, 0)`.
XTAPE_API Tensor concat(std::initializer_list<Operand> values, int axis);

/// Joins tensors of one shape along a new axis.
XTAPE_API Tensor stack(const Tensors& values, int axis = 0);

/// The same, with numbers beside scalar tensors: `stack({x[0], 1.0})`.
XTAPE_API Tensor stack(std::initializer_list<Operand> values, int axis = 0);

namespace detail {
XTAPE_API Tensor stack_rows(std::initializer_list<std::initializer_list<Operand>> rows);
}

/// A matrix of scalar tensors and numbers, row by row: `stack({{a, -b}, {b, a}})`. Larger values
/// of one shape give the result further axes. One row alone is just that list.
template <class = void>  // so that a list that the overload above takes is never ambiguous
Tensor stack(std::initializer_list<std::initializer_list<Operand>> rows) {
  return detail::stack_rows(rows);
}

/// A view of each position along `axis`, without that dimension.
XTAPE_API Tensors unstack(const Tensor& x, int axis = 0);

/// Views of `parts` equal pieces along `axis`.
XTAPE_API Tensors split(const Tensor& x, std::int64_t parts, int axis = 0);

/// Views of pieces of the given lengths along `axis`. One length may be -1, for the rest.
XTAPE_API Tensors split_sizes(const Tensor& x, const std::vector<std::int64_t>& sizes,
                              int axis = 0);

/// What `pad` adds. Padding [1, 2, 3] with two in front gives:
enum class PadMode {
  constant,  ///< [0, 0, 1, 2, 3]
  reflect,   ///< [3, 2, 1, 2, 3]; a width must be less than the dimension
  symmetric  ///< [2, 1, 1, 2, 3]; a width must not exceed the dimension
};

/// How `pad` fills.
struct PadOptions {
  PadMode mode = PadMode::constant;  ///< Where the new elements come from.
  Scalar value = 0;                  ///< The constant.
};

/// How many elements `pad` adds on one axis.
struct PadWidth {
  std::int64_t before = 0;  ///< In front.
  std::int64_t after = 0;   ///< Behind.
};

/// Widens `x`, by one width for each axis.
XTAPE_API Tensor pad(const Tensor& x, const std::vector<PadWidth>& widths, PadOptions options = {});

/// Moves the elements `shift` places up along `axis`. Those that leave come in at the other end.
XTAPE_API Tensor roll(const Tensor& x, std::int64_t shift, int axis);

/// At each position i along `batch_dim`, reverses the first `seq_lengths[i]` along `seq_dim`.
XTAPE_API Tensor reverse_sequence(const Tensor& x, const Tensor& seq_lengths, int seq_dim,
                                  int batch_dim = 0);

/// The slices of `x` at `indices` along `axis`, which the dimensions of `indices` replace. The
/// first `batch_dims` dimensions of the two are shared. Gradients of repeated indices add up.
XTAPE_API Tensor gather(const Tensor& x, const Tensor& indices, int axis = 0, int batch_dims = 0);

/// The slices of `x` whose leading coordinates are the rows, along the last axis, of `indices`.
XTAPE_API Tensor gather_nd(const Tensor& x, const Tensor& indices);

/// Picks single elements along `axis`. `indices` has the rank of `x`, and their other dimensions
/// broadcast: `take_along_axis(x, argsort(x), -1)` sorts.
XTAPE_API Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis);

/// Zeros of `shape`, plus `updates` at the places that `gather_nd` would read.
XTAPE_API Tensor scatter_nd(const Tensor& indices, const Tensor& updates, const Shape& shape);

/// `x` with `updates` at the places that `gather_nd` would read. Of repeated indices the last wins.
XTAPE_API Tensor tensor_scatter_nd_update(const Tensor& x, const Tensor& indices,
                                          const Tensor& updates);

/// The same, in the memory of a temporary or moved `x` if nothing else can see it.
XTAPE_API Tensor tensor_scatter_nd_update(Tensor&& x, const Tensor& indices, const Tensor& updates);

/// `x` plus `updates` at the places that `gather_nd` would read. Repeated indices add up.
XTAPE_API Tensor tensor_scatter_nd_add(const Tensor& x, const Tensor& indices,
                                       const Tensor& updates);

/// The same, in the memory of a temporary or moved `x` if nothing else can see it.
XTAPE_API Tensor tensor_scatter_nd_add(Tensor&& x, const Tensor& indices, const Tensor& updates);

/// The slices of `x` where `mask`, which has its leading dimensions, is true.
XTAPE_API Tensor boolean_mask(const Tensor& x, const Tensor& mask);

/// Row i is the sum of the slices of `x` whose id is i. `segment_ids` has the leading dimensions of
/// `x`. A slice with a negative id is dropped.
XTAPE_API Tensor unsorted_segment_sum(const Tensor& x, const Tensor& segment_ids,
                                      std::int64_t num_segments);

}  // namespace xtape
