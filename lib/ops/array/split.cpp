// Taking a tensor apart, into views.
#include <algorithm>
#include <limits>

#include "core/pool.hpp"
#include "dispatch/op.hpp"
#include "ops/array/arguments.hpp"
#include "ops/array/family.hpp"
#include "ops/array/movement.hpp"
#include "ops/array/slice.hpp"
#include "xtape/array.hpp"

namespace xtape {
namespace detail {
namespace {

// The gradient of an input whose pieces along `axis` were the outputs.
void rejoin(Backward& step, std::size_t axis, bool stacked) {
  int flowed = 0;
  for (int i = 0; i < step.output_count(); ++i) flowed += step.grad(i).defined() ? 1 : 0;
  if (flowed < step.output_count()) {
    const Region all = whole(step.input_shape(0));
    std::int64_t start = 0;
    for (int i = 0; i < step.output_count(); ++i) {
      const std::int64_t length = stacked ? 1 : step.output_shape(i)[axis];
      if (step.grad(i).defined()) {
        Region part = strip(all, axis, start, length);
        if (stacked) part = {without(part.shape, axis), without(part.strides, axis), part.offset};
        step.give_part(0, std::move(part), step.grad(i));
      }
      start += length;
    }
    return;
  }
  Tensors grads;
  grads.reserve(step.output_count());
  for (int i = 0; i < step.output_count(); ++i) grads.push_back(step.grad(i));
  const auto at = static_cast<int>(axis);
  step.give(0, stacked ? stack(grads, at) : concat(grads, at));
}

// An empty or broadcast tensor may have far more positions than memory has room for views.
Tensors list_for(const char* function, std::int64_t count) {
  constexpr std::int64_t most = std::numeric_limits<std::int32_t>::max();
  if (count > most) fail<ShapeError>(function, "expected at most ", most, " pieces, got ", count);
  // Asking for all their headers at once is a MemoryError now, and not after gigabytes.
  constexpr std::int64_t many = 1 << 20;
  if (count > many) allocate(function, uint8, {count, block_header_bytes});
  Tensors pieces;
  pieces.reserve(count);
  return pieces;
}

struct Cutting : Op {
  static constexpr auto calculus = Calculus::linear;
  std::size_t axis;

  void backward(Backward& step) const { rejoin(step, axis, false); }
  template <class Definition>
  static Tensors of_each_row(Definition op, const Batch& rows) {
    ++op.axis;
    return run(op, rows[0]);
  }
};

Cutting along(const char* function, const Tensor& x, std::int64_t axis) {
  check_defined(function, x);
  return {{}, axis_of(function, x, axis)};
}

struct Unpack : Cutting {
  static constexpr auto name = "Unpack";
  static constexpr auto function = "unstack";

  Tensors forward(const Tensor& x) const {
    const std::int64_t count = node(x).shape[axis];
    Tensors pieces = list_for(function, count);
    for (std::int64_t i = 0; i < count; ++i) pieces.push_back(at_position(x, axis, i));
    return pieces;
  }
  void backward(Backward& step) const { rejoin(step, axis, true); }
  void fields(Fields& field) { field("axis", axis); }
  Tensors batch(Batch& rows) const { return of_each_row(*this, rows); }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 1);
    const Tensor& x = call.input(0);
    const Unpack op{along(function, x, call.integer("axis", 0))};
    if (call.has("num") && call.integer("num") != x.shape()[op.axis]) {
      fail<ShapeError>(function, "expected ", call.integer("num"), " positions on axis ", op.axis,
                       ", got shape ", x.shape());
    }
    return run(op, x);
  }
};

struct Split : Cutting {
  static constexpr auto name = "Split";
  static constexpr auto function = "split";
  std::int64_t parts;

  Tensors forward(const Tensor& x) const {
    if (parts < 1) fail<ValueError>(function, "parts must be at least 1, got ", parts);
    const std::int64_t length = node(x).shape[axis] / parts;
    if (length * parts != node(x).shape[axis]) {
      fail<ShapeError>(function, "axis ", axis, " of shape ", x.shape(), " does not divide into ",
                       parts, " equal parts");
    }
    Tensors pieces = list_for(function, parts);
    for (std::int64_t i = 0; i < parts; ++i) pieces.push_back(narrow(x, axis, i * length, length));
    return pieces;
  }
  void fields(Fields& field) {
    field("axis", axis);
    field("num_split", parts);
  }
  Tensors batch(Batch& rows) const { return of_each_row(*this, rows); }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 2);
    const Tensor& x = call.inputs().back();  // TensorFlow puts the axis first
    const std::int64_t axis =
        call.inputs().size() == 2 ? call.integer(0, "axis") : call.integer("axis", 0);
    return run(Split{along(function, x, axis), call.integer("num_split")}, x);
  }
};

struct SplitSizes : Cutting {
  static constexpr auto name = "SplitV";
  static constexpr auto function = "split_sizes";
  std::vector<std::int64_t> sizes;

  Tensors forward(const Tensor& x) const {
    const auto open = std::count(sizes.begin(), sizes.end(), -1);
    std::int64_t rest = node(x).shape[axis];
    bool fits = open <= 1;
    for (const std::int64_t size : sizes) {
      fits = fits && size >= -1 && size <= rest;
      if (fits && size > 0) rest -= size;
    }
    if (!fits || (open == 0 && rest != 0)) {
      std::string listed;
      for (const std::int64_t size : sizes) listed += text(listed.empty() ? "" : ", ", size);
      fail<ShapeError>(function, "the sizes, with at most one -1, must add up to axis ", axis,
                       " of shape ", x.shape(), ", got [", listed, "]");
    }
    Tensors pieces = list_for(function, static_cast<std::int64_t>(sizes.size()));
    std::int64_t start = 0;
    for (const std::int64_t size : sizes) {
      const std::int64_t length = size == -1 ? rest : size;
      pieces.push_back(narrow(x, axis, start, length));
      start += length;
    }
    return pieces;
  }
  void fields(Fields& field) {
    field("axis", axis);
    field("size_splits", sizes);
  }
  Tensors batch(Batch& rows) const { return of_each_row(*this, rows); }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 3);
    const Tensor& x = call.input(0);
    return run(
        SplitSizes{along(function, x, call.integer(2, "axis", 0)), call.integers(1, "size_splits")},
        x);
  }
};

}  // namespace

void list_split_ops(OpList& ops) { ops.add<Unpack, Split, SplitSizes>(); }

}  // namespace detail

using namespace detail;

Tensors unstack(const Tensor& x, int axis) { return run(Unpack{along("unstack", x, axis)}, x); }

Tensors split(const Tensor& x, std::int64_t parts, int axis) {
  return run(Split{along("split", x, axis), parts}, x);
}

Tensors split_sizes(const Tensor& x, const std::vector<std::int64_t>& sizes, int axis) {
  return run(SplitSizes{along("split_sizes", x, axis), sizes}, x);
}

}  // namespace xtape
