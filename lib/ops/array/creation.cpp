// Tensors made by a rule: one value everywhere, the identity, and even steps.
#include "xtape/creation.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/parallel.hpp"
#include "dispatch/op.hpp"
#include "ops/array/arguments.hpp"
#include "ops/array/family.hpp"
#include "ops/array/movement.hpp"
#include "xtape/array.hpp"

namespace xtape {
namespace detail {
namespace {

Tensor filled(const char* function, DType dtype, const Shape& shape, const Scalar& value) {
  Tensor out = allocate(function, dtype, shape);
  fill_with(function, out, value);
  return out;
}

// out[i] = origin + (i - first) * step, for i in [begin, end).
template <class T>
void write_steps(T* out, std::int64_t begin, std::int64_t end, double origin, std::int64_t first,
                 double step) {
  constexpr int group = 8;  // a loop of fixed length is one that the compiler vectorises
  static constexpr double places[group] = {0, 1, 2, 3, 4, 5, 6, 7};
  std::int64_t i = begin;
  for (; i + group <= end; i += group) {
    const auto base = static_cast<double>(i - first);
#pragma GCC unroll 8
    for (int j = 0; j < group; ++j) out[i + j] = static_cast<T>(origin + (base + places[j]) * step);
  }
  for (; i < end; ++i) out[i] = static_cast<T>(origin + static_cast<double>(i - first) * step);
}

void write_steps(const Tensor& out, std::int64_t begin, std::int64_t end, double origin,
                 std::int64_t first, double step) {
  parallel_for(end - begin, 0.3, [&](std::int64_t from, std::int64_t to) {
    visit<wide_floats>(node(out).dtype, [&](auto zero) {
      write_steps(mutable_data<decltype(zero)>(out), begin + from, begin + to, origin, first, step);
    });
  });
}

template <class T>
void check_direction(T start, T limit, T delta) {
  if (delta == 0 || (delta > 0 ? limit < start : limit > start)) {
    fail<ValueError>("range", "delta must lead from start ", start, " to limit ", limit, ", got ",
                     delta);
  }
}

Tensor integer_range(std::int64_t start, std::int64_t limit, std::int64_t delta, DType dtype) {
  check_direction(start, limit, delta);
  // Unsigned, since the distance between two int64 values may not fit in one.
  const auto from = static_cast<std::uint64_t>(start), to = static_cast<std::uint64_t>(limit);
  const auto step = static_cast<std::uint64_t>(delta);
  const std::uint64_t distance = delta > 0 ? to - from : from - to;
  const std::uint64_t count = distance == 0 ? 0 : (distance - 1) / (delta > 0 ? step : -step) + 1;
  if (count > std::numeric_limits<std::int64_t>::max()) {
    fail<ShapeError>("range", "the size overflows: ", count, " elements");
  }
  Tensor out = allocate("range", dtype, {count});
  parallel_for(node(out).size, 0.3, [&](std::int64_t begin, std::int64_t end) {
    visit<integers>(dtype, [&](auto zero) {
      auto* values = mutable_data<decltype(zero)>(out);
      std::uint64_t value = from + begin * step;
      for (std::int64_t i = begin; i < end; ++i, value += step) {
        values[i] = static_cast<decltype(zero)>(value);
      }
    });
  });
  return out;
}

Tensor float_range(double start, double limit, double delta, DType dtype) {
  if (!std::isfinite(start) || !std::isfinite(limit) || !std::isfinite(delta)) {
    fail<ValueError>("range", "expected finite numbers, got ", start, ", ", limit, " and ", delta);
  }
  check_direction(start, limit, delta);
  // Halving keeps the distance, and each product below, from overflowing.
  const double scale = std::isinf(limit - start) ? 2 : 1;
  const double steps = (limit / scale - start / scale) / delta * scale;
  if (steps >= 0x1p63) fail<ShapeError>("range", "the size overflows: ", steps, " elements");
  std::int64_t count = std::max<std::int64_t>(std::llround(std::ceil(steps)), start != limit);
  // A last step that is short of the limit by rounding alone would land on it.
  const auto last = static_cast<double>(count - 1);
  if (count > 1 && steps - last < 0.5) {
    const auto rounded = [&](double x) { return dtype == float64 ? x : static_cast<float>(x); };
    const double value = rounded((start / scale + last * (delta / scale)) * scale);
    if (delta > 0 ? value >= rounded(limit) : value <= rounded(limit)) --count;
  }
  Tensor out = allocate("range", working_dtype(dtype), {count});
  write_steps(out, 0, count, start / scale, 0, delta / scale);
  if (scale != 1) add_run(mutable_data(out), data_of(out), node(out).dtype, count);
  return converted(out, dtype);
}

Tensor range_as(DType dtype, const Scalar& start, const Scalar& limit, const Scalar& delta) {
  check_dtype("range", dtype, reals);
  if (is_float(dtype)) return float_range(start.real(), limit.real(), delta.real(), dtype);
  return integer_range(start.integer(), limit.integer(), delta.integer(), dtype);
}

Tensor linspace_as(DType dtype, double start, double stop, std::int64_t num) {
  check_dtype("linspace", dtype, floats);
  if (num < 0) fail<ValueError>("linspace", "num must be at least 0, got ", num);
  Tensor out = allocate("linspace", working_dtype(dtype), {num});
  const auto gaps = static_cast<double>(std::max<std::int64_t>(num - 1, 1));
  const double step = std::isinf(stop - start) ? stop / gaps - start / gaps : (stop - start) / gaps;
  // Each half counts from its own end, which keeps it symmetric and free of overflow.
  const std::int64_t middle = (num + 1) / 2;
  write_steps(out, 0, middle, start, 0, step);
  write_steps(out, middle, num, stop, num - 1, step);
  if (num > 0) store_scalar("linspace", start, node(out).dtype, address(out));
  if (num > 1) store_scalar("linspace", stop, node(out).dtype, address(out, num - 1));
  return converted(out, dtype);
}

template <int value>
struct FilledLike : Op {
  static constexpr auto name = value == 0 ? "ZerosLike" : "OnesLike";
  static constexpr auto function = value == 0 ? "zeros_like" : "ones_like";
  static constexpr auto calculus = Calculus::cut;
  static constexpr bool ignores_values = true;
  std::optional<DType> dtype;

