// Ops that see all of a tensor's elements in another arrangement.
#include "dispatch/op.hpp"
#include "ops/array/arguments.hpp"
#include "ops/array/family.hpp"
#include "ops/array/movement.hpp"
#include "ops/array/slice.hpp"
#include "xtape/array.hpp"

namespace xtape {
namespace detail {
namespace {

// Finds strides that lay `shape` over the elements of the non-empty `x`, if there are any. From the
// back, each new dimension takes its share of a stretch of old ones that are evenly spaced.
bool find_strides(const Tensor& x, const Shape& shape, Strides& strides) {
  const Region old = region_of(x);
  std::size_t unused = old.shape.size();
  std::int64_t left = 1, stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    while (left % shape[axis] != 0) {
      --unused;
      if (old.shape[unused] == 1) continue;
      if (left == 1) stride = old.strides[unused];
      if (old.strides[unused] != stride * left) return false;
      left *= old.shape[unused];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return true;
}

// `x` in a shape of the same size.
Tensor rearranged(const Tensor& x, const Shape& shape) {
  if (node(x).contiguous) return contiguous_view(x, shape);
  Strides strides = shape;
  if (node(x).size > 0 && find_strides(x, shape, strides)) return view(x, shape, strides);
  Tensor out = allocate("reshape", node(x).dtype, shape);
  copy_region(out, whole(node(x).shape), x, region_of(x));
  return out;
}

// What the ops that keep row-major order share.
struct Rearrangement : Op {
  static constexpr auto calculus = Calculus::linear;
  static void backward(Backward& step) { step.give(0, reshape(step.grad(), step.input_shape(0))); }
  static Region region(const Shape& /*input*/, const Shape& output) { return whole(output); }
  static Tensor batch(Batch& rows) { return reshape(rows[0], rows.with_rows(rows.result_shape())); }
};

struct Reshape : Rearrangement {
  static constexpr auto name = "Reshape";
  static constexpr auto function = "reshape";
  Shape shape;

  Tensor forward(const Tensor& x) const {
    const std::int64_t size = node(x).size;
    std::size_t open = 0;
    while (open < shape.size() && shape[open] != -1) ++open;
    if (open == shape.size()) {
      if (checked_size(function, shape) != size) refuse(x);
      return rearranged(x, shape);
    }
    Shape known = shape;
    known[open] = 1;
    for (const std::int64_t length : known) {
      if (length <= 0) refuse(x);
    }
    const std::int64_t rest = checked_size(function, known);
    known[open] = size / rest;
    if (known[open] * rest != size) refuse(x);
    return rearranged(x, known);
  }
  [[noreturn]] void refuse(const Tensor& x) const {
    fail<ShapeError>(function, "cannot arrange the ", x.size(), " elements of shape ", x.shape(),
                     " as ", shape);
  }
  void fields(Fields& field) { field("shape", shape, Fields::or_input); }
};

struct ExpandDims : Rearrangement {
  static constexpr auto name = "ExpandDims";
  static constexpr auto function = "expand_dims";
  std::int64_t axis;

  Tensor forward(const Tensor& x) const {
    const auto at = static_cast<std::size_t>(normalize_axis(function, axis, x.rank() + 1));
    return rearranged(x, with_inserted(function, node(x).shape, at, 1));
  }
  void fields(Fields& field) { field("axis", axis, Fields::or_input); }
};

struct Squeeze : Rearrangement {
  static constexpr auto name = "Squeeze";
  static constexpr auto function = "squeeze";
  AxisSet axes;

  Tensor forward(const Tensor& x) const {
    const Shape& old = node(x).shape;
    Shape shape;
    for (std::size_t axis = 0; axis < old.size(); ++axis) {
      if ((axes & bit(axis)) == 0) {
        shape.push_back(old[axis]);
      } else if (old[axis] != 1) {
        fail<ShapeError>(function, "axis ", axis, " must have length 1, got shape ", old);
      }
    }
    return rearranged(x, shape);
  }
  void fields(Fields& field) { field.axes("squeeze_dims", axes); }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 1);
    const Axes listed = call.axes(1, "squeeze_dims");
    return {squeeze(call.input(0), listed.size() == 0 ? all : listed)};
  }
};

struct Transpose : Op {
  static constexpr auto name = "Transpose";
  static constexpr auto function = "transpose";
  static constexpr auto calculus = Calculus::linear;
  std::uint8_t rank;
  std::uint8_t permutation[Shape::max_rank];

  Region permuted(const Region& old) const {
    Region region;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      region.shape.push_back(old.shape[permutation[axis]]);
      region.strides.push_back(old.strides[permutation[axis]]);
    }
    return region;
  }
  Tensor forward(const Tensor& x) const { return view(x, permuted(region_of(x))); }
  Region region(const Shape& input, const Shape& /*output*/) const {
    return permuted(whole(input));
  }
  void backward(Backward& step) const {
    Transpose inverse = *this;
    for (std::uint8_t axis = 0; axis < rank; ++axis) inverse.permutation[permutation[axis]] = axis;
    step.give(0, run(inverse, step.grad()));
  }
  void fields(Fields& field) {
    field.derived("perm", std::vector<std::int64_t>(permutation, permutation + rank));
  }
  Tensor batch(Batch& rows) const {
    Axes order = 0;
    for (std::uint8_t axis = 0; axis < rank; ++axis) order.push_back(permutation[axis] + 1);
    return transpose(rows[0], order);
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 2);
    return {transpose(call.input(0), call.axes(1, "perm"))};
  }
};

