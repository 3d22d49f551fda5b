// Basic indexing.
#include "ops/array/slice.hpp"

#include <algorithm>

#include "core/map.hpp"
#include "dispatch/op.hpp"
#include "ops/array/arguments.hpp"
#include "ops/array/family.hpp"
#include "ops/array/movement.hpp"

namespace xtape {
namespace detail {
namespace {

constexpr auto indexing = "index";

// A basic index, resolved against a shape. Axes after those that it lists are taken whole.
struct Window {
  Shape starts, steps, lengths;
  AxisSet dropped = 0;   // axes of the input
  AxisSet inserted = 0;  // axes of the result

  void take(std::int64_t start, std::int64_t length, std::int64_t step = 1) {
    starts.push_back(start);
    steps.push_back(step);
    lengths.push_back(length);
  }
  void take_position(std::int64_t position) {
    dropped |= bit(starts.size());
    take(position, 1);
  }

  // Whether it is `x[i]` or `x(i, j, ...)`, which of a contiguous tensor is one contiguous block.
  bool is_block() const { return dropped == bit(starts.size()) - 1 && inserted == 0; }

  // Which such block it is.
  std::int64_t block_in(const Shape& shape) const {
    std::int64_t block = 0;
    for (std::size_t axis = 0; axis < starts.size(); ++axis) {
      block = block * shape[axis] + starts[axis];
    }
    return block;
  }

  Region within(const Region& all) const {
    Region part;
    for (std::size_t axis = 0;; ++axis) {
      while ((inserted & bit(part.shape.size())) != 0) {
        part.shape.push_back(1);
        part.strides.push_back(0);
      }
      if (axis == all.shape.size()) return part;
      const bool listed = axis < starts.size();
      if (listed) part.offset += starts[axis] * all.strides[axis];
      if ((dropped & bit(axis)) != 0) continue;
      part.shape.push_back(listed ? lengths[axis] : all.shape[axis]);
      part.strides.push_back(all.strides[axis] * (listed ? steps[axis] : 1));
    }
  }

  // The same index of each row of a mapped tensor.
  Window of_each_row(std::int64_t rows) const {
    return {joined({0}, starts), joined({1}, steps), joined({rows}, lengths), dropped << 1,
            inserted << 1};
  }

