// Joining tensors.
#include <algorithm>

#include "core/loop.hpp"
#include "core/parallel.hpp"
#include "dispatch/op.hpp"
#include "dispatch/operands.hpp"
#include "ops/array/arguments.hpp"
#include "ops/array/family.hpp"
#include "ops/array/movement.hpp"
#include "ops/array/slice.hpp"
#include "xtape/array.hpp"

namespace xtape {
namespace detail {
namespace {

// Copies the inputs side by side into `out`, as `rows` rows each.
void interleave(const Tensor& out, Inputs inputs, std::int64_t rows) {
  const std::int64_t size = element_size(out);
  const std::int64_t pitch = rows == 1 ? node(out).size : node(out).size / rows;
  // A band of rows stays cached while each input adds its columns.
  const std::int64_t band = rows == 1 ? 1 : std::max<std::int64_t>(16384 / (pitch * size), 16);
  const auto copy_rows = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t first = begin; first < end; first += band) {
      const std::int64_t last = std::min(first + band, end);
      char* to = address(out, first * pitch);
      for (const Tensor* input : inputs) {
        const std::int64_t columns = rows == 1 ? node(*input).size : node(*input).size / rows;
        if (node(*input).size == 1) {
          with_size(size, [&](auto width) { std::memcpy(to, data_of(*input), width); });
        } else if (columns > 0) {
          copy_plane({to, pitch, 1}, {address(*input, first * columns), columns, 1}, last - first,
                     columns, size);
        }
        to += columns * size;
      }
    }
  };
  parallel_for(rows, static_cast<double>(pitch * size) * nanoseconds_a_byte, copy_rows);
}

// Fills `out` with the inputs, one after another along `axis`, which they lack if `stacked`.
void lay_along(const Tensor& out, Inputs inputs, std::size_t axis, bool stacked) {
  if (node(out).size == 0) return;
  const std::int64_t rows = product(node(out).shape, 0, axis);
  const bool has_rows_to_share =
      rows > 1 || static_cast<double>(node(out).size * element_size(out)) * nanoseconds_a_byte <
                      least_parallel_nanoseconds * static_cast<double>(inputs.size());
  const auto is_contiguous = [](const Tensor* x) { return node(*x).contiguous; };
  if (has_rows_to_share && std::all_of(inputs.begin(), inputs.end(), is_contiguous)) {
    return interleave(out, inputs, rows);
  }
  Region place = region_of(out);
  const std::int64_t stride = place.strides[axis];
  if (stacked) place.strides = without(place.strides, axis);
  for (const Tensor* input : inputs) {
    copy_region(out, place, *input, region_of(*input));
    place.offset += stride * (stacked ? 1 : node(*input).shape[axis]);
  }
}

struct Join : Op {
  static constexpr auto calculus = Calculus::linear;
  std::int64_t axis = 0;

  void fields(Fields& field) { field("axis", axis, Fields::optional); }
};

// Calls `f(Inputs)` on a list in braces, with no vector made if it is short.
template <class F>
Tensor with_operands(const char* function, std::initializer_list<Operand> values, const F& f) {
  constexpr std::size_t short_list = 16;
  if (values.size() > short_list) return f(Addresses(resolve_operands(function, values)));
  const Tensor* inputs[short_list];
  const Operand* operands[short_list];
  std::size_t count = 0;
  bool all_tensors = true;
  for (const Operand& value : values) {
    operands[count] = &value;
    inputs[count] = value.tensor();
    all_tensors = inputs[count++] != nullptr && all_tensors;
  }
  if (all_tensors) return f(Inputs(inputs, count));
  Tensor resolved[short_list];
  resolve_operands(function, {operands, count}, resolved);
  for (std::size_t i = 0; i < count; ++i) inputs[i] = &resolved[i];
  return f(Inputs(inputs, count));
}

struct Pack : Join {
  static constexpr auto name = "Pack";
  static constexpr auto function = "stack";

  Tensor forward(Inputs inputs) const {
    const Tensor& first = *inputs[0];
    const Shape& shape = node(first).shape;
    for (const Tensor* input : inputs) {
      check_same_dtype(function, first, *input, "all values");
      if (node(*input).shape != shape) {
        fail<ShapeError>(function, "all values must have the same shape, got ", shape, " and ",
                         input->shape());
      }
    }
    const auto at = static_cast<std::size_t>(normalize_axis(function, axis, first.rank() + 1));
    const auto count = static_cast<std::int64_t>(inputs.size());
    Tensor out = allocate(function, node(first).dtype, with_inserted(function, shape, at, count));
    lay_along(out, inputs, at, true);
    return out;
  }
  void backward(Backward& step) const {
    const std::size_t at = axis_of(function, step.grad(), axis);
    for (int i = 0; i < step.input_count(); ++i) {
      if (step.needs(i)) step.give(i, at_position(step.grad(), at, i));
    }
  }
  Tensor batch(Batch& rows) const {
    return run(Pack{{{}, Batch::shifted(axis)}}, rows.all_mapped());
  }
};

struct Concat : Join {
  static constexpr auto name = "ConcatV2";
  static constexpr auto function = "concat";