struct BroadcastTo : Op {
  static constexpr auto name = "BroadcastTo";
  static constexpr auto function = "broadcast_to";
  static constexpr auto calculus = Calculus::linear;
  Shape shape;

  Tensor forward(const Tensor& x) const {
    checked_size(function, shape);
    const Shape& old = node(x).shape;
    if (!broadcasts_to(old, shape))
      fail<ShapeError>(function, "shape ", old, " does not broadcast to ", shape);
    return view(x, shape, broadcast_strides(x, shape));
  }
  static void backward(Backward& step) { step.give(0, step.grad()); }
  void fields(Fields& field) { field("shape", shape, Fields::or_input); }
  Tensor batch(Batch& rows) const {
    return broadcast_to(rows.aligned(0, shape.size()), rows.with_rows(shape));
  }
};

struct Reverse : Op {
  static constexpr auto name = "ReverseV2";
  static constexpr auto function = "reverse";
  static constexpr auto calculus = Calculus::linear;
  AxisSet axes;

  Region reversed(Region region) const {
    for (std::size_t axis = 0; axis < region.shape.size(); ++axis) {
      if ((axes & bit(axis)) != 0) region = flipped(std::move(region), axis);
    }
    return region;
  }
  Tensor forward(const Tensor& x) const { return view(x, reversed(region_of(x))); }
  Region region(const Shape& input, const Shape& /*output*/) const {
    return reversed(whole(input));
  }
  void backward(Backward& step) const { step.give(0, run(*this, step.grad())); }
  void fields(Fields& field) { field.axes("axis", axes); }
  Tensor batch(Batch& rows) const { return run(Reverse{{}, axes << 1}, rows[0]); }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 2);
    return {reverse(call.input(0), call.axes(1, "axis"))};
  }
};

// A broadcast along a new axis in front of each old one, merged with it.
struct Tile : Op {
  static constexpr auto name = "Tile";
  static constexpr auto function = "tile";
  static constexpr auto calculus = Calculus::composite;
  Shape multiples;

  Tensor forward(const Tensor& x) const {
    const Shape& old = node(x).shape;
    if (multiples.size() != old.size()) {
      fail<ShapeError>(function, "expected a multiple for each axis of shape ", old, ", got ",
                       multiples);
    }
    Shape tiled = old;
    for (std::size_t axis = 0; axis < old.size(); ++axis) {
      if (multiples[axis] < 0) {
        fail<ShapeError>(function, "multiples must be at least 0, got ", multiples);
      }
      if (__builtin_mul_overflow(old[axis], multiples[axis], &tiled[axis])) {
        fail<ShapeError>(function, "the size of ", old, " times ", multiples, " overflows");
      }
    }
    if (checked_size(function, tiled) == 0) {
      return reshape(narrow(reshape(x, {x.size()}), 0, 0, 0), tiled);
    }
    Shape spaced, repeated;  // without dimensions of length 1, to keep the rank down
    for (std::size_t axis = 0; axis < old.size(); ++axis) {
      if (multiples[axis] > 1) {
        spaced.push_back(1);
        repeated.push_back(multiples[axis]);
      }
      if (old[axis] > 1) {
        spaced.push_back(old[axis]);
        repeated.push_back(old[axis]);
      }
    }
    return reshape(broadcast_to(reshape(x, spaced), repeated), tiled);
  }
  void fields(Fields& field) { field("multiples", multiples, Fields::or_input); }
};

int rank_for(const char* function, const Tensor& x) {
  check_defined(function, x);
  return x.rank();
}

}  // namespace

void list_view_ops(OpList& ops) {
  ops.add<Reshape, ExpandDims, Squeeze, Transpose, BroadcastTo, Reverse, Tile>();
}

}  // namespace detail

using namespace detail;

Tensor reshape(const Tensor& x, const Shape& shape) { return run(Reshape{{{}}, shape}, x); }

Tensor expand_dims(const Tensor& x, int axis) { return run(ExpandDims{{{}}, axis}, x); }

Tensor squeeze(const Tensor& x, const Axes& axes) {
  AxisSet set = axis_set("squeeze", axes, rank_for("squeeze", x));
  for (std::size_t axis = 0; axes.is_all() && axis < x.shape().size(); ++axis) {
    if (x.shape()[axis] != 1) set &= ~bit(axis);
  }
  return run(Squeeze{{{}}, set}, x);
}

Tensor transpose(const Tensor& x) {
  Transpose op{{}, static_cast<std::uint8_t>(rank_for("transpose", x)), {}};
  for (std::uint8_t axis = 0; axis < op.rank; ++axis) op.permutation[op.rank - 1 - axis] = axis;
  return run(op, x);
}

Tensor transpose(const Tensor& x, const Axes& permutation) {
  if (permutation.is_all()) return transpose(x);
  const int rank = rank_for("transpose", x);
  if (permutation.size() != x.shape().size()) {
    fail<ShapeError>("transpose", "expected a permutation of the ", rank, " axes of shape ",
                     x.shape(), ", got ", permutation.size(), " axes");
  }
  axis_set("transpose", permutation, rank);
  Transpose op{{}, 0, {}};
  for (const std::int64_t axis : permutation) {
    op.permutation[op.rank++] = static_cast<std::uint8_t>(axis < 0 ? axis + rank : axis);
  }
  return run(op, x);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) { return run(BroadcastTo{{}, shape}, x); }

Tensor reverse(const Tensor& x, const Axes& axes) {
  return run(Reverse{{}, axis_set("reverse", axes, rank_for("reverse", x))}, x);
}

Tensor tile(const Tensor& x, const Shape& multiples) { return run(Tile{{}, multiples}, x); }

}  // namespace xtape
