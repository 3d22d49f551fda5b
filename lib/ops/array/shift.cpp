// Ops that move elements along one axis, in a way that no strides describe.
#include "core/parallel.hpp"
#include "dispatch/op.hpp"
#include "ops/array/arguments.hpp"
#include "ops/array/family.hpp"
#include "ops/array/movement.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"

namespace xtape {
namespace detail {
namespace {

struct Roll : Op {
  static constexpr auto name = "Roll";
  static constexpr auto function = "roll";
  static constexpr auto calculus = Calculus::linear;
  std::int64_t shift, axis;

  // In (-length, length), where it can be negated.
  std::int64_t shift_within(const Tensor& x) const {
    const std::int64_t length = node(x).shape[axis_of(function, x, axis)];
    return length == 0 ? 0 : shift % length;
  }
  Tensor forward(const Tensor& x) const {
    const std::int64_t places = shift_within(x);
    if (places == 0) return x;
    const std::size_t at = axis_of(function, x, axis);
    const std::int64_t length = node(x).shape[at];
    const std::int64_t wrapped = places < 0 ? places + length : places, kept = length - wrapped;
    Tensor out = allocate_like(x);
    const Region target = region_of(out), source = region_of(x);
    copy_region(out, strip(target, at, wrapped, kept), x, strip(source, at, 0, kept));
    copy_region(out, target, x, strip(source, at, kept, wrapped));
    return out;
  }
  void backward(Backward& step) const {
    step.give(0, run(Roll{{}, -shift_within(step.grad()), axis}, step.grad()));
  }
  void fields(Fields& field) {
    field("shift", shift);
    field("axis", axis);
  }
  Tensor batch(Batch& rows) const { return run(Roll{{}, shift, Batch::shifted(axis)}, rows[0]); }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 3);
    const Call::Integers shifts = call.integers(1, "shift"), axes = call.integers(2, "axis");
    if (shifts.size() != axes.size() || axes.empty()) {
      fail<ShapeError>(function, "expected a shift for each of one or more axes, got ",
                       shifts.size(), " for ", axes.size());
    }
    Tensor x = call.input(0);
    for (std::size_t i = 0; i < axes.size(); ++i) x = run(Roll{{}, shifts[i], axes[i]}, x);
    return {x};
  }
};

struct ReverseSequence : Op {
  static constexpr auto name = "ReverseSequence";
  static constexpr auto function = "reverse_sequence";
  static constexpr auto calculus = Calculus::linear;
  std::int64_t seq_dim, batch_dim = 0;

  Tensor forward(const Tensor& x, const Tensor& seq_lengths) const {
    const std::size_t time = axis_of(function, x, seq_dim), batch = axis_of(function, x, batch_dim);
    if (time == batch) fail<ShapeError>(function, "seq_dim and batch_dim must differ, got ", time);
    const std::int64_t steps = node(x).shape[time], count = node(x).shape[batch];
    const Tensor lengths = checked_lengths(seq_lengths, count, steps);
    Tensor out = allocate_like(x);
    if (node(out).size == 0) return out;
    const Region targets = region_of(out), sources = region_of(x);
    const auto copy_sequences = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        const std::int64_t length = data_of<std::int64_t>(lengths)[i], rest = steps - length;
        const Region target = strip(targets, batch, i, 1), source = strip(sources, batch, i, 1);
        copy_region(out, target, x, flipped(strip(source, time, 0, length), time));
        copy_region(out, strip(target, time, length, rest), x, strip(source, time, length, rest));
      }
    };
    const std::int64_t bytes = node(x).size / count * element_size(x);
    parallel_for(count, 150 + static_cast<double>(bytes) * nanoseconds_a_byte, copy_sequences);
    return out;
  }

  static Tensor checked_lengths(const Tensor& given, std::int64_t count, std::int64_t steps) {
    check_dtype(function, given.dtype(), integers, "the dtype of seq_lengths");
    if (given.shape() != Shape{count}) {
      fail<ShapeError>(function, "seq_lengths must have shape [", count, "], got ", given.shape());
    }
    Tensor lengths = packed(converted(given, int64));
    for (const std::int64_t length :
         Span<const std::int64_t>(data_of<std::int64_t>(lengths), count)) {
      if (length < 0 || length > steps) {
        fail<ValueError>(function, "length ", length, " is not in [0, ", steps, "]");
      }
    }
    return lengths;
  }

  void backward(Backward& step) const { step.give(0, run(*this, step.grad(), step.input(1))); }
  void fields(Fields& field) {
    field("seq_dim", seq_dim);
    field("batch_dim", batch_dim, Fields::optional);
  }
  Tensor batch(Batch& rows) const {
    if (!rows.is_mapped(1)) {
      return run(ReverseSequence{{}, Batch::shifted(seq_dim), Batch::shifted(batch_dim)}, rows[0],
                 rows[1]);
    }
    // Each row has its own lengths, so its positions are gathered.
    const int rank = rows.row_rank(), time = normalize_axis(function, seq_dim, rank) + 1;
    const std::int64_t steps = rows.row_shape()[time - 1], count = rows.row_shape(1)[0];
    const Tensor order = broadcast_to(range(steps), {rows.count() * count, steps});
    Tensor positions = reverse_sequence(order, reshape(rows[1], {rows.count() * count}), 1);
    positions = reshape(positions, {rows.count(), count, steps});
    const int batch = normalize_axis(function, batch_dim, rank) + 1;
    Shape spread{rows.count()};
    for (int axis = 1; axis <= rank; ++axis)
      spread.push_back(axis == time ? steps : axis == batch ? count : 1);
    if (time < batch) positions = transpose(positions, {0, 2, 1});
    return take_along_axis(rows.mapped(0), reshape(positions, spread), time);
  }
};

}  // namespace

void list_shift_ops(OpList& ops) { ops.add<Roll, ReverseSequence>(); }

}  // namespace detail

Tensor roll(const Tensor& x, std::int64_t shift, int axis) {
  return detail::run(detail::Roll{{}, shift, axis}, x);
}

Tensor reverse_sequence(const Tensor& x, const Tensor& seq_lengths, int seq_dim, int batch_dim) {
  return detail::run(detail::ReverseSequence{{}, seq_dim, batch_dim}, x, seq_lengths);
}

}  // namespace xtape
