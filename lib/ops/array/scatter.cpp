// Writing and adding at indices.
#include "ops/array/scatter.hpp"

#include <algorithm>
#include <numeric>

#include "dispatch/op.hpp"
#include "ops/array/arguments.hpp"
#include "ops/array/family.hpp"
#include "ops/array/picks.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"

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

// `x` with axes of length 1 appended, up to that rank.
Tensor extended(const Tensor& x, int rank) {
  Shape shape = x.shape();
  while (static_cast<int>(shape.size()) < rank) shape.push_back(1);
  return reshape(x, shape);
}

// Whether no later coordinates repeat these, for each of a list of coordinates in `shape`.
struct IsLast : Unlisted {
  static constexpr auto name = "IsLast", function = "at";
  static constexpr auto calculus = Calculus::cut;
  Shape shape;
  bool must_be;

  void fields(Fields& field) {
    field("shape", shape);
    field("must_be", must_be);
  }
  Tensor forward(const Tensor& indices) const {
    const Tensor places = picks_at_coordinates(function, shape, indices).slots;
    const auto* slots = data_of<std::int64_t>(places);
    std::vector<std::int64_t> order(places.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](auto a, auto b) { return slots[a] < slots[b]; });
    Tensor out = allocate_like(places, boolean);
    for (std::size_t i = 0; i < order.size(); ++i) {
      const bool is_last = i + 1 == order.size() || slots[order[i + 1]] != slots[order[i]];
      if (must_be && !is_last) {
        fail<ValueError>(function, "*= and /= take each row once, got row ",
                         data_of<std::int64_t>(packed(converted(
                             indices, int64)))[(order[i] + 1) * indices.shape().back() - 1],
                         " twice");
      }
      mutable_data<bool>(out)[order[i]] = is_last;
    }
    return out;
  }
  Tensor batch(Batch& rows) const {
    return run(IsLast{{}, rows.with_rows(shape), must_be}, with_row_coordinate(rows[0]));
  }
};

struct ScatterNd : Op {
  static constexpr auto name = "ScatterNd";
  static constexpr auto function = "scatter_nd";
  static constexpr auto calculus = Calculus::linear;
  static constexpr DTypeSet dtypes = numbers;
  static constexpr std::size_t typed_input = 1;
  Shape shape;

  void fields(Fields& field) { field("shape", shape, Fields::or_input); }
  Tensor forward(const Tensor& indices, const Tensor& updates) const {
    Tensor out = allocate_zeros(function, node(updates).dtype, shape);
    add_at(out, places_for(function, shape, indices, updates), updates);
    return out;
  }
  static void backward(Backward& step) { step.give(1, gather_nd(step.grad(), step.input(0))); }
  Tensor batch(Batch& rows) const {
    return scatter_nd(with_row_coordinate(rows.mapped(0)), rows.mapped(1), rows.with_rows(shape));
  }
};

// Changes some places of input 0, by `Definition::write`.
template <class Definition>
struct Scatter : Op {
  static constexpr auto calculus = Calculus::linear;

  static bool overwrite(const Tensor& target, const Tensor& x, const Tensor& indices,
                        const Tensor& updates) {
    check_same_dtype(Definition::function, x, updates, "x and updates");
    Definition::write(target, places_for(Definition::function, node(x).shape, indices, updates),
                      updates);
    owner_of(target).is_written_in_parts = true;
    return true;
  }
  static Tensor forward(const Tensor& x, const Tensor& indices, const Tensor& updates) {
    Tensor out = copy_of(x);
    overwrite(out, x, indices, updates);
    return out;
  }
  static Tensor batch(Batch& rows) {
    const Tensor indices = with_row_coordinate(rows.mapped(1)), updates = rows.mapped(2);
    Tensor x = rows.spend(0);
    run_over(x, Definition{}, x, indices, updates);
    return x;
  }
};

struct ScatterAdd : Scatter<ScatterAdd> {
  static constexpr auto name = "TensorScatterAdd";
  static constexpr auto function = "tensor_scatter_nd_add";
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto write = add_at;

  static void backward(Backward& step) {
    if (step.needs(2)) step.give(2, gather_nd(step.grad(), step.input(1)));
    if (step.needs(0)) step.give(0, step.spend_grad());
  }
};

struct ScatterUpdate : Scatter<ScatterUpdate> {
  static constexpr auto name = "TensorScatterUpdate";
  static constexpr auto function = "tensor_scatter_nd_update";
  static constexpr auto write = put;

