// Writing to a part of a tensor: `at`, and the gradients of slices.
#include "dispatch/algebra.hpp"
#include "dispatch/op.hpp"
#include "dispatch/operands.hpp"
#include "dispatch/variable_slot.hpp"
#include "ops/array/movement.hpp"
#include "ops/array/scatter.hpp"
#include "ops/array/slice.hpp"
#include "xtape/array.hpp"
#include "xtape/elementwise.hpp"

namespace xtape::detail {
namespace {

// `part` counts in the row-major order of input 0, and has no element twice.
struct PartOp : Unlisted {
  static constexpr auto function = "at";
  static constexpr auto calculus = Calculus::linear;
  Region part;

  void fields(Fields& field) {
    field("shape", part.shape);
    field("strides", part.strides);
    field("offset", part.offset);
  }
  PartOp of_each_row(const Batch& rows) const {
    const std::int64_t row_size = product(rows.row_shape(), 0, rows.row_shape().size());
    return {{}, {rows.with_rows(part.shape), joined({row_size}, part.strides), part.offset}};
  }
};

struct ReadPart : PartOp {
  static constexpr auto name = "ReadPart";

  Tensor forward(const Tensor& x) const {
    Region place = part;
    const bool is_empty = product(part.shape, 0, part.shape.size()) == 0;
    const bool is_view = is_empty || see_through(region_of(x), place);
    return detached_if_small(view(is_view ? x : packed(x), place));
  }
  Region region(const Shape& /*input*/, const Shape& /*output*/) const { return part; }
  void backward(Backward& step) const { step.give_part(0, part, step.grad()); }
  Tensor batch(Batch& rows) const { return run(ReadPart{of_each_row(rows)}, rows[0]); }
};

// Input 0, with input 1 put in a part of it or added there. That has its dtype, and broadcasts to
// the part.
struct WritePart : PartOp {
  static constexpr auto name = "WritePart";
  bool adds;

  void fields(Fields& field) {
    PartOp::fields(field);
    field("adds", adds);
  }
  bool overwrite(const Tensor& target, const Tensor& /*x*/, const Tensor& value) const {
    owner_of(target).is_written_in_parts = true;
    if (adds) {
      add_to_region(target, part, value);
    } else {
      copy_region(target, part, value, {part.shape, broadcast_strides(value, part.shape)});
    }
    return true;
  }
  Tensor forward(const Tensor& x, const Tensor& value) const {
    Tensor out = copy_of(x);
    overwrite(out, x, value);
    return out;
  }
  void backward(Backward& step) const {
    Tensor grad = step.spend_grad();
    if (step.needs(1)) step.give(1, run(ReadPart{*this}, grad));
    if (!step.needs(0)) return;
    if (!adds) run_over(grad, *this, grad, scalar_tensor(function, 0, grad.dtype()));
    step.give(0, std::move(grad));
  }
  Tensor batch(Batch& rows) const {
    const Tensor value = rows.aligned(1, part.shape.size());
    Tensor x = rows.spend(0);
    run_over(x, WritePart{of_each_row(rows), adds}, x, value);
    return x;
  }
};

constexpr auto function = PartOp::function;

Tensor combined(const Tensor& old, Write how, const Tensor& value) {
  if (how == Write::add) return old + value;
  if (how == Write::subtract) return old - value;
  return how == Write::multiply ? old * value : old / value;
}

void write_region(Tensor& x, const Region& part, Write how, Tensor value) {
  const bool adds = how == Write::add && is_differentiable(x.dtype());
  if (how != Write::assign && !adds) value = combined(run(ReadPart{{{}, part}}, x), how, value);
  run_over(x, WritePart{{{}, part}, adds}, x, value);
}

void write_rows(Tensor& x, const Tensor& rows, const Shape& shape, Write how, Tensor value) {
  const bool adds = how == Write::add || how == Write::subtract;
  if (how == Write::subtract) value = -value;
  if (how != Write::assign && !adds) value = combined(gather(x, rows), how, value);
  scatter_over(x, expand_dims(rows, -1), algebra::broadcast(value, shape), adds);
}

void check_value(DType dtype, const Shape& part, Write how, const Tensor& value) {
  if (value.dtype() != dtype)
    throw_mixed_dtypes(function, dtype, value.dtype(), "the tensor and the value");
  if (!broadcasts_to(value.shape(), part)) {
    fail<ShapeError>(function, "the value must broadcast to the part's shape ", part, ", got ",
                     value.shape());
  }
  if (how != Write::assign) check_dtype(function, dtype, how == Write::divide ? inexact : numbers);
}

}  // namespace

void algebra::add_to_part(Tensor& total, Region part, const Tensor& x) {
  run_over(total, WritePart{{{}, std::move(part)}, true}, total, x);
}

void write_part(const Place& place, Write how, const Operand& operand) {
  if (place.tensor != nullptr) check_defined(function, *place.tensor);
  const Shape& shape = place.tensor != nullptr ? place.tensor->shape() : place.variable->shape();
  const DType dtype = place.tensor != nullptr ? place.tensor->dtype() : place.variable->dtype();
  Tensor value = operand.number() != nullptr     ? scalar_tensor(function, *operand.number(), dtype)
                 : operand.variable() != nullptr ? operand.variable()->value()
                                                 : *operand.tensor();
  check_defined(function, value);
  if (!place.rows.defined()) {
    const Region part = region_at(shape, {place.indices, place.index_count});
    check_value(dtype, part.shape, how, value);
    if (place.tensor != nullptr) return write_region(*place.tensor, part, how, std::move(value));
    return change_variable(
        function, *place.variable, {std::move(value)},
        [part, how](Tensor& x, const Tensors& given) { write_region(x, part, how, given[0]); });
  }
  if (shape.empty()) fail<ShapeError>(function, "shape [] has no rows");
  const Shape part = joined(place.rows.shape(), subshape(shape, 1, shape.size()));
  check_value(dtype, part, how, value);
  // As ops, so that a program fails here, and not when its effects are performed.
  if (place.tensor == nullptr || how == Write::multiply || how == Write::divide) {
    check_rows(shape, expand_dims(place.rows, -1), how == Write::multiply || how == Write::divide);
  }
  if (place.tensor != nullptr)
    return write_rows(*place.tensor, place.rows, part, how, std::move(value));
  change_variable(function, *place.variable, {std::move(value), place.rows},
                  [part, how](Tensor& x, const Tensors& given) {
                    write_rows(x, given[1], part, how, given[0]);
                  });
}

Tensor read_part(const Place& place) {
  const Tensor x = place.tensor != nullptr ? *place.tensor : place.variable->value();
  if (place.rows.defined()) return gather(x, place.rows);
  check_defined(function, x);
  return run(ReadPart{{{}, region_at(x.shape(), {place.indices, place.index_count})}}, x);
}

}  // namespace xtape::detail
