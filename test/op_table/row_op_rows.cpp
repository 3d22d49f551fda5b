// Rows for softmax, the cross-entropies, layer normalization and pooling.
#include <algorithm>
#include <cmath>

#include "op_table/op_case.hpp"

namespace xtape::testing {
namespace {

// The sum of `term` over the positions that differ from `at` only along `axis`.
Number sum_along(const Array& x, Position at, std::size_t axis,
                 const std::function<Number(const Position&)>& term) {
  Number total;
  for (at[axis] = 0; at[axis] < x.shape[axis]; ++at[axis]) total += term(at);
  return total;
}

Number log_probability(const Array& logits, const Position& at, std::size_t axis) {
  const auto odds = [&](const Position& other) { return std::exp(logits.at(other)); };
  return logits.at(at) - std::log(sum_along(logits, at, axis, odds));
}

OpCase softmax_row(bool is_log, std::int64_t axis) {
  const auto reference = [=](const Arrays& in, DType) -> Arrays {
    return {Array(in[0].shape, [&](const Position& at) {
      const Number logarithm = log_probability(in[0], at, axis);
      return is_log ? logarithm : std::exp(logarithm);
    })};
  };
  return {is_log ? "LogSoftmax" : "Softmax",
          "",
          is_log ? "log_softmax" : "softmax",
          {{{3, 11}}},
          {{"axis", axis}},
          reference};
}

// Each loss, and its gradient in the logits.
Arrays cross_entropy(const Array& logits, const Array& labels) {
  const auto label = [&](const Position& at) { return labels.at(at); };
  const auto term = [&](const Position& at) { return -label(at) * log_probability(logits, at, 1); };
  return {Array({logits.shape[0]},
                [&](const Position& at) {
                  return sum_along(logits, {at[0], 0}, 1, term);
                }),
          Array(logits.shape, [&](const Position& at) {
            return std::exp(log_probability(logits, at, 1)) * sum_along(labels, at, 1, label) -
                   label(at);
          })};
}

Arrays dense_cross_entropy(const Arrays& in, DType /*dtype*/) {
  return cross_entropy(in[0], in[1]);
}

Arrays sparse_cross_entropy(const Arrays& in, DType /*dtype*/) {
  return cross_entropy(in[0], Array(in[0].shape, [&](const Position& at) {
                         return in[1].at({at[0]}) == static_cast<double>(at[1]) ? 1.0 : 0.0;
                       }));
}

Number sigmoid_cross_entropy(Number logit, Number label) {
  const Number probability = 1.0 / (1.0 + std::exp(-logit));
  return -label * std::log(probability) - (1.0 - label) * std::log(1.0 - probability);
}

Arrays layer_norm(const Arrays& in, DType /*dtype*/) {
  const Array& x = in[0];
  const auto count = static_cast<double>(x.shape[1]);
  return {Array(x.shape, [&](const Position& at) {
    const Number mean = sum_along(x, at, 1, [&](const Position& i) { return x.at(i) / count; });
    const Number variance =
        sum_along(x, at, 1, [&](const Position& i) { return std::norm(x.at(i) - mean) / count; });
    return (x.at(at) - mean) / std::sqrt(variance + 0.01) * in[1].at({at[1]}) + in[2].at({at[1]});
  })};
}

// A square window, with `before` rows and columns of padding in front and `outputs` results a side.
OpCase pooling_row(bool is_max, const Position& shape, std::int64_t window, std::int64_t stride,
                   const std::string& padding, std::int64_t before, std::int64_t outputs) {
  const auto reference = [=](const Arrays& in, DType) -> Arrays {
    return {Array({shape[0], outputs, outputs, shape[3]}, [&](const Position& at) {
      double greatest = -HUGE_VAL, total = 0, count = 0;
      for_each_position({window, window}, [&](const Position& tap) {
        const std::int64_t row = at[1] * stride + tap[0] - before;
        const std::int64_t column = at[2] * stride + tap[1] - before;
        if (std::min(row, column) < 0 || row >= shape[1] || column >= shape[2]) return;
        const double value = in[0].at({at[0], row, column, at[3]}).real();
        greatest = std::max(greatest, value);
        total += value;
        ++count;
      });
      return is_max ? greatest : total / count;
    })};
  };
  return {is_max ? "MaxPool" : "AvgPool",
          "",
          is_max ? "max_pool2d" : "avg_pool2d",
          {{shape, -50, 50}},
          {{"ksize", Position{1, window, window, 1}},
           {"strides", Position{1, stride, stride, 1}},
           {"padding", padding}},
          reference};
}

const Rows rows({
    softmax_row(false, 1),
    softmax_row(false, 0),
    softmax_row(true, 1),
    softmax_row(true, 0),
    {"SoftmaxCrossEntropyWithLogits",
     "",
     "cross_entropy",
     {{{2, 11}}, {{2, 11}, 0, 0.3}},
     {},
     dense_cross_entropy},
    {"SparseSoftmaxCrossEntropyWithLogits",
     "",
     "cross_entropy",
     {{{3, 11}}, indices({3}, {10, 0, 4})},
     {},
     sparse_cross_entropy},
    {"SigmoidCrossEntropyWithLogits",
     "",
     "binary_cross_entropy_with_logits",
     {{{3, 5}, -4, 4}, {{5}, 0, 1}},
     {},
     each_pair(sigmoid_cross_entropy)},
    {"LayerNorm", "", "layer_norm", {{{3, 11}}, {{11}}, {{11}}}, {{"epsilon", 0.01}}, layer_norm},
    pooling_row(true, {1, 2, 2, 9}, 2, 2, "VALID", 0, 1),
    pooling_row(true, {2, 3, 3, 2}, 3, 2, "SAME", 1, 2),
    pooling_row(false, {1, 2, 2, 9}, 2, 2, "VALID", 0, 1),
    pooling_row(false, {2, 3, 3, 2}, 3, 2, "SAME", 1, 2),
});

}  // namespace
}  // namespace xtape::testing