  static void backward(Backward& step) {
    const Tensor& indices = step.input(1);
    Tensor grad = step.spend_grad();
    const Shape& updates = step.input_shape(2);
    if (step.needs(2)) {
      const Tensor picked = gather_nd(grad, indices);
      const bool may_repeat = product(indices.shape(), 0, indices.rank() - 1) > 1;
      step.give(2, may_repeat ? where(extended(run(IsLast{{}, grad.shape(), false}, indices),
                                               picked.rank()),
                                      picked, 0)
                              : picked);
    }
    if (step.needs(0)) {
      run_over(grad, ScatterUpdate{}, grad, indices,
               allocate_zeros(function, grad.dtype(), updates));
      step.give(0, std::move(grad));
    }
  }
};

// Ids of this shape number the segments of each of its first `batch_dims` dimensions apart.
struct Segments : Op {
  static constexpr auto function = "unsorted_segment_sum";
  static constexpr auto calculus = Calculus::linear;
  static constexpr DTypeSet dtypes = numbers;
  std::int64_t segments;
  std::size_t batch_dims = 0;

  void fields(Fields& field) {
    field("num_segments", segments, Fields::or_input);
    field.identity(batch_dims);
  }
  Segments of_each_row() const { return {{}, segments, batch_dims + 1}; }
  Picks picks(const Shape& slice, const Tensor& ids) const {
    const Shape& dims = node(ids).shape;
    return {checked_slots(function, ids, segments, true), joined(dims, slice), segments,
            product(slice, 0, slice.size()), product(dims, 0, batch_dims)};
  }
};

struct SegmentSum : Segments {
  static constexpr auto name = "UnsortedSegmentSum";

  Tensor forward(const Tensor& x, const Tensor& ids) const {
    const Shape& shape = node(x).shape;
    if (segments < 0) fail<ValueError>(function, "num_segments must be at least 0, got ", segments);
    if (!starts_with(shape, node(ids).shape)) {
      fail<ShapeError>(function, "segment_ids must have the leading dimensions of ", shape,
                       ", got shape ", ids.shape());
    }
    const Shape slice = subshape(shape, node(ids).shape.size(), shape.size());
    const Shape table = joined(joined(subshape(shape, 0, batch_dims), {segments}), slice);
    Tensor out = allocate_zeros(function, node(x).dtype, table);
    add_at(out, picks(slice, ids), x);
    return out;
  }
  void backward(Backward& step) const;
  Tensor batch(Batch& rows) const { return run(SegmentSum{of_each_row()}, rows.all_mapped()); }
};

// The row of each id's segment, or zeros for a negative one.
struct SegmentSumGrad : Segments {
  static constexpr auto name = "UnsortedSegmentSumGrad";

  Tensor forward(const Tensor& table, const Tensor& ids) const {
    const Shape& shape = node(table).shape;
    return pick(function, table, picks(subshape(shape, batch_dims + 1, shape.size()), ids));
  }
  void backward(Backward& step) const {
    step.give(0, run(SegmentSum{*this}, step.grad(), step.input(1)));
  }
  Tensor batch(Batch& rows) const { return run(SegmentSumGrad{of_each_row()}, rows.all_mapped()); }
};

void SegmentSum::backward(Backward& step) const {
  step.give(0, run(SegmentSumGrad{*this}, step.grad(), step.input(1)));
}

}  // namespace

void scatter_over(Tensor& x, const Tensor& indices, const Tensor& updates, bool adds) {
  if (adds) {
    run_over(x, ScatterAdd{}, x, indices, updates);
  } else {
    run_over(x, ScatterUpdate{}, x, indices, updates);
  }
}

void check_rows(const Shape& shape, const Tensor& indices, bool distinct) {
  run(IsLast{{}, shape, distinct}, indices);
}

void list_scatter_ops(OpList& ops) { ops.add<ScatterNd, ScatterAdd, ScatterUpdate, SegmentSum>(); }

}  // namespace detail

using namespace detail;

Tensor scatter_nd(const Tensor& indices, const Tensor& updates, const Shape& shape) {
  return run(ScatterNd{{}, shape}, indices, updates);
}

Tensor tensor_scatter_nd_add(const Tensor& x, const Tensor& indices, const Tensor& updates) {
  return run(ScatterAdd{}, x, indices, updates);
}

Tensor tensor_scatter_nd_add(Tensor&& x, const Tensor& indices, const Tensor& updates) {
  scatter_over(x, indices, updates, true);
  return std::move(x);
}

Tensor tensor_scatter_nd_update(const Tensor& x, const Tensor& indices, const Tensor& updates) {
  return run(ScatterUpdate{}, x, indices, updates);
}

Tensor tensor_scatter_nd_update(Tensor&& x, const Tensor& indices, const Tensor& updates) {
  scatter_over(x, indices, updates, false);
  return std::move(x);
}

Tensor unsorted_segment_sum(const Tensor& x, const Tensor& segment_ids, std::int64_t num_segments) {
  return run(SegmentSum{{{}, num_segments}}, x, segment_ids);
}

}  // namespace xtape
