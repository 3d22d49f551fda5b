// A tape would transpose the recurrent kernel at each position, and add a whole matrix to its
// gradient. This op's rule does the first once, and makes the second one long product.
#include "nn/layers/lstm_scan.hpp"

#include "dispatch/op.hpp"
#include "ops/casts.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/matmul.hpp"

namespace xtape::detail {
namespace {

using std::int64_t;

Tensor swap_first_axes(const Tensor& x) {
  Axes order = {1, 0};
  for (int axis = 2; axis < x.rank(); ++axis) order.push_back(axis);
  return transpose(x, order);
}

Tensor sigmoid_slope(const Tensor& y) { return y - y * y; }
Tensor tanh_slope(const Tensor& y) { return 1 - y * y; }

struct LstmScan : Unlisted {
  static constexpr auto name = "LSTMScan", function = "LSTM";
  static constexpr auto calculus = Calculus::general;
  enum Input : std::uint8_t { from_inputs, kernel, first_hidden, first_cell, is_real };
  enum Output : std::uint8_t { hiddens, cells, gates };  // the last is [4 time, batch, units]
  static constexpr auto saved =
      saves::input(kernel) | saves::input(first_hidden) | saves::input(first_cell) | saves::outputs;
  bool reversed;

  void fields(Fields& field) { field("reversed", reversed); }

  // The position that comes `turn`th.
  int64_t position(int64_t turn, int64_t time) const { return reversed ? time - 1 - turn : turn; }

  // It is written in ops, and lets `vmap`'s rows lie between time and the batch.
  Tensors forward(const Tensors& in) const {
    const int64_t time = in[from_inputs].dim(0);
    Tensor hidden = in[first_hidden], cell = in[first_cell];
    Tensors all_hidden(time), all_cells(time), all_gates(4 * time);
    for (int64_t turn = 0; turn < time; ++turn) {
      const int64_t t = position(turn, time);
      const Tensors sums = split(matmul(hidden, in[kernel]) + in[from_inputs][t], 4, -1);
      Tensor* gate = &all_gates[4 * t];
      for (int i = 0; i < 4; ++i) gate[i] = i == 2 ? tanh(sums[i]) : sigmoid(sums[i]);
      const Tensor &input = gate[0], &forget = gate[1], &candidate = gate[2], &output = gate[3];
      const auto if_real = [&](const Tensor& next, const Tensor& last) {
        return in.size() > is_real ? where(in[is_real][t], next, last) : next;
      };
      all_cells[t] = cell = if_real(forget * cell + input * candidate, cell);
      all_hidden[t] = hidden = if_real(tanh(cell) * output, hidden);
    }
    return {stack(all_hidden), stack(all_cells), stack(all_gates)};
  }

  Tensors batch(Batch& rows) const {
    Tensors in = {swap_first_axes(rows.mapped(from_inputs)), rows[kernel],
                  rows.mapped(first_hidden), rows.mapped(first_cell)};
    if (rows.input_count() > is_real) in.push_back(swap_first_axes(rows.mapped(is_real)));
    Tensors results = forward(in);
    for (Tensor& result : results) result = swap_first_axes(result);
    return results;
  }

  void backward(Backward& step) const {
    const Tensor all_cells = conjugated(step.output(cells)),
                 all_gates = conjugated(step.output(gates));
    const Tensor start = conjugated(step.input(first_cell));
    const Tensor adjoint = contiguous(transpose(conjugated(step.input(kernel))));
    const int64_t time = all_cells.dim(0);
    const auto with_grad = [&](Tensor sum, Output output, int64_t index) {
      if (step.grad(output).defined()) sum += step.grad(output)[index];
      return sum;
    };
    Tensor of_hidden = zeros_like(start), of_cell = of_hidden;
    Tensors of_sums(time);
    for (int64_t turn = time; turn-- > 0;) {
      const int64_t t = position(turn, time);
      of_hidden = with_grad(std::move(of_hidden), hiddens, t);
      of_cell = with_grad(std::move(of_cell), cells, t);
      Tensor past_hidden, past_cell;  // what passes by padding
      if (step.input_count() > is_real) {
        const Tensor real = step.input(is_real)[t];
        past_hidden = where(real, 0, of_hidden);
        past_cell = where(real, 0, of_cell);
        of_hidden = where(real, of_hidden, 0);
        of_cell = where(real, of_cell, 0);
      }
      const Tensor gate[] = {all_gates[4 * t], all_gates[4 * t + 1], all_gates[4 * t + 2],
                             all_gates[4 * t + 3]};
      const auto& [input, forget, candidate, output] = gate;
      const Tensor shown = tanh(all_cells[t]);
      const Tensor last_cell = turn == 0 ? start : all_cells[position(turn - 1, time)];
      of_cell += tanh_slope(shown) * output * of_hidden;
      Tensors parts = {of_cell * candidate, of_cell * last_cell, of_cell * input,
                       of_hidden * shown};
      for (int i = 0; i < 4; ++i) {
        parts[i] = with_grad(std::move(parts[i]), gates, 4 * t + i) *
                   (i == 2 ? tanh_slope(gate[i]) : sigmoid_slope(gate[i]));
      }
      of_sums[t] = concat(parts, 1);
      of_hidden = matmul(of_sums[t], adjoint);
      of_cell *= forget;
      if (past_hidden.defined()) {
        of_hidden += past_hidden;
        of_cell += past_cell;
      }
    }
    const Tensor of_all = stack(std::exchange(of_sums, {}));
    if (step.needs(kernel)) step.give(kernel, of_kernel(step, of_all));
    if (step.needs(from_inputs)) step.give(from_inputs, of_all);
    if (step.needs(first_hidden)) step.give(first_hidden, std::move(of_hidden));
    if (step.needs(first_cell)) step.give(first_cell, std::move(of_cell));
  }

  // Each position's gates met the hidden state of the one before.
  Tensor of_kernel(const Recorded& op, const Tensor& of_sums) const {
    const Tensor &all = op.output(hiddens), start = expand_dims(op.input(first_hidden), 0);
    const Tensor met =
        reversed ? concat({all(Slice{1}), start}, 0) : concat({start, all(Slice{0, -1})}, 0);
    const int64_t count = all.dim(0) * all.dim(1);
    return matmul(reshape(conjugated(met), {count, all.dim(2)}),
                  reshape(of_sums, {count, of_sums.dim(2)}), {true});
  }
};

}  // namespace

nn::LSTM::State lstm_scan(const Tensor& from_inputs, const Tensor& recurrent_kernel,
                          const nn::LSTM::State& start, bool reversed, const Tensor& is_real) {
  Tensors inputs = {from_inputs, recurrent_kernel, start.hidden, start.cell};
  if (is_real.defined()) inputs.push_back(is_real);
  const Tensors outputs = run(LstmScan{{}, reversed}, inputs);
  return {outputs[LstmScan::hiddens], outputs[LstmScan::cells]};
}

}  // namespace xtape::detail
