// Max and average pooling. Once the winners are known each is linear, and its gradient is its
// transpose, whose gradient is the first again.
#include "xtape/nn/pooling.hpp"

#include <algorithm>

#include "core/parallel.hpp"
#include "dispatch/recorder.hpp"
#include "kernels/pooling.hpp"
#include "nn/rows/rows.hpp"
#include "nn/windows/batching.hpp"
#include "nn/windows/geometry.hpp"
#include "ops/casts.hpp"

namespace xtape::detail {
namespace {

using kernels::PoolKernels;
using std::int64_t;

int64_t most_taps(const WindowGeometry& geometry) {
  return std::min(geometry.rows.window, geometry.rows.input) *
         std::min(geometry.columns.window, geometry.columns.input);
}

// A float that holds every element, and every position in a window.
DType kernel_dtype(DType dtype, const WindowGeometry& geometry) {
  return dtype == float64 || dtype == int32 || most_taps(geometry) > 1 << 24 ? float64 : float32;
}

// The kernels hold a winner in a byte, or else in their float. Between ops that is an integer.
DType kernel_winners_dtype(DType dtype, const WindowGeometry& geometry) {
  return most_taps(geometry) <= 256 ? uint8 : kernel_dtype(dtype, geometry);
}

// Pools `x` or, if it `spreads`, goes from pooled images back. `winners` may be undefined.
Tensor run_kernel(const char* function, kernels::PoolKernel PoolKernels::*member, bool spreads,
                  const Tensor& x, const WindowGeometry& geometry, const Tensor& winners) {
  const WindowAxis &rows = geometry.rows, &columns = geometry.columns;
  const Shape shape = spreads ? Shape{geometry.batch, rows.input, columns.input, geometry.channels}
                              : geometry.output_shape(geometry.channels);
  if (node(x).size == 0) return allocate_zeros(function, node(x).dtype, shape);
  const DType dtype = kernel_dtype(node(x).dtype, geometry);
  const Tensor input = packed(converted(x, dtype));
  Tensor result = allocate(function, dtype, shape);

  const bool fills_wide = geometry.channels * dtype_size(dtype) > 32 && node(x).size >= 1024;
  const auto& table =
      kernels::pool_table(fills_wide ? kernels::Width::wide : kernels::Width::narrow);
  const kernels::PoolKernel kernel = kernel_for(table, dtype).*member;
  const auto axis_of = [](const WindowAxis& axis) {
    return kernels::PoolAxis{axis.input, axis.output, axis.window, axis.stride, axis.before};
  };
  // The windows of one image may overlap, so one thread spreads it all.
  const int64_t rows_each = spreads ? rows.output : 1;
  const double nanoseconds = static_cast<double>(rows_each * columns.output) *
                             static_cast<double>(most_taps(geometry)) *
                             (1 + 0.1 * static_cast<double>(geometry.channels));
  parallel_for(geometry.batch * rows.output / rows_each, nanoseconds, [&](int64_t at, int64_t end) {
    kernel({mutable_data(result), data_of(input),
            winners.defined() ? mutable_data(winners) : nullptr,
            winners.defined() && winners.dtype() == uint8, axis_of(rows), axis_of(columns),
            geometry.channels, at * rows_each, end * rows_each});
  });
  return in_dtype(std::move(result), node(x).dtype);
}

struct Windows {
  nn::Size2D window, strides;
  Edges edges;

  void fields(Fields& field) {
    field.derived("ksize", attribute_of(window));
    field.derived("strides", attribute_of(strides));
    edges.fields(field);
  }

  WindowGeometry geometry_on(const char* function, const Shape& images) const {
    const WindowGeometry geometry =
        window_geometry(function, images, window.height, window.width, strides, edges);
    const auto [top, bottom, left, right] = edges.margins;
    if (std::max(top, bottom) >= window.height || std::max(left, right) >= window.width) {
      fail<ValueError>(function, "margins must be narrower than the window of ", window.height,
                       " by ", window.width, ", got ", Shape{top, bottom, left, right});
    }
    return geometry;
  }
};

Windows windows_of(const nn::PoolOptions& options) {
  return {options.window, options.strides, {options.padding, options.margins}};
}

// The batching rule of every op here, all of whose tensors have the images along their first axis.
template <class Definition>
Tensors pool_rows(const Definition& op, const Batch& rows) {
  Tensors inputs;
  for (std::size_t i = 0; i < rows.input_count(); ++i) inputs.push_back(rows_into_images(rows, i));
  Tensors results = op_traits::list_of(run(op, inputs));
  for (Tensor& result : results) result = rows_from_images(rows, result);
  return results;
}

// Takes each window's mean or, given the winners as a second input, its winner. If it `spreads`,
// it does the transpose of that.
struct LinearPool : Unlisted, Windows {
  static constexpr auto name = "PoolGrad";
  static constexpr auto calculus = Calculus::linear;
  int64_t height, width;  // of the images before pooling
  bool spreads;

  void fields(Fields& field) {
    Windows::fields(field);
    field("height", height);
    field("width", width);
    field("spreads", spreads);
  }
  Tensors batch(Batch& rows) const { return pool_rows(*this, rows); }