  Tensor forward(Inputs inputs) const {
    const Tensor& first = *inputs[0];
    const std::size_t at = axis_of(function, first, axis);
    Shape shape = node(first).shape;
    shape[at] = 0;
    for (const Tensor* input : inputs) {
      check_same_dtype(function, first, *input, "all values");
      const Shape& own = node(*input).shape;
      bool fits = own.size() == shape.size();
      for (std::size_t i = 0; fits && i < own.size(); ++i) fits = i == at || own[i] == shape[i];
      if (!fits) {
        fail<ShapeError>(function, "shapes may differ on axis ", at, " only, got ", first.shape(),
                         " and ", own);
      }
      if (__builtin_add_overflow(shape[at], own[at], &shape[at])) {
        fail<ShapeError>(function, "the length of axis ", at, " overflows");
      }
    }
    Tensor out = allocate(function, node(first).dtype, shape);
    lay_along(out, inputs, at, false);
    return out;
  }
  void backward(Backward& step) const {
    const std::size_t at = axis_of(function, step.grad(), axis);
    std::int64_t start = 0;
    for (int i = 0; i < step.input_count(); ++i) {
      const std::int64_t length = step.input_shape(i)[at];
      if (step.needs(i)) step.give(i, narrow(step.grad(), at, start, length));
      start += length;
    }
  }
  Tensor batch(Batch& rows) const {
    return run(Concat{{{}, Batch::shifted(axis)}}, rows.all_mapped());
  }
  static Tensors call(const Call& call) {
    if (call.has("axis")) return {run(Concat{{{}, call.integer("axis")}}, call.inputs())};
    const std::size_t count = std::max<std::size_t>(call.inputs().size(), 1) - 1;
    const Concat op{{{}, call.integer(count, "axis")}};
    return {run(op, Tensors(call.inputs().begin(), call.inputs().end() - 1))};
  }
};

// Each number fills one position along the axis.
Tensor concat_with_numbers(std::initializer_list<Operand> values, int axis) {
  Tensors pieces = resolve_operands(Concat::function, values);
  const auto is_number = [](const Operand& value) { return value.number() != nullptr; };
  const auto* model = std::find_if_not(values.begin(), values.end(), is_number);
  Shape layer = model != values.end() ? pieces[model - values.begin()].shape() : Shape{1};
  layer[normalize_axis(Concat::function, axis, static_cast<int>(layer.size()))] = 1;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    if (is_number(values.begin()[i])) pieces[i] = broadcast_to(pieces[i], layer);
  }
  return concat(pieces, axis);
}

}  // namespace

void list_join_ops(OpList& ops) { ops.add<Pack, Concat>(); }

}  // namespace detail

using namespace detail;

Tensor stack(const Tensors& values, int axis) { return run(Pack{{{}, axis}}, values); }

Tensor stack(std::initializer_list<Operand> values, int axis) {
  return with_operands(Pack::function, values, [&](Inputs inputs) {
    return run(Pack{{{}, axis}}, inputs);
  });
}

Tensor detail::stack_rows(std::initializer_list<std::initializer_list<Operand>> rows) {
  std::vector<const Operand*> operands;
  for (const std::initializer_list<Operand>& row : rows) {
    if (row.size() != rows.begin()->size()) {
      fail<ShapeError>(Pack::function, "all rows must have the same length, got ",
                       rows.begin()->size(), " and ", row.size());
    }
    for (const Operand& value : row) operands.push_back(&value);
  }
  Tensors values(operands.size());
  resolve_operands(Pack::function, operands, values.data());
  Tensor flat = stack(values);
  if (rows.size() == 1) return flat;  // as `stack({{a, b}})` has always been
  return reshape(flat, joined({rows.size(), rows.begin()->size()}, values[0].shape()));
}

Tensor concat(const Tensors& values, int axis) { return run(Concat{{{}, axis}}, values); }

Tensor concat(std::initializer_list<Operand> values, int axis) {
  const auto is_number = [](const Operand& value) { return value.number() != nullptr; };
  if (std::any_of(values.begin(), values.end(), is_number))
    return concat_with_numbers(values, axis);
  return with_operands(Concat::function, values, [&](Inputs inputs) {
    return run(Concat{{{}, axis}}, inputs);
  });
}

}  // namespace xtape
