// The greatest and least elements, where they are, and the same for bools.
#include <algorithm>

#include "core/parallel.hpp"
#include "core/pool.hpp"
#include "ops/reduction/ordinal.hpp"
#include "ops/reduction/reducing.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

// How many bools are true, without a wide copy of them.
struct CountTrue : Unlisted {
  static constexpr auto name = "CountTrue";
  static constexpr auto calculus = Calculus::cut;
  Reduction reduction;
  DType dtype;

  void fields(Fields& field) { list_fields(field, reduction), field("dtype", dtype); }
  Tensor forward(const Tensor& x) const { return fold(function, x, reduction, {Fold::sum, dtype}); }
  Tensor expand(const Tensors& inputs) const {
    return reduce_sum(cast(inputs[0], dtype), axes_of(reduction.axes), reduction.keepdims);
  }
  Tensor batch(Batch& rows) const {
    return run(CountTrue{{}, of_each_row(reduction), dtype}, rows[0]);
  }
};

template <Fold kind, Reducer reduce>
struct Extremum : Reducing<reduce> {
  static constexpr auto name = kind == Fold::max ? "Max" : "Min";
  static constexpr auto function = kind == Fold::max ? "reduce_max" : "reduce_min";
  static constexpr auto dtypes = reals;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs | saves::outputs;

  Tensor forward(const Tensor& x) const {
    const DType dtype = node(x).dtype;
    // The infinite result of folding nothing saturates to the limit of any integer.
    const DType wide = node(x).size == 0 ? float64 : folding_dtype(dtype);
    return in_dtype(fold(function, x, this->reduction, {kind, wide}), dtype);
  }

  void backward(Backward& step) const {
    const Reduction reduction = this->reduction;
    const Tensor& x = step.input(0);
    const Tensor ties = x == with_kept_axes(step.output(), reduction, x.shape()) || is_nan(x);
    const Tensor counts = run(CountTrue{{}, reduction, folding_dtype(x.dtype())}, ties);
    const Tensor share = in_dtype(div_no_nan(widened(step.grad()), counts), x.dtype());
    step.give(0, where(ties, with_kept_axes(share, reduction, x.shape()), 0));
  }
};

template <Fold kind, Reducer reduce>
struct Quantifier : Reducing<reduce> {
  static constexpr auto name = kind == Fold::max ? "Any" : "All";
  static constexpr auto function = kind == Fold::max ? "reduce_any" : "reduce_all";
  static constexpr auto dtypes = booleans;
  static constexpr auto calculus = Calculus::cut;

  Tensor forward(const Tensor& x) const {
    return fold(function, x, this->reduction, {kind, boolean});
  }
};

// Stand-ins for the kernels, for the dtypes that have none. The centers are the extrema.
template <class T>
void find_in_rows(std::int64_t* positions, const kernels::Lines& lines) {
  constexpr std::int64_t block = 64;
  for (std::int64_t i = 0; i < lines.count; ++i) {
    const T* row = static_cast<const T*>(lines.first) + i * lines.stride;
    const auto wanted = ordinal(static_cast<const T*>(lines.centers)[i]);
    std::int64_t k = 0;
    for (; k + block < lines.length; k += block) {  // a loop with no exit is vectorised
      int matches = 0;
      for (std::int64_t j = 0; j < block; ++j) matches += ordinal(row[k + j]) == wanted ? 1 : 0;
      if (matches > 0) break;
    }
    while (k + 1 < lines.length && ordinal(row[k]) != wanted) ++k;
    positions[i] = k;
  }
}

template <class T>
void find_in_columns(std::int64_t* positions, const kernels::Lines& lines) {
  const std::int64_t count = lines.count;
  const Scratch<std::uint8_t> found(count);  // bytes, so that many fit in a register
  std::fill_n(positions, count, 0);
  constexpr std::uint8_t band = 255;
  for (std::int64_t end = lines.length; end > 0; end -= band) {
    const std::int64_t begin = std::max<std::int64_t>(end - band, 0);
    std::uint8_t* __restrict rows = found.data();
    const T* wanted = static_cast<const T*>(lines.centers);
    std::fill_n(rows, count, band);
    for (std::int64_t k = end - 1; k >= begin; --k) {
      const T* row = static_cast<const T*>(lines.first) + k * lines.stride;
      const auto here = static_cast<std::uint8_t>(k - begin);
      for (std::int64_t i = 0; i < count; ++i) {
        rows[i] = ordinal(row[i]) == ordinal(wanted[i]) ? here : rows[i];
      }
    }
    for (std::int64_t i = 0; i < count; ++i) {
      if (rows[i] != band) positions[i] = begin + rows[i];
    }
  }
}

kernels::FindKernels find_kernels(DType dtype) {
  const kernels::FindTable& table = kernels::find_table();
  if (dtype == int32) return table.int32;
  if (dtype == int64) return table.int64;
  if (contains(wide_floats, dtype)) return kernel_for(table.floats, dtype);
  constexpr DTypeSet narrow = (reals | booleans) & ~(wide_floats | set_of({int32, int64}));
  return visit<narrow>(dtype, [](auto zero) {
    return kernels::FindKernels{find_in_rows<decltype(zero)>, find_in_columns<decltype(zero)>};
  });
}