  void fields(Fields& field) { field.identity(dtype ? static_cast<int>(*dtype) : -1); }
  Tensor forward(const Tensor& x) const {
    return filled(function, dtype.value_or(node(x).dtype), node(x).shape, value != 0);
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 1);
    return {run(FilledLike{{}, none}, call.input(0))};
  }
};

struct Fill : Op {
  static constexpr auto name = "Fill";
  static constexpr auto function = "fill";
  static constexpr auto calculus = Calculus::composite;

  static Tensor forward(const Tensor& dims, const Tensor& value) {
    if (value.rank() != 0) {
      fail<ShapeError>(function, "the value must be a scalar, got shape ", value.shape());
    }
    return broadcast_to(value, dims);
  }
};

struct Range : Op {
  static constexpr auto name = "Range";
  static constexpr auto function = "range";
  static constexpr auto calculus = Calculus::cut;
  static constexpr DTypeSet dtypes = reals;
  static constexpr bool refuses_values = true;

  static Tensor forward(const Tensor& start, const Tensor& limit, const Tensor& delta) {
    check_same_dtype(function, start, limit, "start and limit");
    check_same_dtype(function, start, delta, "start and delta");
    return range_as(start.dtype(), only_number(function, "start", start),
                    only_number(function, "limit", limit), only_number(function, "delta", delta));
  }
};

struct LinSpace : Op {
  static constexpr auto name = "LinSpace";
  static constexpr auto function = "linspace";
  static constexpr auto calculus = Calculus::cut;
  static constexpr DTypeSet dtypes = floats;

  static Tensor forward(const Tensor& start, const Tensor& stop, const Tensor& num) {
    check_same_dtype(function, start, stop, "start and stop");
    check_dtype(function, num.dtype(), integers, "num");
    return linspace_as(start.dtype(), only_number(function, "start", start).real(),
                       only_number(function, "stop", stop).real(),
                       only_number(function, "num", num).integer());
  }
};

struct ShapeOf : Op {
  static constexpr auto name = "Shape";
  static constexpr auto function = "shape";
  static constexpr auto calculus = Calculus::cut;
  static constexpr bool ignores_values = true;
  DType out_type = int32;

  void fields(Fields& field) { field("out_type", out_type, Fields::optional); }
  Tensor forward(const Tensor& x) const {
    check_dtype(function, out_type, set_of({int32, int64}), "out_type");
    const Shape& dims = node(x).shape;
    Tensor out = allocate(function, out_type, {dims.size()});
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      if (out_type == int32 && dims[axis] > std::numeric_limits<std::int32_t>::max()) {
        fail<ShapeError>(function, "dimensions must fit in int32, got ", dims);
      }
      store_scalar(function, dims[axis], out_type, address(out, static_cast<std::int64_t>(axis)));
    }
    return out;
  }
};

}  // namespace

void list_creation_ops(OpList& ops) {
  ops.add<FilledLike<0>, FilledLike<1>, Fill, Range, LinSpace, ShapeOf>();
}

}  // namespace detail

using namespace detail;

Tensor zeros(const Shape& shape, DType dtype) { return allocate_zeros("zeros", dtype, shape); }

Tensor ones(const Shape& shape, DType dtype) { return filled("ones", dtype, shape, true); }

Tensor zeros_like(const Tensor& x, std::optional<DType> dtype) {
  return run(FilledLike<0>{{}, dtype}, x);
}

Tensor ones_like(const Tensor& x, std::optional<DType> dtype) {
  return run(FilledLike<1>{{}, dtype}, x);
}

Tensor fill(const Shape& shape, Scalar value) {
  return filled("fill", value.dtype(), shape, value);
}

Tensor eye(std::int64_t n, DType dtype) {
  Tensor out = allocate_zeros("eye", dtype, {n, n});
  alignas(16) char one[16];
  store_scalar("eye", true, dtype, one);
  with_size(element_size(out), [&](auto size) {
    for (std::int64_t i = 0; i < n; ++i) std::memcpy(address(out, i * (n + 1)), one, size);
  });
  return out;
}

Tensor range(Scalar limit) { return range_as(limit.dtype(), 0, limit, 1); }

Tensor range(Scalar start, Scalar limit, Scalar delta) {
  return range_as(std::max({start.dtype(), limit.dtype(), delta.dtype()}), start, limit, delta);
}

Tensor linspace(Scalar start, Scalar stop, std::int64_t num) {
  const DType widest = std::max(start.dtype(), stop.dtype());
  return linspace_as(is_integer(widest) ? float64 : widest, start.real(), stop.real(), num);
}

Tensor shape(const Tensor& x) { return run(ShapeOf{{}, int32}, x); }

}  // namespace xtape
