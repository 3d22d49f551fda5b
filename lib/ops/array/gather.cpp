// Reading at indices.
#include <algorithm>

#include "autodiff/op.hpp"
#include "ops/array/arguments.hpp"
#include "ops/array/family.hpp"
#include "ops/array/movement.hpp"
#include "ops/array/picks.hpp"
#include "xtape/array.hpp"

namespace xtape {
namespace detail {
namespace {

// An op that says which rows of input 0 it reads, by `picks(shape, input 1)`.
template <class Definition>
struct Picking : Op {
  static constexpr auto calculus = Calculus::linear;

  Tensor forward(const Tensor& x, const Tensor& indices) const {
    return pick(Definition::function, x, picks_for(node(x).shape, indices));
  }
  void backward(Backward& step) const {
    const Shape& shape = step.input_shape(0);
    const Picks picks = picks_for(shape, step.input(1));
    if (const Tensor* total = step.accumulator(0)) return add_at(*total, picks, step.grad());
    const Tensor slots = flat_slots(picks);
    const Tensor rows = reshape(step.grad(), {slots.size(), picks.inner});
    const std::int64_t table_rows = picks.batches * picks.outer * picks.extent;
    step.give(0, reshape(unsorted_segment_sum(rows, slots, table_rows), shape));
  }

 private:
  Picks picks_for(const Shape& shape, const Tensor& indices) const {
    return static_cast<const Definition&>(*this).picks(shape, indices);
  }
};

struct Gather : Picking<Gather> {
  static constexpr auto name = "GatherV2";
  static constexpr auto alias = "Gather";
  static constexpr auto function = "gather";
  std::int64_t axis, batch_dims;

  std::size_t axis_in(const Shape& shape) const {
    return static_cast<std::size_t>(normalize_axis(function, axis, static_cast<int>(shape.size())));
  }

  Picks picks(const Shape& shape, const Tensor& indices) const {
    const std::size_t at = axis_in(shape);
    const Shape& dims = node(indices).shape;
    const auto shared =
        static_cast<std::size_t>(batch_dims < 0 ? batch_dims + indices.rank() : batch_dims);
    if (shared > std::min(at, dims.size()) ||
        !std::equal(dims.begin(), dims.begin() + shared, shape.begin())) {
      fail<ShapeError>(function, "the first batch_dims = ", batch_dims,
                       " dimensions must agree and lie before axis ", at, ", got shapes ", shape,
                       " and ", dims);
    }
    Shape result = subshape(shape, 0, at);
    for (std::size_t i = shared; i < dims.size(); ++i) result.push_back(dims[i]);
    for (std::size_t i = at + 1; i < shape.size(); ++i) result.push_back(shape[i]);
    return {checked_slots(function, indices, shape[at]),
            std::move(result),
            shape[at],
            product(shape, at + 1, shape.size()),
            product(shape, 0, shared),
            product(shape, shared, at)};
  }

  Tensor forward(const Tensor& x, const Tensor& indices) const {
    const Picks rows = picks(node(x).shape, indices);
    const std::int64_t count = node(rows.slots).size;
    constexpr std::int64_t elements_a_copy = 100;  // what starting a strided copy costs
    if (node(x).contiguous || batch_dims != 0 || count >= rows.extent / 2 ||
        count >= node(x).size / elements_a_copy) {
      return pick(function, x, rows);
    }
    // A few slices of a view are not worth packing all of it.
    const std::size_t at = axis_in(node(x).shape);
    Tensor out = allocate(function, node(x).dtype, rows.shape);
    const Region source = region_of(x), target = whole(strip(source, at, 0, count).shape);
    for (std::int64_t i = 0; i < count; ++i) {
      copy_region(out, strip(target, at, i, 1), x,
                  strip(source, at, data_of<std::int64_t>(rows.slots)[i], 1));
    }
    return out;
  }
  Attrs attributes() const { return {{"axis", axis}, {"batch_dims", batch_dims}}; }
  static Tensors call(const Call& call) {
    call.expect_inputs(2, 3);
    return {run(Gather{{}, call.integer(2, "axis", 0), call.integer("batch_dims", 0)},
                call.input(0), call.input(1))};
  }
};

struct GatherNd : Picking<GatherNd> {
  static constexpr auto name = "GatherNd";
  static constexpr auto function = "gather_nd";

  static Picks picks(const Shape& shape, const Tensor& indices) {
    return picks_at_coordinates(function, shape, indices);
  }
};

struct TakeAlongAxis : Picking<TakeAlongAxis> {
  static constexpr auto name = "TakeAlongAxis";
  static constexpr auto function = "take_along_axis";
  std::int64_t axis;

