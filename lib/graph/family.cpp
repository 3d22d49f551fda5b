// Ops that TensorFlow's graphs use and that have no function of their own. Each is made of others.
#include <algorithm>

#include "dispatch/op.hpp"
#include "graph/family.hpp"
#include "ops/casts.hpp"
#include "ops/families.hpp"
#include "ops/reduction/dispersion.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/nn/activations.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

/// An op that hands TensorFlow's attributes on, or reads them as it runs.
template <class Definition, std::size_t inputs>
struct WithAttrs : Composite {
  Attrs attrs;

  void fields(Fields& field) {
    for (const auto& [key, value] : attrs) field.derived(key.c_str(), value);
  }
  static Tensors call(const Call& call) {
    call.expect_inputs(inputs, inputs);
    return op_traits::list_of(run(Definition{{{}, call.attrs()}}, call.inputs()));
  }
};

/// The axis of the channels in `x`, by the attribute `data_format`.
int channel_axis(const Call& call, const Tensor& x) {
  const std::string format = call.string("data_format", "NHWC");
  const bool comes_first = format == "NCHW" || format == "NCDHW";
  if (!comes_first && format != "NHWC" && format != "NDHWC") {
    fail<ValueError>(call.op(), "expected the data_format NHWC or NCHW, got ", format);
  }
  if (x.rank() < 2) fail<ShapeError>(call.op(), "expected rank 2 or more, got shape ", x.shape());
  return comes_first ? 1 : x.rank() - 1;
}

/// `vector`, shaped to broadcast along one axis of `x`.
Tensor along(const char* function, const Tensor& vector, const Tensor& x, int axis) {
  Shape shape = {x.dim(axis)};
  if (vector.shape() != shape) {
    fail<ShapeError>(function, "expected shape ", shape, " for axis ", axis, " of ", x.shape(),
                     ", got ", vector.shape());
  }
  for (int later = axis + 1; later < x.rank(); ++later) shape.push_back(1);
  return shape.size() == 1 ? vector : reshape(vector, shape);
}

struct BiasAdd : WithAttrs<BiasAdd, 2> {
  static constexpr auto name = "BiasAdd", function = name;
  static constexpr DTypeSet dtypes = numbers;

  Tensor forward(const Tensors& inputs) const {
    const Tensor& x = inputs[0];
    return x + along(name, inputs[1], x, channel_axis(Call(name, inputs, attrs), x));
  }
};

/// Conv2D takes its groups from the filters' depth, so a depth of 1 makes each channel a group.
struct DepthwiseConv2dNative : WithAttrs<DepthwiseConv2dNative, 2> {
  static constexpr auto name = "DepthwiseConv2dNative", function = name;
  static constexpr DTypeSet dtypes = floats;

  Tensor forward(const Tensors& inputs) const {
    const Shape &x = inputs[0].shape(), &filters = inputs[1].shape();
    if (channel_axis(Call(name, inputs, attrs), inputs[0]) != 3 || filters.size() != 4 ||
        x[3] != filters[2]) {
      fail<ShapeError>(name,
                       "expected NHWC images and filters of [height, width, channels, "
                       "multiplier], got ",
                       x, " and ", filters);
    }
    const Tensor grouped = reshape(inputs[1], {filters[0], filters[1], 1, filters[2] * filters[3]});
    return xtape::call("Conv2D", {inputs[0], grouped}, attrs)[0];
  }
};

/// Takes x, scale, offset, mean and variance. Gives y, and the running mean and variance.
struct FusedBatchNormV3 : WithAttrs<FusedBatchNormV3, 5> {
  static constexpr auto name = "FusedBatchNormV3", function = name, alias = "FusedBatchNorm";
  static constexpr DTypeSet dtypes = floats;

  Tensors forward(const Tensors& inputs) const {
    const Call call(name, inputs, attrs);
    const int axis = channel_axis(call, inputs[0]);
    // Beside float16 images, a graph keeps the other four in float32.
    const Tensor x = widened(inputs[0]);
    const auto spread = [&](const Tensor& vector) { return along(name, widened(vector), x, axis); };

    const double epsilon = call.real("epsilon", 1e-4);
    const auto finish = [&](const Tensor& scaled) {
      return cast(scaled + spread(inputs[2]), inputs[0].dtype());
    };
    if (!call.flag("is_training", true)) {
      const Tensor gain = spread(inputs[1]) * rsqrt(spread(inputs[4]) + epsilon);
      return {finish((x - spread(inputs[3])) * gain), inputs[3], inputs[4]};
    }

    const Reduction others = {((AxisSet{1} << x.rank()) - 1) & ~(AxisSet{1} << axis), true};
    const Standardized batch = standardize(x, others.axes, epsilon);
    const double count = others.count_in(x.shape());
    const double factor = call.real("exponential_avg_factor", 1);
    const auto blend = [&](const Tensor& old, const Tensor& kept) {
      const Tensor now = reshape(kept, {x.dim(axis)});
      return cast(factor == 1 ? now : widened(old) * (1 - factor) + now * factor, old.dtype());
    };
    return {finish(batch.unit * spread(inputs[1])), blend(inputs[3], batch.mean),
            blend(inputs[4], batch.variance * (count / std::max(count - 1, 1.0)))};
  }
};

struct FusedBatchNormV2 : WithAttrs<FusedBatchNormV2, 5> {
  static constexpr auto name = "FusedBatchNormV2", function = name;
  static constexpr DTypeSet dtypes = floats;

  Tensors forward(const Tensors& inputs) const {
    return run(FusedBatchNormV3{{{}, attrs}}, inputs);
  }
};

struct Selu : Composite {
  static constexpr auto name = "Selu", function = name;
  static constexpr DTypeSet dtypes = floats;

