// Max and average pooling. Once the winners are known each is linear, and its gradient is its
// transpose, whose gradient is the first again.
#include "xtape/nn/pooling.hpp"

#include <algorithm>

#include "core/parallel.hpp"
#include "kernels/pooling.hpp"
#include "nn/rows/rows.hpp"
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

// Takes each window's winner or, without winners, its mean; or does the transpose of that.
struct LinearPool : Unlisted {
  static constexpr auto name = "PoolGrad";
  static constexpr auto calculus = Calculus::linear;
  WindowGeometry geometry;
  Tensor winners;
  bool spreads;

  Tensor forward(const Tensor& x) const {
    const auto pool = winners.defined() ? &PoolKernels::pick : &PoolKernels::average;
    const auto spread =
        winners.defined() ? &PoolKernels::spread_to_winners : &PoolKernels::spread_evenly;
    return run_kernel(function, spreads ? spread : pool, spreads, x, geometry, winners);
  }

  void backward(Backward& step) const {
    step.give(0, run(LinearPool{{}, geometry, winners, !spreads}, step.grad()));
  }
};

template <Tensor (*pool)(const Tensor&, nn::Size2D, nn::Size2D, nn::Padding)>
struct Pooling : Op {
  nn::Size2D window, strides;
  nn::Padding padding;

  WindowGeometry geometry_on(const char* function, const Shape& images) const {
    return window_geometry(function, images, window.height, window.width, strides, padding);
  }

  Attrs attributes() const {
    return {{"ksize", attribute_of(window)},
            {"strides", attribute_of(strides)},
            {"padding", attribute_of(padding)}};
  }

  static Tensors call(const Call& call) {
    call.expect_inputs(1, 1);
    if (!call.has("ksize")) fail<ValueError>(call.op(), "expected the attribute ksize, got none");
    return {pool(call.input(0), size_attribute(call, "ksize"), size_attribute(call, "strides"),
                 padding_attribute(call))};
  }
};

struct MaxPool : Pooling<nn::max_pool2d> {
  static constexpr auto name = "MaxPool";
  static constexpr auto function = "max_pool2d";
  static constexpr auto dtypes = reals & ~set_of({int64});
  static constexpr auto calculus = Calculus::general;
  bool keeps_winners;
  // All that a tape keeps, usually a byte a result. It copies the op after `forward` has set this.
  mutable Tensor winners;

  Tensor forward(const Tensor& x) const {
    const WindowGeometry geometry = geometry_on(function, x.shape());
    if (keeps_winners && is_differentiable(x.dtype())) {
      const int64_t pitch = geometry.columns.output * geometry.channels + kernels::winners_padding;
      const DType dtype = most_taps(geometry) <= 256 ? uint8 : kernel_dtype(x.dtype(), geometry);
      winners = allocate(function, dtype, {geometry.batch, geometry.rows.output, pitch});
    }
    return run_kernel(function, &PoolKernels::max, false, x, geometry, winners);
  }

  void backward(Backward& step) const {
    const WindowGeometry geometry = geometry_on(function, step.input_shape(0));
    step.give(0, run(LinearPool{{}, geometry, winners, true}, step.grad()));
  }

  Tensor tangent(const Recorded& /*op*/, const Tensor* tangents) const {
    const WindowGeometry geometry = geometry_on(function, tangents[0].shape());
    return run(LinearPool{{}, geometry, winners, false}, tangents[0]);
  }
};

struct AvgPool : Pooling<nn::avg_pool2d> {
  static constexpr auto name = "AvgPool";
  static constexpr auto function = "avg_pool2d";
  static constexpr auto dtypes = floats;
  static constexpr auto calculus = Calculus::linear;

  Tensor forward(const Tensor& x) const {
    return run_kernel(function, &PoolKernels::average, false, x, geometry_on(function, x.shape()),
                      {});
  }

  void backward(Backward& step) const {
    const WindowGeometry geometry = geometry_on(function, step.input_shape(0));
    step.give(0, run(LinearPool{{}, geometry, {}, true}, step.grad()));
  }
};

}  // namespace

void list_pooling_ops(OpList& ops) { ops.add<MaxPool, AvgPool>(); }

}  // namespace xtape::detail

namespace xtape::nn {

Tensor max_pool2d(const Tensor& x, Size2D window, Size2D strides, Padding padding) {
  return detail::run(detail::MaxPool{{{}, window, strides, padding}, detail::is_recording(), {}},
                     x);
}

Tensor avg_pool2d(const Tensor& x, Size2D window, Size2D strides, Padding padding) {
  return detail::run(detail::AvgPool{{{}, window, strides, padding}}, x);
}

}  // namespace xtape::nn