// The position along `axis` of the first extremum of a contiguous tensor.
Tensor find_extrema(const char* function, const Tensor& x, int axis, Fold kind) {
  const DType dtype = node(x).dtype;
  const Tensor extrema = converted(
      fold(function, x, {AxisSet{1} << axis, false}, {kind, folding_dtype(dtype)}), dtype);
  Tensor positions = allocate_like(extrema, int64);
  const kernels::FindKernels find = find_kernels(dtype);
  const AroundAxis dims(node(x).shape, axis);
  const auto size = static_cast<std::int64_t>(dtype_size(dtype));
  const double nanoseconds = 2 + 0.1 * static_cast<double>(dims.length);
  parallel_for(node(positions).size, nanoseconds, [&](std::int64_t at, std::int64_t end) {
    constexpr std::int64_t panel = 1024;
    const bool by_rows = dims.inner == 1;
    while (at < end) {
      const std::int64_t column = at % dims.inner;
      const std::int64_t count =
          by_rows ? end - at : std::min({end - at, dims.inner - column, panel});
      (by_rows ? find.rows : find.columns)(
          mutable_data<std::int64_t>(positions) + at,
          {data_of<char>(x) + ((at - column) * dims.length + column) * size, count, dims.length,
           by_rows ? dims.length : dims.inner, data_of<char>(extrema) + at * size, 1});
      at += count;
    }
  });
  return positions;
}

Tensor position_of_extrema(const char* function, const Tensor& x, int given_axis, Fold kind) {
  const int axis = normalize_axis(function, given_axis, x.rank());
  if (x.shape()[axis] == 0) {
    fail<ValueError>(function, "expected at least one element along axis ", axis, ", got shape ",
                     x.shape());
  }
  if (x.is_contiguous()) return find_extrema(function, x, axis, kind);

  // Elements that a broadcast repeats are looked at once.
  const Strides strides = strides_of(x);
  Shape distinct = x.shape();
  for (int i = 0; i < x.rank(); ++i) {
    if (strides[i] == 0) distinct[i] = std::min<std::int64_t>(distinct[i], 1);
  }
  const Tensor positions = find_extrema(function, packed(view(x, distinct, strides)), axis, kind);
  const Shape shape = Reduction{AxisSet{1} << axis, false}.shape_from(x.shape());
  return packed(view(positions, shape, broadcast_strides(positions, shape)));
}

template <Fold kind>
struct ArgExtremum : Op {
  static constexpr auto name = kind == Fold::max ? "ArgMax" : "ArgMin";
  static constexpr auto function = kind == Fold::max ? "argmax" : "argmin";
  static constexpr auto dtypes = reals | booleans;
  static constexpr auto calculus = Calculus::cut;
  int axis;

  void fields(Fields& field) { field("dimension", axis); }
  Tensor forward(const Tensor& x) const { return position_of_extrema(function, x, axis, kind); }
  Tensor batch(Batch& rows) const { return run(ArgExtremum{{}, Batch::shifted(axis)}, rows[0]); }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 2);
    const Tensor& x = call.input(0);
    const int axis = normalize_axis(function, call.integer(1, "dimension"), x.rank());
    return {as_index_type(run(ArgExtremum{{}, axis}, x), call, "output_type", int64)};
  }
};

using Max = Extremum<Fold::max, reduce_max>;
using Min = Extremum<Fold::min, reduce_min>;
using AnyTrue = Quantifier<Fold::max, reduce_any>;
using AllTrue = Quantifier<Fold::min, reduce_all>;
using ArgMax = ArgExtremum<Fold::max>;
using ArgMin = ArgExtremum<Fold::min>;

}  // namespace

void list_extremum_ops(OpList& ops) { ops.add<Max, Min, AnyTrue, AllTrue, ArgMax, ArgMin>(); }

}  // namespace xtape::detail

namespace xtape {

Tensor reduce_max(const Tensor& x, const Axes& axes, bool keepdims) {
  return detail::run_reduction<detail::Max>(x, axes, keepdims);
}

Tensor reduce_min(const Tensor& x, const Axes& axes, bool keepdims) {
  return detail::run_reduction<detail::Min>(x, axes, keepdims);
}

Tensor reduce_all(const Tensor& x, const Axes& axes, bool keepdims) {
  return detail::run_reduction<detail::AllTrue>(x, axes, keepdims);
}

Tensor reduce_any(const Tensor& x, const Axes& axes, bool keepdims) {
  return detail::run_reduction<detail::AnyTrue>(x, axes, keepdims);
}

Tensor argmax(const Tensor& x, int axis) { return detail::run(detail::ArgMax{{}, axis}, x); }

Tensor argmin(const Tensor& x, int axis) { return detail::run(detail::ArgMin{{}, axis}, x); }

}  // namespace xtape