  static Tensor forward(const Tensor& x) {
    constexpr double scale = 1.0507009873554805, alpha = 1.6732632423543772;
    const Tensor unit = nn::elu(widened(x));
    return in_dtype(where(x < 0, unit * alpha, unit) * scale, x.dtype());
  }
};

struct Softsign : Composite {
  static constexpr auto name = "Softsign", function = name;
  static constexpr DTypeSet dtypes = floats;

  // Far from 0, the derivative of x / (1 + |x|) would be the difference of two like numbers.
  static Tensor forward(const Tensor& x) {
    const Tensor wide = widened(x), size = abs(wide), sum = size + 1;
    return in_dtype(where(size > 1, sign(wide) * (1 - 1 / sum), wide / sum), x.dtype());
  }
};

/// Unlike SelectV2 it does not broadcast, and a vector of conditions picks rows.
struct Select : Composite {
  static constexpr auto name = "Select", function = name;
  static constexpr std::size_t typed_input = 1;

  static Tensor forward(const Tensor& condition, const Tensor& x, const Tensor& y) {
    const bool picks_rows = condition.rank() == 1 && x.rank() > 1;
    if (x.shape() != y.shape() ||
        (!picks_rows && condition.rank() > 0 && condition.shape() != x.shape())) {
      fail<ShapeError>(name, "expected one shape, got ", condition.shape(), ", ", x.shape(),
                       " and ", y.shape());
    }
    return where(picks_rows ? along(name, condition, x, 0) : condition, x, y);
  }
};

struct TruncateDiv : Composite {
  static constexpr auto name = "TruncateDiv", function = name;
  static constexpr DTypeSet dtypes = integers | floats;

  static Tensor forward(const Tensor& x, const Tensor& y) {
    if (!is_integer(x.dtype())) {
      const Tensor quotient = x / y;
      return where(quotient < 0, ceil(quotient), floor(quotient));
    }
    const Tensor floored = floordiv(x, y);
    return floored + cast(floored < 0 && floormod(x, y) != 0, x.dtype());
  }
};

/// ConcatV2, with the axis first.
struct Concat : Composite {
  static constexpr auto name = "Concat", function = name;
  static constexpr std::size_t typed_input = 1;

  static Tensors forward(const Tensors& inputs) {
    Tensors axis_last(inputs.begin() + 1, inputs.end());
    axis_last.push_back(inputs[0]);
    return xtape::call("ConcatV2", axis_last);
  }
};

struct IdentityN : Composite {
  static constexpr auto name = "IdentityN", function = name;

  static Tensors forward(const Tensors& inputs) {
    Tensors outputs;
    for (const Tensor& x : inputs) outputs.push_back(identity(x));
    return outputs;
  }
};

struct BroadcastArgs : Op {
  static constexpr auto name = "BroadcastArgs", function = name;
  static constexpr auto calculus = Calculus::cut;
  static constexpr DTypeSet dtypes = set_of({int32, int64});

  static Tensor forward(const Tensor& a, const Tensor& b) {
    check_same_dtype(name, a, b, "the shapes");
    const Shape shape = broadcast_shapes(name, Shape(a), Shape(b));
    Tensor dims = allocate(name, a.dtype(), {shape.size()});
    convert(mutable_data(dims), a.dtype(), shape.begin(), int64, dims.size());
    return dims;
  }
};

/// Its result is a constant to `compile` and `vmap`, as it must be for nodes that read it as a
/// shape.
struct Measuring : Op {
  static constexpr auto calculus = Calculus::cut;
  static constexpr bool ignores_values = true;
};

struct Size : Measuring {
  static constexpr auto name = "Size", function = name;
  DType out_type = int32;

  void fields(Fields& field) { field("out_type", out_type, Fields::optional); }
  Tensor forward(const Tensor& x) const { return scalar_tensor(name, x.size(), out_type); }
};

struct Rank : Measuring {
  static constexpr auto name = "Rank", function = name;

  static Tensor forward(const Tensor& x) { return scalar_tensor(name, x.rank(), int32); }
};

struct ShapeN : Measuring {
  static constexpr auto name = "ShapeN", function = name;
  DType out_type = int32;

  void fields(Fields& field) { field("out_type", out_type, Fields::optional); }
  Tensors forward(const Tensors& inputs) const {
    Tensors shapes;
    for (const Tensor& x : inputs)
      shapes.push_back(xtape::call("Shape", {x}, {{"out_type", out_type}})[0]);
    return shapes;
  }
};

/// The positions of the elements that are not zero, one in each row. It has no batching rule, as
/// each row would have its own number of them.
struct Where : Op {
  static constexpr auto name = "Where", function = name;
  static constexpr auto calculus = Calculus::cut;
  static constexpr bool refuses_values = true;  // a program must find the length that it recorded

  static Tensor forward(const Tensor& x) {
    const Tensor offsets = boolean_mask(range(x.size()), reshape(cast(x, boolean), {-1}));
    Tensor positions = allocate(name, int64, {offsets.size(), x.rank()});
    auto* position = mutable_data<std::int64_t>(positions);
    for (std::int64_t rest : offsets.to_vector<std::int64_t>()) {
      for (int axis = x.rank() - 1; axis >= 0; rest /= x.dim(axis--)) {
        position[axis] = rest % x.dim(axis);
      }
      position += x.rank();
    }
    return positions;
  }
};

}  // namespace

void list_graph_ops(OpList& ops) {
  ops.add<BiasAdd, DepthwiseConv2dNative, FusedBatchNormV3, FusedBatchNormV2, Selu, Softsign,
          Select, TruncateDiv, Concat, IdentityN, BroadcastArgs, Size, Rank, ShapeN, Where>();
  list_block_ops(ops);
  list_checking_ops(ops);
}

}  // namespace xtape::detail
