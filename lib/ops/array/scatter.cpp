// Writing and adding at indices.
#include <algorithm>

#include "autodiff/op.hpp"
#include "core/pool.hpp"
#include "ops/array/arguments.hpp"
#include "ops/array/family.hpp"
#include "ops/array/picks.hpp"
#include "xtape/array.hpp"

namespace xtape {
namespace detail {
namespace {

Picks places_for(const char* function, const Shape& shape, const Tensor& indices,
                 const Tensor& updates) {
  Picks picks = picks_at_coordinates(function, shape, indices);
  if (picks.shape != node(updates).shape) {
    fail<ShapeError>(function, "indices of shape ", indices.shape(), " into shape ", shape,
                     " take updates of shape ", picks.shape, ", got ", updates.shape());
  }
  return picks;
}

// `pick`, such that a tape can record it. There, a row of zeros stands in for negative slots.
Tensor recordable_pick(const char* function, const Tensor& table, const Picks& picks) {
  if (!is_recording()) return pick(function, table, picks);
  const Tensor slots = copy_of(picks.slots);
  auto* first = mutable_data<std::int64_t>(slots);
  const auto is_negative = [](std::int64_t slot) { return slot < 0; };
  std::replace_if(first, first + node(slots).size, is_negative, picks.extent);
  const Tensor rows = pad(reshape(table, {picks.extent, picks.inner}), {{0, 1}, {0, 0}});
  return reshape(gather(rows, slots), picks.shape);
}

// Makes each slot negative that a later one repeats.
void keep_last_of_each(const Picks& picks) {
  const Scratch<std::int64_t> last(picks.extent);
  auto* slots = mutable_data<std::int64_t>(picks.slots);
  const std::int64_t count = node(picks.slots).size;
  for (std::int64_t i = 0; i < count; ++i) last[slots[i]] = i;
  for (std::int64_t i = 0; i < count; ++i) slots[i] = last[slots[i]] == i ? slots[i] : -1;
}

struct ScatterNd : Op {
  static constexpr auto name = "ScatterNd";
  static constexpr auto function = "scatter_nd";
  static constexpr auto calculus = Calculus::linear;
  static constexpr DTypeSet dtypes = numbers;
  static constexpr std::size_t typed_input = 1;
  Shape shape;

  Tensor forward(const Tensor& indices, const Tensor& updates) const {
    Tensor out = allocate_zeros(function, node(updates).dtype, shape);
    add_at(out, places_for(function, shape, indices, updates), updates);
    return out;
  }
  static void backward(Backward& step) { step.give(1, gather_nd(step.grad(), step.input(0))); }
  Attrs attributes() const { return {{"shape", list_of(shape)}}; }
  static Tensors call(const Call& call) {
    call.expect_inputs(2, 3);
    return {scatter_nd(call.input(0), call.input(1), call.integers(2, "shape"))};
  }
};

struct ScatterAdd : Op {
  static constexpr auto name = "TensorScatterAdd";
  static constexpr auto function = "tensor_scatter_nd_add";
  static constexpr auto calculus = Calculus::linear;
  static constexpr DTypeSet dtypes = numbers;

  static Tensor forward(const Tensor& x, const Tensor& indices, const Tensor& updates) {
    check_same_dtype(function, x, updates, "x and updates");
    Tensor out = copy_of(x);
    add_at(out, places_for(function, node(x).shape, indices, updates), updates);
    return out;
  }
  static void backward(Backward& step) {
    if (step.needs(2)) step.give(2, gather_nd(step.grad(), step.input(1)));
    if (step.needs(0)) step.give(0, step.grad());
  }
};

struct ScatterUpdate : Op {
  static constexpr auto name = "TensorScatterUpdate";
  static constexpr auto function = "tensor_scatter_nd_update";
  static constexpr auto calculus = Calculus::linear;

  static Tensor forward(const Tensor& x, const Tensor& indices, const Tensor& updates) {
    check_same_dtype(function, x, updates, "x and updates");
    Tensor out = copy_of(x);
    put(out, places_for(function, node(x).shape, indices, updates), updates);
    return out;
  }
  static void backward(Backward& step) {
    const Tensor &grad = step.grad(), &indices = step.input(1);
    const Picks picks = picks_at_coordinates(function, grad.shape(), indices);
    if (step.needs(0)) {
      const Tensor zeros = allocate_zeros(function, grad.dtype(), picks.shape);
      step.give(0, tensor_scatter_nd_update(grad, indices, zeros));
    }
    if (step.needs(2)) {
      if (grad.size() > 0) keep_last_of_each(picks);
      step.give(2, recordable_pick(function, grad, picks));
    }
  }
};

struct SegmentSum : Op {
  static constexpr auto name = "UnsortedSegmentSum";
  static constexpr auto function = "unsorted_segment_sum";
  static constexpr auto calculus = Calculus::linear;
  static constexpr DTypeSet dtypes = numbers;
  std::int64_t segments;

  Picks picks(const Shape& shape, const Tensor& ids) const {
    return {checked_slots(function, ids, segments, true), shape, segments,
            product(shape, node(ids).shape.size(), shape.size())};
  }
  Tensor forward(const Tensor& x, const Tensor& ids) const {
    const Shape& shape = node(x).shape;
    if (segments < 0) fail<ValueError>(function, "num_segments must be at least 0, got ", segments);
    if (!starts_with(shape, node(ids).shape)) {
      fail<ShapeError>(function, "segment_ids must have the leading dimensions of ", shape,
                       ", got shape ", ids.shape());
    }
    const Shape slice = subshape(shape, node(ids).shape.size(), shape.size());
    Tensor out = allocate_zeros(function, node(x).dtype, joined({segments}, slice));
    add_at(out, picks(shape, ids), x);
    return out;
  }
  void backward(Backward& step) const {
    step.give(0, recordable_pick(function, step.grad(), picks(step.input_shape(0), step.input(1))));
  }
  Attrs attributes() const { return {{"num_segments", segments}}; }
  static Tensors call(const Call& call) {
    call.expect_inputs(2, 3);
    return {unsorted_segment_sum(call.input(0), call.input(1), call.integer(2, "num_segments"))};
  }
};

}  // namespace

void list_scatter_ops(OpList& ops) { ops.add<ScatterNd, ScatterAdd, ScatterUpdate, SegmentSum>(); }

}  // namespace detail

using namespace detail;

Tensor scatter_nd(const Tensor& indices, const Tensor& updates, const Shape& shape) {
  return run(ScatterNd{{}, shape}, indices, updates);
}

Tensor tensor_scatter_nd_add(const Tensor& x, const Tensor& indices, const Tensor& updates) {
  return run(ScatterAdd{}, x, indices, updates);
}

Tensor tensor_scatter_nd_update(const Tensor& x, const Tensor& indices, const Tensor& updates) {
  return run(ScatterUpdate{}, x, indices, updates);
}

Tensor unsorted_segment_sum(const Tensor& x, const Tensor& segment_ids, std::int64_t num_segments) {
  return run(SegmentSum{{}, num_segments}, x, segment_ids);
}

}  // namespace xtape
