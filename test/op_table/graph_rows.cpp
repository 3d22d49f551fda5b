// Rows for the ops that only TensorFlow's graphs spell this way.
#include <cmath>

#include "op_table/array_references.hpp"

namespace xtape::testing {
namespace {

using List = std::vector<std::int64_t>;

Reference biased(std::size_t axis) {
  return computed({2, 3, 4}, [=](const Arrays& in, const Position& p) {
    return in[0].at(p) + in[1].at({p[axis]});
  });
}

// Filters of [2, 2, 3, 2], with a stride of 2 and no padding.
Number depthwise(const Arrays& in, const Position& p) {
  Number sum = 0;
  for_each_position({2, 2}, [&](const Position& k) {
    sum += in[0].at({p[0], 2 * p[1] + k[0], 2 * p[2] + k[1], p[3] / 2}) *
           in[1].at({k[0], k[1], p[3] / 2, p[3] % 2});
  });
  return sum;
}

const std::vector<Input> norm_inputs = {{{2, 2, 2, 3}}, {{3}}, {{3}}, {{3}}, {{3}, 0.5, 2}};

Reference batch_norm(bool is_training, double epsilon, double factor) {
  return [=](const Arrays& in, DType /*unused*/) {
    Array mean = in[3], variance = in[4], running_mean = mean, running_variance = variance;
    for (std::size_t c = 0; is_training && c < 3; ++c) {
      Number sum = 0, squares = 0;
      for (std::size_t at = c; at < 24; at += 3) sum += in[0].values[at];
      for (std::size_t at = c; at < 24; at += 3) squares += std::norm(in[0].values[at] - sum / 8.0);
      mean.values[c] = sum / 8.0;
      variance.values[c] = squares / 8.0;
      running_mean.values[c] = (1 - factor) * in[3].values[c] + factor * sum / 8.0;
      running_variance.values[c] = (1 - factor) * in[4].values[c] + factor * squares / 7.0;
    }
    const Array y(in[0].shape, [&](const Position& p) {
      const Position c = {p[3]};
      return (in[0].at(p) - mean.at(c)) / std::sqrt(variance.at(c) + epsilon) * in[1].at(c) +
             in[2].at(c);
    });
    return Arrays{y, running_mean, running_variance};
  };
}

Reference selected(bool by_rows) {
  return computed({2, 2}, [=](const Arrays& in, const Position& p) {
    return in[in[0].at(by_rows ? Position{p[0]} : p) != 0.0 ? 1 : 2].at(p);
  });
}

const Reference truncated =
    each_pair([](Number x, Number y) { return std::trunc(x.real() / y.real()); });

// Blocks of [2, 3] on [2, 3, 4, 2], with a row of zeros above and two columns after.
Number blocks_in_batch(const Arrays& in, const Position& p) {
  const std::int64_t place = p[0] / 2, row = 2 * p[1] + place / 3 - 1,
                     column = 3 * p[2] + place % 3;
  return row < 0 || column >= 4 ? 0 : in[0].at({p[0] % 2, row, column, p[3]});
}

Position blocks_from_batch(const Position& p) {
  const std::int64_t row = p[1] + 1, column = p[2];
  return {(row % 2 * 3 + column % 3) * 2 + p[0], row / 2, column / 3, p[3]};
}

const Reference unchanged = each([](Number x) { return x; });

const Rows rows({
    {"SpaceToBatchND",
     "",
     "",
     {{{2, 3, 4, 2}}, indices({2}, {2, 3}), indices({2, 2}, {1, 0, 0, 2})},
     {},
     computed({12, 2, 2, 2}, blocks_in_batch)},
    {"SpaceToBatchND",
     "",
     "",
     {{{1, 4}}},
     {{"block_shape", List{2}}, {"paddings", List{0, 0}}},
     moved({2, 2},
           [](const Position& p) {
             return Position{0, 2 * p[1] + p[0]};
           })},
    {"BatchToSpaceND",
     "",
     "",
     {{{12, 2, 2, 2}}},
     {{"block_shape", List{2, 3}}, {"crops", List{1, 0, 0, 2}}},
     moved({2, 3, 4, 2}, blocks_from_batch)},
    {"Selu", "", "selu", {{{3, 4}}}, {}, each([](Number x) {
       return 1.0507009873554805 * (x.real() > 0 ? x : 1.6732632423543772 * (std::exp(x) - 1.0));
     })},
    {"Softsign", "", "nn.functional.softsign", {{{3, 4}, -4, 4}}, {}, each([](Number x) {
       return x / (1 + std::abs(x));
     })},
    {"Where",
     "argwhere",
     "nonzero",
     {{{2, 3}, 0, 0, none, {0, 1, 0, 1, 0, 1}}},
     {},
     listed({3, 2}, {0, 1, 1, 0, 1, 2})},
    {"EnsureShape", "", "", {{{2, 3}}}, {{"shape", List{-1, 3}}}, unchanged},
    {"CheckNumerics", "", "", {{{2, 3}}}, {{"message", std::string("x")}}, unchanged},
    {"ShapeN",
     "",
     "",
     {{{2, 3}}, {{4}}},
     {},
     [](const Arrays& in, DType dtype) {
       return Arrays{listed({2}, {2, 3})(in, dtype)[0], listed({1}, {4})(in, dtype)[0]};
     }},
    {"FusedBatchNormV2",
     "",
     "batch_norm",
     norm_inputs,
     {{"is_training", false}},
     batch_norm(false, 1e-4, 1)},
    {"BiasAdd", "add", "add", {{{2, 3, 4}}, {{4}}}, {}, biased(2)},
    {"BiasAdd", "", "", {{{2, 3, 4}}, {{3}}}, {{"data_format", std::string("NCHW")}}, biased(1)},
    {"DepthwiseConv2dNative",
     "",
     "conv2d",
     {{{1, 4, 5, 3}}, {{2, 2, 3, 2}}},
     {{"strides", List{1, 2, 2, 1}}, {"padding", std::string("VALID")}},
     computed({1, 2, 2, 6}, depthwise)},
    {"FusedBatchNormV3",
     "",
     "batch_norm",
     norm_inputs,
     {{"is_training", false}, {"epsilon", 0.1}},
     batch_norm(false, 0.1, 1)},
    {"FusedBatchNormV3", "", "", norm_inputs, {}, batch_norm(true, 1e-4, 1)},
    {"FusedBatchNormV3",
     "",
     "",
     norm_inputs,
     {{"exponential_avg_factor", 0.25}},
     batch_norm(true, 1e-4, 0.25)},
    {"Select",
     "where",
     "where",
     {{{2, 2}, 0, 0, boolean, {1, 0, 0, 1}}, {{2, 2}}, {{2, 2}}},
     {},
     selected(false)},
    {"Select", "", "", {{{2}, 0, 0, boolean, {1, 0}}, {{2, 2}}, {{2, 2}}}, {}, selected(true)},
    {"TruncateDiv", "", "div", {{{3, 4}, -20, 20}, {{4}, 2, 5}}, {}, truncated},
    {"TruncateDiv",
     "",
     "",
     {{{3, 4}, -20, 20}, {{4}, -5, -2}},
     {},
     truncated,
     {},
     1,
     {int8, int64, float64}},
    {"Concat",
     "concatenate",
     "cat",
     {indices({}, {1}), {{2, 1}}, {{2, 3}}},
     {},
     computed({2, 4},
              [](const Arrays& in, const Position& p) {
                return p[1] == 0 ? in[1].at(p) : in[2].at({p[0], p[1] - 1});
              })},
    {"IdentityN",
     "",
     "",
     {{{2, 3}}, {{4}}},
     {},
     [](const Arrays& in, DType /*unused*/) { return in; }},
    {"BroadcastArgs",
     "broadcast_shapes",
     "broadcast_shapes",
     {{{3}, 0, 0, none, {2, 1, 4}}, {{2}, 0, 0, none, {3, 1}}},
     {},
     listed({3}, {2, 3, 4})},
    {"Size", "size", "numel", {{{2, 3}}}, {}, listed({}, {6})},
    {"Rank", "ndim", "dim", {{{2, 3}}}, {}, listed({}, {2})},
});

}  // namespace
}  // namespace xtape::testing
