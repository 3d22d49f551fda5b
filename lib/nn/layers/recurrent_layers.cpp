// LSTM, GRU and stacks of them. Inside, time is the first axis.
#include <utility>

#include "nn/layers/initial_value.hpp"
#include "nn/layers/lstm_scan.hpp"
#include "nn/layers/module_access.hpp"
#include "optim/settings.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/nn/dense.hpp"
#include "xtape/nn/dropout.hpp"
#include "xtape/nn/layers.hpp"

namespace xtape::nn {

using namespace detail;

namespace {

using State = LSTM::State;

Tensor initial_kernel(const char* layer, std::int64_t rows, std::int64_t gates, std::int64_t units,
                      const LSTMOptions& options) {
  return initial_value(layer, options.initializer, {rows, checked_size(layer, {gates, units})},
                       options.dtype);
}

// An open forget gate lets gradients reach far back from the first step on.
Tensor initial_lstm_bias(std::int64_t units, DType dtype) {
  const Tensor closed = zeros({units}, dtype);
  return concat(Tensors{closed, ones({units}, dtype), closed, closed}, 0);
}

Tensor swap_batch_and_time(const Tensor& x) { return transpose(x, {1, 0, 2}); }

// The weights of an LSTM or a GRU, as they are now.
class Weights {
 public:
  Weights(const Module& layer, Cell cell)
      : cell_(cell),
        kernel_(layer.variable("kernel")),
        recurrent_kernel_(layer.variable("recurrent_kernel")),
        bias_(layer.variable("bias")),
        recurrent_bias_(cell == Cell::gru ? layer.variable("recurrent_bias").value() : Tensor()) {}

  Tensor time_first(const char* layer, const Tensor& x) const {
    check_defined(layer, x);
    if (x.rank() != 3 || x.dim(2) != kernel_.dim(0)) {
      fail<ShapeError>(layer, "expected [batch, time, ", kernel_.dim(0), "], got ", x.shape());
    }
    return swap_batch_and_time(x);
  }

  // The state with zeros for what is undefined. Its parts are [leading..., units].
  State started(const char* layer, State state, const Shape& leading) const {
    const Shape shape = joined(leading, {units()});
    const auto start = [&](Tensor& part, const char* name) {
      if (!part.defined()) part = zeros(shape, kernel_.dtype());
      if (part.shape() != shape) {
        fail<ShapeError>(layer, "the ", name, " state must be ", shape, ", got ", part.shape());
      }
    };
    start(state.hidden, "hidden");
    if (cell_ == Cell::lstm) {
      start(state.cell, "cell");
    } else if (state.cell.defined()) {
      fail<ValueError>(layer, "a GRU has no cell state, got one of shape ", state.cell.shape());
    }
    return state;
  }

  // Where `is_real`, [time, batch, 1], is false, the state passes by and the output is 0.
  LSTM::Result unroll(const Tensor& x, State state, bool reversed = false,
                      const Tensor& is_real = {}) const {
    const std::int64_t time = x.dim(0);
    if (time == 0) return {zeros({0, x.dim(1), units()}, kernel_.dtype()), std::move(state)};
    // The inputs' part of every position's gates is one large product.
    const Tensor from_inputs = dense(x, kernel_, bias_);
    const State all = cell_ == Cell::lstm
                          ? lstm_scan(from_inputs, recurrent_kernel_, state, reversed, is_real)
                          : State{gru_scan(from_inputs, state.hidden, reversed, is_real), {}};
    const std::int64_t last = reversed ? 0 : time - 1;
    return {is_real.defined() ? where(is_real, all.hidden, 0) : all.hidden,
            {all.hidden[last], cell_ == Cell::lstm ? all.cell[last] : Tensor()}};
  }

 private:
  std::int64_t units() const { return recurrent_kernel_.dim(0); }

  // As `lstm_scan`.
  Tensor gru_scan(const Tensor& from_inputs, Tensor hidden, bool reversed,
                  const Tensor& is_real) const {
    Tensors steps = unstack(from_inputs);
    const auto time = static_cast<std::int64_t>(steps.size());
    for (std::int64_t turn = 0; turn < time; ++turn) {
      const std::int64_t t = reversed ? time - 1 - turn : turn;
      const Tensors given = split(steps[t], 3, 1);
      const Tensors recalled = split(dense(hidden, recurrent_kernel_, recurrent_bias_), 3, 1);
      const Tensor reset = sigmoid(given[0] + recalled[0]),
                   update = sigmoid(given[1] + recalled[1]);
      const Tensor candidate = tanh(reset * recalled[2] + given[2]);
      const Tensor next = (hidden - candidate) * update + candidate;
      steps[t] = hidden = is_real.defined() ? where(is_real[t], next, hidden) : next;
    }
    return stack(steps);
  }

