// Padding, with a constant or by mirroring.
#include "dispatch/op.hpp"
#include "ops/array/arguments.hpp"
#include "ops/array/family.hpp"
#include "ops/array/movement.hpp"
#include "ops/array/slice.hpp"
#include "xtape/array.hpp"

namespace xtape {
namespace detail {
namespace {

struct Margins {
  Shape before, after;

  // The shape with the margins added (`sign` 1) or taken away (-1).
  Shape applied_to(Shape shape, std::int64_t sign) const {
    if (before.size() != shape.size()) {
      fail<ShapeError>("pad", "expected a width for each axis of shape ", shape, ", got ",
                       before.size());
    }
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (before[axis] < 0 || after[axis] < 0) {
        fail<ValueError>("pad", "widths must be at least 0, got ", before[axis], " and ",
                         after[axis], " on axis ", axis);
      }
      if (__builtin_add_overflow(shape[axis], sign * before[axis], &shape[axis]) ||
          __builtin_add_overflow(shape[axis], sign * after[axis], &shape[axis])) {
        fail<ShapeError>("pad", "the length of axis ", axis, " overflows");
      }
    }
    return shape;
  }

  // Where the unpadded elements lie in the contiguous `padded`.
  Region centre(const Tensor& padded, const Shape& inner) const {
    Region region{inner, strides_of(padded), 0};
    for (std::size_t axis = 0; axis < inner.size(); ++axis) {
      region.offset += before[axis] * region.strides[axis];
    }
    return region;
  }

  Margins of_each_row() const { return {joined({0}, before), joined({0}, after)}; }

  void fields(Fields& field) const {
    std::vector<std::int64_t> pairs;
    for (std::size_t axis = 0; axis < before.size(); ++axis) {
      pairs.insert(pairs.end(), {before[axis], after[axis]});
    }
    field.derived("paddings", pairs);
  }

  static Margins of(const Call& call) {
    const Call::Integers pairs = call.integers(1, "paddings");
    if (pairs.size() % 2 != 0) {
      fail<ShapeError>(call.op(), "paddings must be pairs, got ", pairs.size(), " numbers");
    }
    Margins margins;
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      (i % 2 == 0 ? margins.before : margins.after).push_back(pairs[i]);
    }
    return margins;
  }
};

struct Pad : Op {
  static constexpr auto name = "Pad";
  static constexpr auto alias = "PadV2";
  static constexpr auto function = "pad";
  static constexpr auto calculus = Calculus::general;  // affine, unless the value is 0
  Margins margins;
  Scalar value;

  Tensor forward(const Tensor& x) const {
    Tensor out = allocate(function, node(x).dtype, margins.applied_to(node(x).shape, 1));
    fill_with(function, out, value);
    copy_region(out, margins.centre(out, node(x).shape), x, region_of(x));
    return out;
  }
  void backward(Backward& step) const {
    step.give(0, crop(step.grad(), margins.before, step.input_shape(0)));
  }
  Tensor tangent(const Recorded& /*op*/, const Tensor* tangents) const {
    return run(Pad{{}, margins, 0}, tangents[0]);
  }
  void fields(Fields& field) {
    margins.fields(field);
    field.number("constant_values", value);
  }
  Tensor batch(Batch& rows) const { return run(Pad{{}, margins.of_each_row(), value}, rows[0]); }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 3);
    const Scalar value = call.inputs().size() == 3
                             ? only_number(function, "constant_values", call.input(2))
                             : Scalar(call.real("constant_values", 0));
    return {run(Pad{{}, Margins::of(call), value}, call.input(0))};
  }
};

struct Mirroring : Op {
  static constexpr auto function = "pad";
  static constexpr auto calculus = Calculus::linear;
  Margins margins;
  std::int64_t skipped;  // 1 if the edge itself is not repeated

  void check_widths(const Shape& inner) const {
    for (std::size_t axis = 0; axis < inner.size(); ++axis) {
      const std::int64_t widest = std::max(margins.before[axis], margins.after[axis]);
      if (widest > 0 && widest > inner[axis] - skipped) {
        fail<ValueError>(function, "a mirrored width on axis ", axis, " of shape ", inner,
                         " must be at most ", std::max<std::int64_t>(inner[axis] - skipped, 0),
                         ", got ", widest);
      }
    }
  }