  Picks picks(const Shape& shape, const Tensor& indices) const {
    const auto at =
        static_cast<std::size_t>(normalize_axis(function, axis, static_cast<int>(shape.size())));
    const Shape result = result_shape(shape, node(indices).shape, at);
    Tensor slots = checked_slots(function, indices, shape[at]);
    const std::int64_t inner = product(shape, at + 1, shape.size());
    if (inner == 1 && result == node(indices).shape &&
        std::equal(shape.begin(), shape.begin() + at, result.begin())) {
      return {std::move(slots), result, shape[at], 1, product(shape, 0, at)};
    }
    Tensor flat = allocate(function, int64, result);
    Strides layouts[] = {row_major_strides(result), broadcast_strides(slots, result),
                         row_major_strides(shape)};
    for (std::size_t i = 0; i < shape.size(); ++i) {
      if (i == at || shape[i] == 1) layouts[2][i] = 0;
    }
    for_each_run(result, layouts, 0.5, [&](const Run& line) {
      auto* out = mutable_data<std::int64_t>(flat) + line.offsets[0];
      const auto* index = data_of<std::int64_t>(slots) + line.offsets[1];
      const std::int64_t index_step = line.strides[1], step = line.strides[2], pitch = inner;
      for (std::int64_t i = 0, count = line.length, base = line.offsets[2]; i < count; ++i) {
        out[i] = base + i * step + index[i * index_step] * pitch;
      }
    });
    return {std::move(flat), result, product(shape, 0, shape.size()), 1};
  }

  static Shape result_shape(const Shape& shape, const Shape& dims, std::size_t at) {
    Shape result = dims;
    bool fits = dims.size() == shape.size();
    for (std::size_t i = 0; fits && i < shape.size(); ++i) {
      if (i == at || shape[i] == 1) continue;
      fits = dims[i] == 1 || dims[i] == shape[i];
      result[i] = shape[i];
    }
    if (!fits) {
      fail<ShapeError>(function, "x and indices must have one rank, and broadcast but for axis ",
                       at, ", got shapes ", shape, " and ", dims);
    }
    return result;
  }

  Attrs attributes() const { return {{"axis", axis}}; }
  static Tensors call(const Call& call) {
    call.expect_inputs(2, 3);
    return {run(TakeAlongAxis{{}, call.integer(2, "axis")}, call.input(0), call.input(1))};
  }
};

struct BooleanMask : Picking<BooleanMask> {
  static constexpr auto name = "BooleanMask";
  static constexpr auto function = "boolean_mask";

  static Picks picks(const Shape& shape, const Tensor& mask) {
    check_dtype(function, node(mask).dtype, booleans, "the mask's dtype");
    const Shape& dims = node(mask).shape;
    if (dims.empty() || !starts_with(shape, dims)) {
      fail<ShapeError>(function, "the mask must have one or more leading dimensions of ", shape,
                       ", got shape ", dims);
    }
    const Tensor dense = packed(mask);
    const auto* flags = data_of<std::uint8_t>(dense);
    const std::int64_t size = node(mask).size;
    std::int64_t count = 0;
    for (std::int64_t i = 0; i < size; ++i) count += flags[i];
    Tensor slots = allocate(function, int64, {count});
    auto* out = mutable_data<std::int64_t>(slots);
    // Writing each position, and moving on only if it is wanted, leaves no branch to mispredict.
    for (std::int64_t i = 0, found = 0; found < count; found += flags[i++]) out[found] = i;
    return {std::move(slots), joined({count}, subshape(shape, dims.size(), shape.size())), size,
            product(shape, dims.size(), shape.size())};
  }
};

}  // namespace

void list_gather_ops(OpList& ops) { ops.add<Gather, GatherNd, TakeAlongAxis, BooleanMask>(); }

}  // namespace detail

using namespace detail;

Tensor gather(const Tensor& x, const Tensor& indices, int axis, int batch_dims) {
  return run(Gather{{}, axis, batch_dims}, x, indices);
}

Tensor gather_nd(const Tensor& x, const Tensor& indices) { return run(GatherNd{}, x, indices); }

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis) {
  return run(TakeAlongAxis{{}, axis}, x, indices);
}

Tensor boolean_mask(const Tensor& x, const Tensor& mask) { return run(BooleanMask{}, x, mask); }

}  // namespace xtape