  void fields(Fields& field) const;
};

// As TensorFlow's three lists and masks, in which a new axis has an entry too.
void Window::fields(Fields& field) const {
  std::vector<std::int64_t> begin, end, strides;
  AxisSet end_mask = 0, shrink_mask = 0, new_mask = 0;
  for (std::size_t axis = 0, result = 0; axis < starts.size() || (inserted >> result) != 0;) {
    const AxisSet entry = bit(begin.size());
    const bool is_new = (inserted & bit(result)) != 0;
    const bool is_dropped = !is_new && (dropped & bit(axis)) != 0;
    begin.push_back(is_new ? 0 : starts[axis]);
    strides.push_back(is_new ? 1 : steps[axis]);
    end.push_back(is_new ? 0 : starts[axis] + lengths[axis] * steps[axis]);
    if (end.back() < 0) end_mask |= entry;
    if (is_new) new_mask |= entry;
    if (is_dropped) shrink_mask |= entry;
    if (!is_new) ++axis;
    if (!is_dropped) ++result;
  }
  field.derived("begin", begin);
  field.derived("end", end);
  field.derived("strides", strides);
  field.derived("begin_mask", std::int64_t{0});
  field.derived("end_mask", static_cast<std::int64_t>(end_mask));
  field.derived("ellipsis_mask", std::int64_t{0});
  field.derived("new_axis_mask", static_cast<std::int64_t>(new_mask));
  field.derived("shrink_axis_mask", static_cast<std::int64_t>(shrink_mask));
}

std::int64_t checked_position(std::int64_t position, const Shape& shape, std::size_t axis) {
  const std::int64_t length = shape[axis];
  if (position < -length || position >= length) {
    fail<ValueError>(indexing, "position ", position, " is out of range for axis ", axis,
                     " of shape ", shape);
  }
  return position < 0 ? position + length : position;
}

void take_slice(Window& window, const Slice& slice, std::int64_t length) {
  if (slice.step == 0) fail<ValueError>(indexing, "the step of a slice must not be 0");
  const bool forwards = slice.step > 0;
  const std::int64_t lowest = forwards ? 0 : -1, highest = lowest + length;
  const auto bound = [&](const std::optional<std::int64_t>& given, bool low) {
    if (!given) return low ? lowest : highest;
    return std::clamp(*given < 0 ? *given + length : *given, lowest, highest);
  };
  const std::int64_t start = bound(slice.start, forwards), stop = bound(slice.stop, !forwards);
  const std::int64_t distance = forwards ? stop - start : start - stop;
  if (distance <= 0) return window.take(0, 0);
  const std::int64_t count = slice.step == 1 ? distance : std::abs((distance - 1) / slice.step) + 1;
  window.take(start, count, count == 1 ? 1 : slice.step);
}

Window resolve(const Shape& shape, Span<const Index> indices) {
  std::size_t counts[4] = {};
  const auto count_of = [&](Index::Kind kind) -> std::size_t& {
    return counts[static_cast<int>(kind)];
  };
  for (const Index& index : indices) ++count_of(index.kind);
  const std::size_t named = count_of(Index::Kind::position) + count_of(Index::Kind::slice);
  if (named > shape.size()) {
    fail<ShapeError>(indexing, "shape ", shape, " takes at most ", shape.size(), " indices, got ",
                     named);
  }
  if (count_of(Index::Kind::ellipsis) > 1) {
    fail<ShapeError>(indexing, "expected at most one ellipsis, got ",
                     count_of(Index::Kind::ellipsis));
  }
  const std::size_t rank =
      shape.size() - count_of(Index::Kind::position) + count_of(Index::Kind::newaxis);
  if (rank > Shape::max_rank) {
    fail<ShapeError>(indexing, "the rank is at most ", Shape::max_rank, ", got ", rank);
  }
  Window window;
  std::size_t result = 0;
  for (const Index& index : indices) {
    const std::size_t axis = window.starts.size();
    switch (index.kind) {
      case Index::Kind::position:
        window.take_position(checked_position(index.position, shape, axis));
        break;
      case Index::Kind::slice:
        take_slice(window, index.slice, shape[axis]);
        ++result;
        break;
      case Index::Kind::newaxis:
        window.inserted |= bit(result++);
        break;
      case Index::Kind::ellipsis:
        for (std::size_t i = 0; i < shape.size() - named; ++i) window.take(0, shape[axis + i]);
        result += shape.size() - named;
        break;
    }
  }
  return window;
}

// TensorFlow's form of an index, whose three lists start at input `first`.
Window resolve(const Shape& shape, const Call& call, std::size_t first) {
  const Call::Integers begin = call.integers(first, "begin"), end = call.integers(first + 1, "end");
  const Call::Integers strides =
      call.integers(first + 2, "strides", Call::Integers(begin.size(), 1));
  if (end.size() != begin.size() || strides.size() != begin.size() || begin.size() > 64) {
    fail<ShapeError>(call.op(), "begin, end and strides must have one length of at most 64, got ",
                     begin.size(), ", ", end.size(), " and ", strides.size());
  }
  std::vector<Index> indices;
  for (std::size_t entry = 0; entry < begin.size(); ++entry) {
    const auto in = [&](const char* mask) { return (call.integer(mask, 0) & bit(entry)) != 0; };
    if (in("ellipsis_mask")) {
      indices.emplace_back(ellipsis);
    } else if (in("new_axis_mask")) {
      indices.emplace_back(newaxis);
    } else if (in("shrink_axis_mask")) {
      indices.emplace_back(begin[entry]);
    } else {
      Slice slice{begin[entry], end[entry], strides[entry]};
      if (in("begin_mask")) slice.start = none;
      if (in("end_mask")) slice.stop = none;
      indices.emplace_back(slice);
    }
  }
  return resolve(shape, indices);
}

// A view of one block of the contiguous `x`, which is cut into blocks along its first `axes`.
Tensor block_of(const Tensor& x, std::size_t axes, std::int64_t block) {
  const Shape& shape = node(x).shape;
  Shape row;
  std::int64_t size = 1;
  for (std::size_t axis = axes; axis < shape.size(); ++axis) {
    row.push_back(shape[axis]);
    size *= shape[axis];
  }
  return contiguous_view(x, row, block * size);
}

struct StridedSlice : Op {
  static constexpr auto name = "StridedSlice";
  static constexpr auto function = indexing;
  static constexpr auto calculus = Calculus::linear;
  Window window;