  // Calls `f(margin, image)` for both ends of one axis of `core`, which has no margins on it.
  void for_both_ends(const Region& core, std::size_t axis,
                     FunctionRef<void(const Region&, const Region&)> f) const {
    const std::int64_t before = margins.before[axis], after = margins.after[axis];
    const std::int64_t length = core.shape[axis];
    if (before > 0) {
      f(strip(core, axis, -before, before), flipped(strip(core, axis, skipped, before), axis));
    }
    if (after > 0) {
      f(strip(core, axis, length, after),
        flipped(strip(core, axis, length - skipped - after, after), axis));
    }
  }

  void fields(Fields& field) {
    margins.fields(field);
    field.derived("mode", std::string(skipped == 1 ? "REFLECT" : "SYMMETRIC"));
  }
  Mirroring of_each_row() const { return {{}, margins.of_each_row(), skipped}; }
  static Mirroring of(const Call& call) {
    call.expect_inputs(1, 2);
    const std::string mode = call.string("mode");
    if (mode != "REFLECT" && mode != "SYMMETRIC") {
      fail<ValueError>(call.op(), "mode must be REFLECT or SYMMETRIC, got ", mode);
    }
    return {{}, Margins::of(call), mode == "REFLECT" ? 1 : 0};
  }
};

struct MirrorPad : Mirroring {
  static constexpr auto name = "MirrorPad";

  // Grows outwards from the centre, the last axis first, so that corners mirror margins.
  Tensor forward(const Tensor& x) const {
    const Shape padded = margins.applied_to(node(x).shape, 1);
    check_widths(node(x).shape);
    Tensor out = allocate(function, node(x).dtype, padded);
    Region done = margins.centre(out, node(x).shape);
    copy_region(out, done, x, region_of(x));
    for (std::size_t axis = padded.size(); axis-- > 0;) {
      for_both_ends(done, axis, [&](const Region& margin, const Region& image) {
        copy_region(out, margin, out, image);
      });
      done = strip(std::move(done), axis, -margins.before[axis], padded[axis]);
    }
    return out;
  }
  void backward(Backward& step) const;
  Tensor batch(Batch& rows) const { return run(MirrorPad{of_each_row()}, rows[0]); }
  static Tensors call(const Call& call) { return {run(MirrorPad{of(call)}, call.input(0))}; }
};

// Folds the margins back onto what they mirror.
struct MirrorPadGrad : Mirroring {
  static constexpr auto name = "MirrorPadGrad";
  static constexpr DTypeSet dtypes = inexact;
  static constexpr bool widens_halves = true;

  Tensor forward(const Tensor& grad) const {
    const Shape inner = margins.applied_to(node(grad).shape, -1);
    checked_size(name, inner);
    check_widths(inner);
    const Tensor total = copy_of(grad);
    Region left = region_of(total);
    for (std::size_t axis = 0; axis < inner.size(); ++axis) {
      left = strip(std::move(left), axis, margins.before[axis], inner[axis]);
      for_both_ends(left, axis, [&](const Region& margin, const Region& image) {
        add_to_region(total, image, view(total, margin));
      });
    }
    return view(total, left);
  }
  void backward(Backward& step) const { step.give(0, run(MirrorPad{*this}, step.grad())); }
  Tensor batch(Batch& rows) const { return run(MirrorPadGrad{of_each_row()}, rows[0]); }
  static Tensors call(const Call& call) { return {run(MirrorPadGrad{of(call)}, call.input(0))}; }
};

void MirrorPad::backward(Backward& step) const {
  step.give(0, run(MirrorPadGrad{*this}, step.grad()));
}

}  // namespace

void list_pad_ops(OpList& ops) { ops.add<Pad, MirrorPad, MirrorPadGrad>(); }

}  // namespace detail

Tensor pad(const Tensor& x, const std::vector<PadWidth>& widths, PadOptions options) {
  using namespace detail;
  Margins margins;
  for (const PadWidth& width : widths) {
    margins.before.push_back(width.before);
    margins.after.push_back(width.after);
  }
  if (options.mode == PadMode::constant) return run(Pad{{}, std::move(margins), options.value}, x);
  return run(MirrorPad{{{}, std::move(margins), options.mode == PadMode::reflect ? 1 : 0}}, x);
}

}  // namespace xtape
