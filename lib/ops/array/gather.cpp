// Reading at indices.
#include <algorithm>
#include <utility>

#include "dispatch/op.hpp"
#include "ops/array/arguments.hpp"
#include "ops/array/family.hpp"
#include "ops/array/movement.hpp"
#include "ops/array/picks.hpp"
#include "ops/moved_axis.hpp"
#include "xtape/array.hpp"

namespace xtape {
namespace detail {
namespace {

// Adds the gradient of an op's result to the rows of a total that the op would read.
template <class Reader>
struct Unpick : Unlisted {
  static constexpr auto name = "Unpick";
  static constexpr auto calculus = Calculus::linear;
  Reader reader;

  void fields([[maybe_unused]] Fields& field) {
    if constexpr (op_traits::has_fields<Reader>) reader.fields(field);
  }
  bool overwrite(const Tensor& target, const Tensor& /*total*/, const Tensor& indices,
                 const Tensor& grad) const {
    add_at(target, reader.picks(node(target).shape, indices), grad);
    return true;
  }
  Tensor forward(const Tensor& total, const Tensor& indices, const Tensor& grad) const {
    Tensor sum = copy_of(total);
    overwrite(sum, total, indices, grad);
    return sum;
  }
  void backward(Backward& step) const {
    if (step.needs(2)) step.give(2, run(reader, step.grad(), step.input(1)));
    if (step.needs(0)) step.give(0, step.spend_grad());
  }
  Tensor batch(Batch& rows) const {
    const auto [each, indices] = reader.of_each_row(rows);
    if (!indices.defined()) return {};
    Tensor total = rows.spend(0);
    run_over(total, Unpick<Reader>{{}, each}, total, indices, rows.mapped(2));
    return total;
  }
};

// An op that says which rows of input 0 it reads, by `picks(shape, input 1)`. Its `of_each_row`
// gives an op and indices that read the same of each row of a mapped input 0.
template <class Definition>
struct Picking : Op {
  static constexpr auto calculus = Calculus::linear;

  Tensor forward(const Tensor& x, const Tensor& indices) const {
    return pick(Definition::function, x, self().picks(node(x).shape, indices));
  }
  void backward(Backward& step) const {
    Tensor& total = step.total(0);
    run_over(total, Unpick<Definition>{{}, self()}, total, step.input(1), step.grad());
  }
  Tensor batch(Batch& rows) const {
    const auto [each, indices] = self().of_each_row(rows);
    return indices.defined() ? run(each, rows.mapped(0), indices) : Tensor();
  }

 private:
  const Definition& self() const { return static_cast<const Definition&>(*this); }
};

struct Gather : Picking<Gather> {
  static constexpr auto name = "GatherV2";
  static constexpr auto alias = "Gather";
  static constexpr auto function = "gather";
  std::int64_t axis = 0, batch_dims = 0;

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
  void fields(Fields& field) {
    field("axis", axis, Fields::or_input | Fields::optional);
    field("batch_dims", batch_dims, Fields::optional);
  }
  std::pair<Gather, Tensor> of_each_row(const Batch& rows) const {
    const std::int64_t shared = batch_dims < 0 ? batch_dims + rows.row_rank(1) : batch_dims;
    if (shared == 0 && !rows.is_mapped(1)) return {{{}, Batch::shifted(axis), 0}, rows[1]};
    return {{{}, Batch::shifted(axis), shared + 1}, rows.mapped(1)};
  }
  Tensor batch(Batch& rows) const {
    if (rows.is_mapped(0) || batch_dims != 0) return Picking::batch(rows);
    // One table serves all the rows, which then lie where its axis was.
    const auto at = static_cast<int>(axis_in(rows.row_shape(0)));
    return with_axis_moved(run(*this, rows[0], rows[1]), at, 0);
  }
};

struct GatherNd : Picking<GatherNd> {
  static constexpr auto name = "GatherNd";
  static constexpr auto function = "gather_nd";

  static Picks picks(const Shape& shape, const Tensor& indices) {
    return picks_at_coordinates(function, shape, indices);
  }
  static std::pair<GatherNd, Tensor> of_each_row(const Batch& rows) {
    return {{}, with_row_coordinate(rows.mapped(1))};
  }
  Tensor batch(Batch& rows) const {
    return rows.is_mapped(0) ? Picking::batch(rows) : gather_nd(rows[0], rows[1]);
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

  void fields(Fields& field) { field("axis", axis, Fields::or_input); }
  std::pair<TakeAlongAxis, Tensor> of_each_row(const Batch& rows) const {
    return {{{}, Batch::shifted(axis)}, rows.mapped(1)};
  }
  Tensor batch(Batch& rows) const {
    const Tensor x = rows.is_mapped(0) ? rows[0] : expand_dims(rows[0], 0);
    return run(TakeAlongAxis{{}, Batch::shifted(axis)}, x, rows.mapped(1));
  }
};

struct BooleanMask : Picking<BooleanMask> {
  static constexpr auto name = "BooleanMask";
  static constexpr auto function = "boolean_mask";
  static constexpr bool refuses_values = true;  // a program must find the length that it recorded
  std::size_t axis = 0;                         // where the mask's dimensions start

  void fields(Fields& field) { field("axis", axis, Fields::optional); }
  Picks picks(const Shape& all, const Tensor& mask) const {
    if (axis > all.size())
      fail<ShapeError>(function, "axis ", axis, " is out of range for shape ", all);
    const Shape outer = subshape(all, 0, axis), shape = subshape(all, axis, all.size());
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
    return {std::move(slots),
            joined(joined(outer, {count}), subshape(shape, dims.size(), shape.size())),
            size,
            product(shape, dims.size(), shape.size()),
            1,
            product(outer, 0, axis)};
  }

  // Masks of their own would give the rows results of different lengths.
  std::pair<BooleanMask, Tensor> of_each_row(const Batch& rows) const {
    return {{{}, axis + 1}, rows.is_mapped(1) ? Tensor() : rows[1]};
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