  void fields(Fields& field) { window.fields(field); }
  Tensor forward(const Tensor& x) const {
    return detached_if_small(window.is_block() && node(x).contiguous
                                 ? block_of(x, window.starts.size(), window.block_in(node(x).shape))
                                 : view(x, window.within(region_of(x))));
  }
  Region region(const Shape& input, const Shape& /*output*/) const {
    return window.within(whole(input));
  }
  void backward(Backward& step) const {
    step.give_part(0, window.within(whole(step.input_shape(0))), step.grad());
  }
  Tensor batch(Batch& rows) const {
    return run(StridedSlice{{}, window.of_each_row(rows.count())}, rows[0]);
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 4);
    return {run(StridedSlice{{}, resolve(call.input(0).shape(), call, 1)}, call.input(0))};
  }
};

// Zeros, with the gradient of a slice in its place.
struct StridedSliceGrad : Op {
  static constexpr auto name = "StridedSliceGrad";
  static constexpr auto function = indexing;
  static constexpr auto calculus = Calculus::linear;
  Window window;
  Shape shape;

  Tensor forward(const Tensor& grad) const {
    Tensor out = allocate_zeros(name, node(grad).dtype, shape);
    const Region place = window.within(whole(shape));
    if (place.shape != node(grad).shape) {
      fail<ShapeError>(name, "expected a gradient of shape ", place.shape, ", got ", grad.shape());
    }
    copy_region(out, place, grad, region_of(grad));
    return out;
  }
  void backward(Backward& step) const { step.give(0, run(StridedSlice{{}, window}, step.grad())); }
  void fields(Fields& field) {
    window.fields(field);
    field("shape", shape);
  }
  Tensor batch(Batch& rows) const {
    return run(StridedSliceGrad{{}, window.of_each_row(rows.count()), rows.with_rows(shape)},
               rows[0]);
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(5, 5);
    const Shape shape(call.input(0));
    checked_size(name, shape);
    return {run(StridedSliceGrad{{}, resolve(shape, call, 1), shape}, call.input(4))};
  }
};

// `x[i]` and its kin: a StridedSlice with less to make and to keep, as loops run many.
struct Position : Op {
  static constexpr auto name = "StridedSlice";
  static constexpr auto function = indexing;
  static constexpr auto calculus = Calculus::linear;
  std::size_t axis;
  std::int64_t position;
  bool may_copy = false;

