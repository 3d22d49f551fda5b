#include "graph/dialect.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/check.hpp"
#include "core/dtypes.hpp"
#include "dispatch/call.hpp"
#include "graph/bad_indices.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/nn/softmax.hpp"

namespace xtape::detail {
namespace {

Tensors call_registered(const GraphNode& node, const Tensors& inputs) {
  return call(node.op, inputs, node.attrs);
}

bool flag(const GraphNode& node, const char* name, bool fallback) {
  const bool* value = node.attr<bool>(name);
  return value != nullptr ? *value : fallback;
}

Tensors truncating_div(const GraphNode& node, const Tensors& inputs) {
  return is_integer(inputs[0].dtype()) ? call("TruncateDiv", inputs)
                                       : call_registered(node, inputs);
}

Tensors inexact_div(const GraphNode& node, const Tensors& inputs) {
  if (is_integer(inputs[0].dtype())) {
    fail<TypeError>("RealDiv", "expected floats or complex numbers, got ", inputs[0].dtype());
  }
  return call_registered(node, inputs);
}

/// The quotient is rounded before it is floored.
Tensors rounded_floor_div(const GraphNode& node, const Tensors& inputs) {
  if (!contains(floats, inputs[0].dtype())) return call_registered(node, inputs);
  return {floor(call("RealDiv", inputs)[0])};
}

/// The bits in the significand of a float or of a complex number's parts; 0 for other dtypes.
int significant_bits(DType dtype) {
  if (dtype == float64 || dtype == complex128) return 53;
  if (dtype == float32 || dtype == complex64) return 24;
  if (dtype == float16) return 11;
  return dtype == bfloat16 ? 8 : 0;
}

Tensors cast_node(const GraphNode& node, const Tensors& inputs) {
  const DType from = inputs[0].dtype(), *to = node.attr<DType>("DstT");
  if (to == nullptr || inputs.size() != 1) return call_registered(node, inputs);
  const int kept_bits = significant_bits(*to);
  if (flag(node, "Truncate", false) && kept_bits > 0 && kept_bits < significant_bits(from)) {
    fail<ValueError>("Cast", "Truncate must be false: ", from, " can only be rounded to ", *to);
  }
  return {cast(is_complex(from) && *to == boolean ? real(inputs[0]) : inputs[0], *to)};
}

bool can_broadcast(const Shape& a, const Shape& b) {
  for (std::size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const std::int64_t m = a[a.size() - back], n = b[b.size() - back];
    if (m != n && m != 1 && n != 1) return false;
  }
  return true;
}

Tensors lenient_comparison(const GraphNode& node, const Tensors& inputs) {
  if (inputs.size() == 2 && !flag(node, "incompatible_shape_error", true) &&
      !can_broadcast(inputs[0].shape(), inputs[1].shape())) {
    return {constant(node.op == "NotEqual")};
  }
  return call_registered(node, inputs);
}

Tensors norm_in_input_dtype(const GraphNode& node, const Tensors& inputs) {
  return {cast(call_registered(node, inputs)[0], inputs[0].dtype())};
}

/// The length is a quotient rounded to the dtype, so the last value may reach the limit.
Tensors range_of_rounded_length(const GraphNode& node, const Tensors& inputs) {
  Tensors values = call_registered(node, inputs);
  const Tensor &start = inputs[0], &limit = inputs[1], &delta = inputs[2];
  if (!contains(wide_floats, start.dtype())) return values;
  const auto length = ceil(abs((limit - start) / delta)).item<double>();
  if (std::isinf(length) || length == static_cast<double>(values[0].size())) return values;
  return {stop_gradient(start + cast(range(length), start.dtype()) * delta)};
}

/// The second output is the loss's gradient only where the labels sum to 1.
Tensors cross_entropy(const GraphNode& node, const Tensors& inputs) {
  const Tensor losses = call_registered(node, inputs)[0];
  return {losses, nn::softmax(inputs[0]) - inputs[1]};
}

/// Beside a 0 in the new shape, a -1 is worked out from the lengths that are not 0.
Tensors reshape_of_empty(const GraphNode& node, const Tensors& inputs) {
  if (inputs.size() != 2 || inputs[0].size() != 0) return call_registered(node, inputs);
  Call::Integers shape = Call("Reshape", inputs, node.attrs).integers(1, "shape");
  const auto open = std::find(shape.begin(), shape.end(), -1);
  if (open != shape.end() && std::count(shape.begin(), shape.end(), 0) > 0) {
    const auto size_without_zeros = [](const Shape& all) {
      Shape lengths;
      for (const std::int64_t length : all) lengths.push_back(length == 0 ? 1 : length);
      return checked_size("Reshape", lengths);
    };
    *open = 1;
    *open = size_without_zeros(inputs[0].shape()) / size_without_zeros(shape);
  }
  return {reshape(inputs[0], shape)};
}

/// `input_sizes` may be a height and a width alone.
Tensors transposed_convolution(const GraphNode& node, const Tensors& inputs) {
  if (inputs.size() != 3 || inputs[0].shape() != Shape{2} || inputs[1].rank() != 4 ||
      inputs[2].rank() != 4) {
    return call_registered(node, inputs);
  }
  const auto sides = Call("Conv2DBackpropInput", inputs, node.attrs).integers(0, "input_sizes");
  const Call::Integers sizes = {inputs[2].dim(0), sides[0], sides[1], inputs[1].dim(2)};
  return call_registered(node, {constant(sizes), inputs[1], inputs[2]});
}

Tensors resize_in_float32(const GraphNode& node, const Tensors& inputs) {
  Tensors converted = inputs;
  if (!is_complex(inputs[0].dtype())) converted[0] = cast(inputs[0], float32);
  return call_registered(node, converted);
}

struct Difference {
  std::string_view op;
  Tensors (*call)(const GraphNode& node, const Tensors& inputs);  // given at least one input
};

constexpr Difference differences[] = {{"Cast", cast_node},
                                      {"Conv2DBackpropInput", transposed_convolution},
                                      {"Div", truncating_div},
                                      {"Equal", lenient_comparison},
                                      {"EuclideanNorm", norm_in_input_dtype},
                                      {"FloorDiv", rounded_floor_div},
                                      {"GatherNd", gather_by_policy},
                                      {"NotEqual", lenient_comparison},
                                      {"Range", range_of_rounded_length},
                                      {"RealDiv", inexact_div},
                                      {"Reshape", reshape_of_empty},
                                      {"ResizeBilinear", resize_in_float32},
                                      {"ScatterNd", scatter_by_policy},
                                      {"SoftmaxCrossEntropyWithLogits", cross_entropy},
                                      {"TensorScatterAdd", scatter_into_by_policy},
                                      {"TensorScatterUpdate", scatter_into_by_policy}};

bool is_known_attribute(std::string_view name) {
  static const auto& known = *new std::set<std::string_view>{
      // Read by an op, or above.
      "adj_x", "adj_y", "adjoint", "alpha", "approximate", "axis", "batch_dim", "batch_dims",
      "begin", "begin_mask", "causal", "compute_uv", "constant_values", "data_format", "depth",
      "dilations", "dimension", "ellipsis_mask", "end", "end_mask", "epsilon", "equation",
      "exclusive", "exponential_avg_factor", "filter_sizes", "full_matrices", "input_sizes",
      "is_training", "k", "keep_dims", "ksize", "lower", "mode", "multiples", "new_axis_mask",
      "num", "num_cols", "num_lower", "num_rows", "num_segments", "num_split", "num_upper",
      "padding", "paddings", "perm", "rate", "reduction_indices", "reverse", "seq_dim", "shape",
      "shift", "shrink_axis_mask", "size", "size_splits", "squeeze_dims", "strides", "transpose_a",
      "transpose_b", "Truncate", "incompatible_shape_error", "align_corners", "bad_indices_policy",
      "block_shape", "crops", "explicit_paddings", "half_pixel_centers", "message",
      // These restate the inputs, pick an algorithm, or allow less than xtape gives.
      "N", "compute_v", "fast", "grad_a", "grad_b", "grad_x", "grad_y", "sorted",
      "use_cudnn_on_gpu", "validate_indices",
      // This matters only where the op throws: off the main diagonal.
      "align"};
  return known.count(name) != 0;
}

/// A dtype restates an input's, and TensorFlow gives a new attribute a default that does nothing.
bool may_matter(const Attr& value) {
  return std::visit(
      [](const auto& held) {
        using T = std::decay_t<decltype(held)>;
        return !std::is_same_v<T, DType> && held != T{};
      },
      value);
}

}  // namespace

Tensors call_as_tensorflow(const GraphNode& node, const Tensors& inputs) {
  for (const Difference& difference : differences) {
    if (node.op == difference.op && !inputs.empty()) return difference.call(node, inputs);
  }
  Tensors outputs = call_registered(node, inputs);
  if (node.is_inlined && outputs.size() > 1 && op_info(node.op).function.empty()) {
    fail<ValueError>(node.op.c_str(), "an op from register_op must have one output inside a ",
                     "function, which picks outputs by name, got ", outputs.size());
  }
  return outputs;
}

std::string unknown_attribute(const GraphNode& node) {
  std::string unknown;
  for (const std::string& name : node.opaque_attrs) {
    // "T" is a list of the inputs' dtypes, and that "shape" has an unknown rank.
    if (name != "T" && !(name == "shape" && node.op == "EnsureShape")) unknown = name;
  }
  for (const auto& [name, value] : node.attrs) {
    if (may_matter(value) && !is_known_attribute(name)) unknown = name;
  }
  const bool is_users_op = !unknown.empty() && op_info(node.op).function.empty();
  return is_users_op ? "" : unknown;
}

}  // namespace xtape::detail