  Tensor forward(const Tensors& inputs) const {
    const Tensor& x = inputs[0];
    const WindowGeometry geometry = geometry_on(function, {x.dim(0), height, width, x.dim(3)});
    if (inputs.size() == 1) {
      return run_kernel(function, spreads ? &PoolKernels::spread_evenly : &PoolKernels::average,
                        spreads, x, geometry, {});
    }
    return run_kernel(function, spreads ? &PoolKernels::spread_to_winners : &PoolKernels::pick,
                      spreads, x, geometry,
                      packed(converted(inputs[1], kernel_winners_dtype(x.dtype(), geometry))));
  }

  void backward(Backward& step) const {
    Tensors inputs = {step.grad()};
    if (step.input_count() > 1) inputs.push_back(step.input(1));
    step.give(0, run(LinearPool{{}, *this, height, width, !spreads}, inputs));
  }
};

template <Tensor (*pool)(const Tensor&, const nn::PoolOptions&)>
struct Pooling : Op, Windows {
  // This op as a linear map on the images that `op` took, or its transpose.
  LinearPool linear(const Recorded& op, bool spreads) const {
    const Shape& images = op.input_shape(0);
    return {{}, *this, images[1], images[2], spreads};
  }

  static Tensors call(const Call& call) {
    call.expect_inputs(1, 1);
    if (!call.has("ksize")) fail<ValueError>(call.op(), "expected the attribute ksize, got none");
    const Edges edges = edges_attribute(call);
    return {pool(call.input(0), {size_attribute(call, "ksize"), size_attribute(call, "strides"),
                                 edges.margins, edges.padding})};
  }
};

// If it `keeps_winners` they are its second output, usually a byte a result, and a tape need not
// keep the images. If not it is quicker, and its rules find the winners again.
template <bool keeps_winners>
struct MaxPool : Pooling<nn::max_pool> {
  static constexpr auto name = "MaxPool";
  static constexpr auto function = "max_pool2d";
  static constexpr auto dtypes = reals & ~set_of({int64});
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = keeps_winners ? saves::nothing : saves::inputs;
  static constexpr std::uint8_t own_outputs = keeps_winners ? 1 : 0;

  Tensors batch(Batch& rows) const { return pool_rows(*this, rows); }

  std::conditional_t<keeps_winners, Tensors, Tensor> forward(const Tensor& x) const {
    const WindowGeometry geometry = geometry_on(function, x.shape());
    if constexpr (keeps_winners) {
      const int64_t pitch = geometry.columns.output * geometry.channels + kernels::winners_padding;
      const DType dtype = kernel_winners_dtype(x.dtype(), geometry);
      const auto make = dtype == uint8 ? allocate : allocate_zeros;  // the padding is converted too
      const Tensor winners = make(function, dtype, {geometry.batch, geometry.rows.output, pitch});
      return {run_kernel(function, &PoolKernels::max, false, x, geometry, winners),
              dtype == uint8 ? winners : converted(winners, int64)};
    } else {
      return run_kernel(function, &PoolKernels::max, false, x, geometry, {});
    }
  }

  Tensor winners_of(const Recorded& op) const {
    return keeps_winners ? op.output(1) : run(MaxPool<true>{*this}, op.input(0))[1];
  }

  void backward(Backward& step) const {
    step.give(0, run(linear(step, true), Tensors{step.grad(), winners_of(step)}));
  }

  Tensor tangent(const Recorded& op, const Tensor* tangents) const {
    return run(linear(op, false), Tensors{tangents[0], winners_of(op)});
  }
};

struct AvgPool : Pooling<nn::avg_pool> {
  static constexpr auto name = "AvgPool";
  static constexpr auto function = "avg_pool2d";
  static constexpr auto dtypes = floats;
  static constexpr auto calculus = Calculus::linear;

  Tensors batch(Batch& rows) const { return pool_rows(*this, rows); }

  Tensor forward(const Tensor& x) const {
    return run_kernel(function, &PoolKernels::average, false, x, geometry_on(function, x.shape()),
                      {});
  }

  void backward(Backward& step) const {
    step.give(0, run(linear(step, true), Tensors{step.grad()}));
  }
};

}  // namespace

void list_pooling_ops(OpList& ops) { ops.add<MaxPool<false>, AvgPool>(); }

}  // namespace xtape::detail

namespace xtape::nn {

Tensor max_pool(const Tensor& x, const PoolOptions& options) {
  using namespace detail;
  const Pooling<max_pool> pooling = {{}, windows_of(options)};
  if (!is_recording() || is_overridden(Erased<MaxPool<false>>::def)) {
    return run(MaxPool<false>{pooling}, x);
  }
  return std::move(run(MaxPool<true>{pooling}, x)[0]);
}

Tensor avg_pool(const Tensor& x, const PoolOptions& options) {
  return detail::run(detail::AvgPool{{{}, detail::windows_of(options)}}, x);
}

Tensor max_pool2d(const Tensor& x, Size2D window, Size2D strides, Padding padding) {
  return max_pool(x, {window, strides, {}, padding});
}

Tensor avg_pool2d(const Tensor& x, Size2D window, Size2D strides, Padding padding) {
  return avg_pool(x, {window, strides, {}, padding});
}

}  // namespace xtape::nn