  void fields(Fields& field) {
    field("axis", axis);
    field("position", position);
    field.identity(may_copy);
  }
  Region within(const Region& all) const {
    return {without(all.shape, axis), without(all.strides, axis), position * all.strides[axis]};
  }
  Tensor forward(const Tensor& x) const {
    const Node& source = node(x);
    if (axis == 0 && source.contiguous) return detached_if_small(block_of(x, 1, position));
    // A short column is copied, since each op that read it in place would take longer than that.
    if (may_copy && source.contiguous && source.shape.size() == 2 &&
        source.shape[0] <= most_small_size) {
      Tensor column = allocate(function, source.dtype, {source.shape[0]});
      with_size(element_size(x), [&](auto size) {
        const std::int64_t pitch = source.shape[1] * size;
        const char* from = address(x, position);
        for (char *to = address(column), *end = to + source.shape[0] * size; to != end;
             to += size, from += pitch) {
          std::memcpy(to, from, size);
        }
      });
      return column;
    }
    return detached_if_small(view(x, within(region_of(x))));
  }
  Region region(const Shape& input, const Shape& /*output*/) const { return within(whole(input)); }
  void backward(Backward& step) const {
    step.give_part(0, within(whole(step.input_shape(0))), step.grad());
  }
  Tensor batch(Batch& rows) const { return run(Position{{}, axis + 1, position, true}, rows[0]); }
};

// TensorFlow's Slice: a corner and lengths, where -1 is all that is left.
struct Box : Op {
  static constexpr auto name = "Slice";
  static constexpr auto function = indexing;
  static constexpr auto calculus = Calculus::composite;
  Shape begin, size;

  Tensor forward(const Tensor& x) const {
    const Shape& shape = node(x).shape;
    if (begin.size() != shape.size() || size.size() != shape.size()) {
      fail<ShapeError>(name, "expected a begin and a size for each axis of shape ", shape, ", got ",
                       begin, " and ", size);
    }
    Shape lengths = size;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (begin[axis] < 0 || begin[axis] > shape[axis] || size[axis] < -1 ||
          size[axis] > shape[axis] - begin[axis]) {
        fail<ValueError>(name, "begin ", begin, " and size ", size, " are out of range for shape ",
                         shape);
      }
      if (size[axis] == -1) lengths[axis] = shape[axis] - begin[axis];
    }
    return crop(x, begin, lengths);
  }
  void fields(Fields& field) {
    field("begin", begin, Fields::or_input);
    field("size", size, Fields::or_input);
  }
};

// A slice that takes the axes before `axis` whole.
StridedSlice reaching(const Tensor& x, std::size_t axis) {
  StridedSlice op;
  for (std::size_t before = 0; before < axis; ++before) op.window.take(0, node(x).shape[before]);
  return op;
}

}  // namespace

Tensor narrow(const Tensor& x, std::size_t axis, std::int64_t start, std::int64_t length) {
  StridedSlice op = reaching(x, axis);
  op.window.take(start, length);
  return run(op, x);
}

Tensor at_position(const Tensor& x, std::size_t axis, std::int64_t position) {
  if (!thread_is_observed || !is_overridden(Erased<StridedSlice>::def)) {
    return run(Position{{}, axis, position}, x);
  }
  StridedSlice op = reaching(x, axis);
  op.window.take_position(position);
  return run(op, x);
}

Tensor crop(const Tensor& x, const Shape& starts, const Shape& lengths) {
  StridedSlice op;
  for (std::size_t axis = 0; axis < starts.size(); ++axis) {
    op.window.take(starts[axis], lengths[axis]);
  }
  return run(op, x);
}

Region region_at(const Shape& shape, Span<const Index> indices) {
  return resolve(shape, indices).within(whole(shape));
}

void list_slice_ops(OpList& ops) { ops.add<StridedSlice, StridedSliceGrad, Box>(); }

}  // namespace detail

Tensor Tensor::operator[](std::int64_t position) const {
  const Shape& dims = header(detail::indexing).shape;
  if (dims.empty()) {
    detail::fail<ShapeError>(detail::indexing, "shape [] takes at most 0 indices, got 1");
  }
  return detail::at_position(*this, 0, detail::checked_position(position, dims, 0));
}

Tensor Tensor::index(const detail::Index* indices, std::size_t count) const {
  const Shape& dims = header(detail::indexing).shape;
  return detail::run(detail::StridedSlice{{}, detail::resolve(dims, {indices, count})}, *this);
}

}  // namespace xtape
