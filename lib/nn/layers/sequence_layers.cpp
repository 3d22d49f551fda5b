// The layers in which a position sees other positions.
#include <utility>

#include "nn/layers/initial_value.hpp"
#include "optim/settings.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/matmul.hpp"
#include "xtape/nn/attention.hpp"
#include "xtape/nn/dense.hpp"
#include "xtape/nn/layers.hpp"

namespace xtape::nn {

using namespace detail;

namespace {

std::int64_t checked_heads(std::int64_t width, std::int64_t heads) {
  if (width % at_least(1, "MultiHeadAttention", "heads", heads) != 0) {
    fail<ValueError>("MultiHeadAttention", "heads must divide the width, got ", heads, " and ",
                     width);
  }
  return heads;
}

// Between [..., time, heads, depth] and [..., heads, time, depth].
Tensor swap_time_and_heads(const Tensor& x) {
  Axes order;
  for (int axis = 0; axis < x.rank() - 3; ++axis) order.push_back(axis);
  for (const int from_end : {2, 3, 1}) order.push_back(x.rank() - from_end);
  return transpose(x, order);
}

Tensor split_heads(const Tensor& x, std::int64_t heads) {
  const Shape& shape = x.shape();
  const Shape positions = subshape(shape, 0, shape.size() - 1);
  return swap_time_and_heads(reshape(x, joined(positions, {heads, shape.back() / heads})));
}

Tensor merge_heads(const Tensor& x) {
  const Shape batch = subshape(x.shape(), 0, x.shape().size() - 3);
  return reshape(swap_time_and_heads(x), joined(batch, {x.dim(-2), x.dim(-3) * x.dim(-1)}));
}

constexpr std::int64_t gate_count = 4;

Tensor initial_gate_kernel(std::int64_t rows, std::int64_t units, const LSTMOptions& options) {
  const Shape shape = {rows, checked_size("LSTM", {gate_count, units})};
  return initial_value("LSTM", options.initializer, shape, options.dtype);
}

// An open forget gate lets gradients reach far back from the first step on.
Tensor initial_gate_bias(std::int64_t units, DType dtype) {
  const Tensor closed = zeros({units}, dtype);
  return concat(Tensors{closed, ones({units}, dtype), closed, closed}, 0);
}

void start_state(Tensor& part, const char* name, const Shape& shape, DType dtype) {
  if (!part.defined()) part = zeros(shape, dtype);
  if (part.shape() != shape) {
    fail<ShapeError>("LSTM", "the ", name, " state must be ", shape, ", got ", part.shape());
  }
}

}  // namespace

MultiHeadAttention::MultiHeadAttention(std::int64_t width, std::int64_t heads,
                                       MultiHeadAttentionOptions options)
    : Module("MultiHeadAttention"),
      heads_(checked_heads(width, heads)),
      causal_(options.causal),
      query_(add_module("query", Dense(width, width, {options.dtype}))),
      key_(add_module("key", Dense(width, width, {options.dtype}))),
      value_(add_module("value", Dense(width, width, {options.dtype}))),
      output_(add_module("output", Dense(width, width, {options.dtype}))) {}

Tensor MultiHeadAttention::operator()(const Tensor& x) const { return (*this)(x, x); }

Tensor MultiHeadAttention::operator()(const Tensor& x, const Tensor& memory,
                                      const Tensor& mask) const {
  for (const Tensor* sequence : {&x, &memory}) {
    check_defined("MultiHeadAttention", *sequence);
    if (sequence->rank() < 2) {
      fail<ShapeError>("MultiHeadAttention", "expected [..., time, width], got ",
                       sequence->shape());
    }
  }
  const Tensor queries = split_heads(query_(x), heads_);
  const Tensor keys = split_heads(key_(memory), heads_);
  const Tensor values = split_heads(value_(memory), heads_);
  return output_(merge_heads(attention(queries, keys, values, {causal_, mask})));
}

LSTM::LSTM(std::int64_t inputs, std::int64_t units, const LSTMOptions& options)
    : Module("LSTM"),
      kernel_(add_parameter("kernel", initial_gate_kernel(inputs, units, options))),
      recurrent_kernel_(
          add_parameter("recurrent_kernel", initial_gate_kernel(units, units, options))),
      bias_(add_parameter("bias", initial_gate_bias(units, options.dtype))) {}

Tensor LSTM::operator()(const Tensor& x) const { return run(x).outputs; }

LSTM::Result LSTM::run(const Tensor& x, State state) const {
  check_defined("LSTM", x);
  if (x.rank() != 3 || x.dim(2) != kernel_.dim(0)) {
    fail<ShapeError>("LSTM", "expected [batch, time, ", kernel_.dim(0), "], got ", x.shape());
  }
  const std::int64_t batch = x.dim(0), units = recurrent_kernel_.dim(0);
  start_state(state.hidden, "hidden", {batch, units}, kernel_.dtype());
  start_state(state.cell, "cell", {batch, units}, kernel_.dtype());
  if (x.dim(1) == 0) return {zeros({batch, 0, units}, kernel_.dtype()), std::move(state)};

  // The inputs' part of every position's gates is one large product, time first.
  const Tensors from_inputs = unstack(dense(transpose(x, {1, 0, 2}), kernel_, bias_));
  const Tensor recurrent_kernel = recurrent_kernel_;
  Tensors outputs;
  outputs.reserve(from_inputs.size());
  for (const Tensor& from_input : from_inputs) {
    const Tensors gates = split(from_input + matmul(state.hidden, recurrent_kernel), gate_count, 1);
    const Tensor &input = gates[0], &forget = gates[1], &candidate = gates[2], &output = gates[3];
    const Tensor kept = sigmoid(forget) * state.cell;
    state.cell = kept + sigmoid(input) * tanh(candidate);
    state.hidden = sigmoid(output) * tanh(state.cell);
    outputs.push_back(state.hidden);
  }
  return {stack(outputs, 1), std::move(state)};
}

}  // namespace xtape::nn