  Cell cell_;
  Tensor kernel_, recurrent_kernel_, bias_, recurrent_bias_;
};

LSTM::Result run_layer(const Module& layer, Cell cell, const Tensor& x, State state) try {
  const char* name = layer.kind().c_str();
  const Weights weights(layer, cell);
  const Tensor steps = weights.time_first(name, x);
  LSTM::Result result = weights.unroll(steps, weights.started(name, std::move(state), {x.dim(0)}));
  result.outputs = contiguous(swap_batch_and_time(result.outputs));
  return result;
} catch (const Error& error) {
  rethrow_from(layer, error);
}

// [time, batch, 1]: whether each position lies within its example's length.
Tensor within_lengths(const Tensor& lengths, std::int64_t time, std::int64_t batch) {
  check_dtype("Recurrent", lengths.dtype(), integers, "the lengths' dtype");
  if (lengths.shape() != Shape{batch}) {
    fail<ShapeError>("Recurrent", "expected a length for each of ", batch, " examples, got shape ",
                     lengths.shape());
  }
  try {
    // An op does the check, so that a recording holds for any lengths.
    const Tensor checked = gather(range(time + 1), lengths);
    return reshape(range(time), {time, 1, 1}) < expand_dims(checked, 1);
  } catch (const ValueError& error) {
    fail<ValueError>("Recurrent", "each length must be from 0 to ", time, " (", error.what(), ')');
  }
}

}  // namespace

LSTM::LSTM(std::int64_t inputs, std::int64_t units, const LSTMOptions& options) : Module("LSTM") {
  add_parameter("kernel", initial_kernel("LSTM", inputs, 4, units, options));
  add_parameter("recurrent_kernel", initial_kernel("LSTM", units, 4, units, options));
  add_parameter("bias", initial_lstm_bias(units, options.dtype));
}

Tensor LSTM::operator()(const Tensor& x) const { return run(x).outputs; }

LSTM::Result LSTM::run(const Tensor& x, State state) const {
  return run_layer(*this, Cell::lstm, x, std::move(state));
}

GRU::GRU(std::int64_t inputs, std::int64_t units, const LSTMOptions& options) : Module("GRU") {
  add_parameter("kernel", initial_kernel("GRU", inputs, 3, units, options));
  add_parameter("recurrent_kernel", initial_kernel("GRU", units, 3, units, options));
  add_parameter("bias", zeros({3 * units}, options.dtype));
  add_parameter("recurrent_bias", zeros({3 * units}, options.dtype));
}

Tensor GRU::operator()(const Tensor& x) const { return run(x).outputs; }

GRU::Result GRU::run(const Tensor& x, const Tensor& state) const {
  const LSTM::Result result = run_layer(*this, Cell::gru, x, {state, {}});
  return {result.outputs, result.state.hidden};
}

Recurrent::Recurrent(Cell cell, std::int64_t inputs, std::int64_t units,
                     const RecurrentOptions& options)
    : Module("Recurrent"),
      cell_(cell),
      directions_(options.bidirectional ? 2 : 1),
      dropout_(below_one("Recurrent", "dropout", options.dropout)) {
  const LSTMOptions each = {options.dtype, options.initializer};
  for (int layer = 0; layer < at_least(1, "Recurrent", "layers", options.layers); ++layer) {
    const std::int64_t width = layer == 0 ? inputs : static_cast<std::int64_t>(directions_) * units;
    for (std::size_t direction = 0; direction < directions_; ++direction) {
      const Module made =
          cell == Cell::lstm ? Module(LSTM(width, units, each)) : Module(GRU(width, units, each));
      layers_.push_back(add_module(text('l', layer, direction == 0 ? "" : "_reverse"), made));
    }
  }
}

Tensor Recurrent::operator()(const Tensor& x, const Tensor& lengths) const {
  return run(x, {}, lengths).outputs;
}

LSTM::Result Recurrent::run(const Tensor& x, const State& state, const Tensor& lengths) const try {
  const Weights first(layers_.at(0), cell_);
  Tensor steps = first.time_first("Recurrent", x), is_real;
  const auto count = static_cast<std::int64_t>(layers_.size());
  const State starts = first.started("Recurrent", state, {count, x.dim(0)});
  if (lengths.defined()) {
    is_real = within_lengths(lengths, x.dim(1), x.dim(0));
    steps = where(is_real, steps, 0);  // or a NaN there would reach the kernel's gradient
  }
  Tensors hiddens, cells, directions;
  for (std::int64_t i = 0; i < count; ++i) {
    const State start = {starts.hidden[i], cell_ == Cell::lstm ? starts.cell[i] : Tensor()};
    const LSTM::Result result =
        Weights(layers_[i], cell_).unroll(steps, start, !directions.empty(), is_real);
    hiddens.push_back(result.state.hidden);
    cells.push_back(result.state.cell);
    directions.push_back(result.outputs);
    if (directions.size() < directions_) continue;
    steps = concat(std::exchange(directions, {}), 2);
    if (i + 1 < count && dropout_ > 0 && training()) steps = dropout(steps, dropout_);
  }
  return {swap_batch_and_time(steps),
          {stack(hiddens), cell_ == Cell::lstm ? stack(cells) : Tensor()}};
} catch (const Error& error) {
  rethrow_from(*this, error);
}

}  // namespace xtape::nn
