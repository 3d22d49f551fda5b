// Every op at a small and a large size.
#include <algorithm>
#include <cctype>
#include <set>
#include <sstream>

#include "driver/rows.hpp"
#include "xtape/registry.hpp"

namespace bench {
namespace {

using std::int64_t;

// The side of a square input, and the target: no op is more than 1.5 times slower than libtorch's.
constexpr int64_t small_side = 4, large_side = 512;
constexpr double least_ratio = 1 / 1.5;

enum Traits : unsigned {
  no_gradient = 1,
  own_values = 2,    // random, or fixed only up to signs
  own_gradient = 4,  // libtorch gives one for the triangle that is never read
  no_target = 8      // reported, and not tuned
};

// Ops that take the same inputs.
struct Family {
  const char* ops;
  std::vector<Input> inputs;
  unsigned traits = 0;
};

std::vector<Family> elementwise_families(int64_t n) {
  const Input x{{n, n}, -4, 4}, unit{{n, n}, -0.99, 0.99}, positive{{n, n}, 0.1, 8};
  const Input fraction{{n, n}, 0.01, 0.99}, mask{{n, n}, 0, 0, Fill::mask};
  return {
      {"identity contiguous cast negative abs square exp expm1 sigmoid sin cos atan sinh cosh tanh "
       "asinh erf erfc clip_by_value relu relu6 elu silu softplus leaky_relu gelu gelu_approximate",
       {x}},
      {"stop_gradient sign floor ceil round real imag conj is_nan is_inf is_finite",
       {x},
       no_gradient},
      {"tan asin acos atanh erfinv", {unit}},
      {"reciprocal sqrt rsqrt log log1p lgamma digamma polygamma", {positive}},
      {"acosh", {{{n, n}, 1.1, 8}}},
      {"ndtri logit", {fraction}},
      {"ndtr log_ndtr log_sigmoid bessel_i0e bessel_i1e", {x}},
      {"erfcx log1mexp", {positive}},
      {"logaddexp lbeta", {positive, positive}},
      {"igamma igammac", {positive, positive}, no_gradient},  // libtorch has none for the shape
      {"add subtract multiply divide div div_no_nan mul_no_nan floormod squared_difference xlogy "
       "atan2 maximum minimum",
       {x, positive}},
      {"pow", {positive, x}},
      {"floordiv complex equal not_equal less less_equal greater greater_equal",
       {x, positive},
       no_gradient},
      {"logical_and logical_or logical_xor logical_not reduce_all reduce_any",
       {mask, mask},
       no_gradient},
      {"add_n", {x, x, x}},
      {"where", {x, x, mask}}};
}

std::vector<Family> array_families(int64_t n) {
  const auto limit = static_cast<double>(n);
  const Input x{{n, n}}, rows{{n}, 0, limit, Fill::indices};
  const Input distinct_rows{{n, 1}, 0, 0, Fill::distinct_indices};
  return {
      {"reduce_sum_all reduce_sum_columns reduce_sum reduce_mean reduce_logsumexp reduce_max "
       "reduce_min reduce_variance reduce_std norm cumsum top_k reshape broadcast_to tile "
       "expand_dims squeeze transpose slice reverse unstack split split_sizes pad pad_reflect roll",
       {x}},
      {"reduce_prod cumprod", {{{n, n}, 0.9, 1.1}}},
      {"sort argmax argmin argsort shape zeros_like ones_like fill eye range linspace",
       {x},
       no_gradient},
      {"normal uniform categorical", {x}, no_gradient | own_values},
      {"dropout", {x}, own_values},
      {"searchsorted", {{{n * n}, -1, 1, Fill::ascending}, {{n * n}}}, no_gradient},
      {"fft ifft rfft irfft frame overlap_and_add", {x}},
      {"concat stack", {x, x}},
      {"gather reverse_sequence unsorted_segment_sum", {x, rows}},
      {"one_hot", {x, rows}, no_gradient},
      {"gather_nd", {x, {{n * n, 2}, 0, limit, Fill::indices}}},
      {"take_along_axis", {x, {{n, n}, 0, limit, Fill::indices}}},
      {"scatter_nd", {x, distinct_rows}},
      {"tensor_scatter_nd_update tensor_scatter_nd_add", {x, x, distinct_rows}},
      {"boolean_mask", {x, {{n, n}, 0, 0, Fill::mask}}}};
}

std::vector<Family> network_families(int64_t n) {
  const bool small = n == small_side;
  const Input x{{n, n}, -4, 4}, row{{n}}, labels{{n}, 0, static_cast<double>(n), Fill::indices};
  const Input heads{small ? Dims{1, 1, 4, 4} : Dims{4, 4, 256, 64}};
  const Input images{small ? Dims{1, 4, 4, 1} : Dims{16, 32, 32, 16}};
  return {
      {"matmul einsum", {x, x}},
      {"dense", {x, x, row}},
      {"softmax log_softmax", {x}},
      {"layer_norm group_norm", {x, row, row}},
      {"rms_norm rotary_embedding", {x, row}},
      {"huber_loss", {x, x}},
      {"attention", {heads, heads, heads}},
      {"conv2d", {images, {{3, 3, images.shape[3], images.shape[3]}}}},
      {"max_pool2d avg_pool2d resize_nearest resize_bilinear", {images}},
      {"softmax_cross_entropy_with_logits sigmoid_cross_entropy_with_logits", {x, {{n, n}, 0, 1}}},
      {"sparse_softmax_cross_entropy_with_logits", {x, labels}}};
}

std::vector<Family> linalg_families(int64_t side) {
  const int64_t n = std::min<int64_t>(side, 128);
  const Input x{{side, side}}, a{{n, n}, 0, 0, Fill::positive_definite}, b{{n, n}};
  return {{"matrix_transpose diag_part band_part trace", {x}},
          {"diag", {{{side}}}},
          {"expm", {a}},
          {"triangular_solve", {a, b}},
          {"cholesky_solve", {a, b}, own_gradient},
          {"cholesky inv det slogdet svd eigh pinv", {a}},
          {"solve lstsq min_norm_lstsq", {a, b}},
          {"qr", {a}, own_values},
          {"tridiagonal_solve", {{{n - 1}}, {{n}, 3, 4}, {{n - 1}}, b}},
          {"eig", {b}, no_target}};
}

std::vector<Row> sweep_rows(int64_t side, bool float64, bool backward) {
  std::vector<Row> rows;
  for (const auto list :
       {elementwise_families, array_families, network_families, linalg_families}) {
    for (const Family& family : list(side)) {
      if (backward && (family.traits & no_gradient) != 0) continue;
      std::istringstream ops(family.ops);
      for (std::string op; ops >> op;) {
        Row& row = rows.emplace_back();
        row.name = op + " " + text_of(family.inputs[0].shape);
        row.task = {op, family.inputs, float64, /*threads=*/1, backward};
        row.target = (family.traits & no_target) != 0 ? 0 : least_ratio;
        row.same_values =
            (family.traits & (backward ? own_values | own_gradient : own_values)) == 0;
      }
    }
  }
  return rows;
}

// The row that times a registered op: its function's, or that of the op whose gradient it is.
std::string timed_through(const xtape::OpInfo& op) {
  if (op.function == "index") return "slice";
  if (op.name == "Rank" || op.name == "Size" || op.name == "ShapeN") return "shape";
  if (op.name == "Where") return "boolean_mask";
  if (op.name == "CheckNumerics") return "is_finite";
  if (op.name.rfind("Conv2DBackprop", 0) == 0) return "conv2d";
  return op.function.substr(op.function.rfind(':') + 1);
}

}  // namespace

std::vector<Group> sweep_groups() {
  return {{"sweep-small32", "Every op, small, float32", sweep_rows(small_side, false, false), true},
          {"sweep-small64", "Every op, small, float64", sweep_rows(small_side, true, false), true},
          {"sweep-large32", "Every op, large, float32", sweep_rows(large_side, false, false), true},
          {"sweep-large64", "Every op, large, float64", sweep_rows(large_side, true, false), true},
          {"sweep-backward", "Every op with its backward pass, large, float32",
           sweep_rows(large_side, false, true), true}};
}

std::vector<std::string> ops_missing_from_sweep() {
  std::set<std::string> swept;
  for (const Row& row : sweep_rows(small_side, false, false)) swept.insert(row.task.work);
  std::vector<std::string> missing;
  for (const std::string& name : xtape::registered_ops()) {
    const xtape::OpInfo op = xtape::op_info(name);
    const bool takes_floats = std::count(op.dtypes.begin(), op.dtypes.end(), xtape::float32) != 0;
    // Those that exist for TensorFlow's graphs alone have no function, and only call other ops.
    const bool only_for_graphs = op.gradient == xtape::GradientKind::composite &&
                                 std::isupper(static_cast<unsigned char>(op.function[0])) != 0;
    const bool has_peer = op.name != "Betainc";
    if (takes_floats && has_peer && !only_for_graphs && swept.count(timed_through(op)) == 0) {
      missing.push_back(name + " (" + op.function + ")");
    }
  }
  return missing;
}

}  // namespace bench
