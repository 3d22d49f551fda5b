#include "xtape/nn/attention.hpp"

#include "dispatch/op.hpp"
#include "ops/casts.hpp"
#include "ops/product/attend.hpp"
#include "ops/product/attention_formulas.hpp"
#include "ops/terms.hpp"
#include "xtape/array.hpp"

namespace xtape {
namespace detail {
namespace {

constexpr auto attention_function = "nn::attention";

Shape leading_dimensions(const Tensor& x) {
  return subshape(x.shape(), 0, static_cast<std::size_t>(std::max(x.rank() - 2, 0)));
}

AttentionInputs checked_inputs(const Tensor& q, const Tensor& k, const Tensor& v,
                               const Tensor& mask, bool causal) {
  constexpr auto function = attention_function;
  check_same_dtype(function, q, k, "q and k");
  check_same_dtype(function, q, v, "q and v");
  if (q.rank() < 2 || k.rank() < 2 || v.rank() < 2 || q.dim(-1) != k.dim(-1) ||
      k.dim(-2) != v.dim(-2)) {
    fail<ShapeError>(function,
                     "expected q [..., queries, depth], k [..., keys, depth] and v [..., keys, "
                     "width], got ",
                     q.shape(), ", ", k.shape(), " and ", v.shape());
  }
  if (mask.defined()) {
    check_dtype(function, mask.dtype(), booleans, "the mask's dtype");
    const auto fits = [&](int axis, std::int64_t length) {
      return mask.rank() < -axis || mask.dim(axis) == 1 || mask.dim(axis) == length;
    };
    if (!fits(-2, q.dim(-2)) || !fits(-1, k.dim(-2))) {
      fail<ShapeError>(function, "a mask of shape ", mask.shape(), " does not broadcast to [..., ",
                       q.dim(-2), ", ", k.dim(-2), "]");
    }
  }
  Shape batch = leading_dimensions(q);
  for (const Tensor* other : {&k, &v, &mask}) {
    if (other->defined()) batch = broadcast_shapes(function, batch, leading_dimensions(*other));
  }
  return {q, k, v, mask, causal, batch};
}

// The operands of a recorded op whose inputs start with q, k and v, and may have a mask at `mask`.
AttentionInputs saved_inputs(const Recorded& op, int mask, bool causal) {
  return checked_inputs(widened(op.input(0)), widened(op.input(1)), widened(op.input(2)),
                        op.input_count() > mask ? op.input(mask) : Tensor(), causal);
}

// The leading dimensions of the inputs broadcast, so a shared one is never repeated.
Tensors aligned_inputs(const Batch& rows) {
  Tensors inputs;
  for (std::size_t i = 0; i < rows.input_count(); ++i) {
    inputs.push_back(rows.aligned(i, rows.result_shape().size()));
  }
  return inputs;
}

// Gives the wanted gradients of q, k and v, in that order. It takes those three, the gradient of
// the output, Attention's two outputs and perhaps a mask, whose leading dimensions all broadcast.
// Attention's outputs only spare it work: its derivatives in q, k and v account for them.
struct AttentionGrad : Unlisted {
  static constexpr auto name = "AttentionGrad";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs;
  bool causal;
  unsigned wanted;  // bit i: the gradient of input i

  bool wants(int input) const { return ((wanted >> input) & 1) != 0; }

  void fields(Fields& field) {
    field("causal", causal);
    field.identity(wanted);
  }
  Tensors batch(Batch& rows) const { return run(*this, aligned_inputs(rows)); }

  Tensors forward(const Tensors& in) const {
    AttentionInputs inputs =
        checked_inputs(in[0], in[1], in[2], in.size() > 6 ? in[6] : Tensor(), causal);
    for (const int other : {3, 4, 5}) {
      inputs.batch = broadcast_shapes(function, inputs.batch, leading_dimensions(in[other]));
    }
    Tensors outputs;
    for (Tensor& gradient :
         attention_gradients(inputs, {in[4], in[5]}, in[3], {wants(0), wants(1), wants(2)})) {
      if (gradient.defined()) outputs.push_back(std::move(gradient));
    }
    return outputs;
  }

  // Second derivatives are symmetric, so what flows back is a direction to move the inputs in.
  void backward(Backward& step) const {
    AttentionParts direction;
    for (int i = 0, output = 0; i < 3; ++i) {
      if (wants(i)) direction[i] = step.grad(output++);
    }
    const AttentionChange change(saved_inputs(step, 6, causal), direction);
    if (step.needs(3)) step.give(3, change.of_output());
    AttentionParts grads =
        change.of_gradients(step.input(3), {step.needs(0), step.needs(1), step.needs(2)});
    for (int i = 0; i < 3; ++i) {
      if (grads[i].defined()) step.give(i, std::move(grads[i]));
    }
  }

  Tensors tangent(const Recorded& op, const Tensor* tangents) const {
    Tensors results(op.output_count());
    if (tangents[3].defined()) {
      Tensors inputs;
      for (int i = 0; i < op.input_count(); ++i) inputs.push_back(op.input(i));
      inputs[3] = tangents[3];
      results = run(*this, inputs);
    }
    if (!tangents[0].defined() && !tangents[1].defined() && !tangents[2].defined()) return results;
    const AttentionParts changes =
        AttentionChange(saved_inputs(op, 6, causal), {tangents[0], tangents[1], tangents[2]})
            .of_gradients(op.input(3), {wants(0), wants(1), wants(2)});
    for (int i = 0, output = 0; i < 3; ++i) {
      if (!wants(i)) continue;
      if (changes[i].defined()) {
        add_term_to(results[output], broadcast_to(changes[i], op.output_shape(output)));
      }
      ++output;
    }
    return results;
  }
};

// The inputs are q, k, v and perhaps a mask. The outputs are the members of Attended, of which the
// second is never a half, and is only for AttentionGrad to read.
struct Attention : Op {
  static constexpr auto name = "Attention";
  static constexpr auto function = attention_function;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = floats;
  static constexpr auto saved = saves::inputs | saves::outputs;
  static constexpr std::uint8_t own_outputs = 1;
  bool causal;

  void fields(Fields& field) { field("causal", causal); }
  Tensors batch(Batch& rows) const { return run(*this, aligned_inputs(rows)); }

  Tensors forward(const Tensors& in) const {
    AttentionInputs inputs =
        checked_inputs(in[0], in[1], in[2], in.size() > 3 ? in[3] : Tensor(), causal);
    for (Tensor* operand : {&inputs.q, &inputs.k, &inputs.v}) *operand = widened(*operand);
    Attended attended = attend(inputs);
    return {in_dtype(std::move(attended.output), in[0].dtype()), std::move(attended.softmaxes)};
  }

  void backward(Backward& step) const {
    Tensors inputs = {step.input(0), step.input(1),  step.input(2),
                      step.grad(0),  step.output(0), step.output(1)};
    for (Tensor& input : inputs) input = widened(input);
    if (step.input_count() > 3) inputs.push_back(step.input(3));
    unsigned wanted = 0;
    for (int i = 0; i < 3; ++i) wanted |= step.needs(i) ? 1U << i : 0;
    Tensors grads = run(AttentionGrad{{}, causal, wanted}, inputs);
    for (int i = 0, output = 0; i < 3; ++i) {
      if (step.needs(i)) step.give(i, in_dtype(std::move(grads[output++]), step.input_dtype(i)));
    }
  }

  Tensor tangent(const Recorded& op, const Tensor* tangents) const {
    AttentionParts direction;
    for (int i = 0; i < 3; ++i) {
      if (tangents[i].defined()) direction[i] = widened(tangents[i]);
    }
    return in_dtype(AttentionChange(saved_inputs(op, 3, causal), direction).of_output(),
                    op.output_dtype());
  }

  static Tensors call(const Call& call) {
    call.expect_inputs(3, 4);
    return {run(Attention{{}, call.flag("causal")}, call.inputs())[0]};
  }
};

}  // namespace

void list_attention_ops(OpList& ops) { ops.add<Attention>(); }

}  // namespace detail

Tensor nn::attention(const Tensor& q, const Tensor& k, const Tensor& v,
                     const AttentionOptions& options) {
  Tensors inputs = {q, k, v};
  if (options.mask.defined()) inputs.push_back(options.mask);
  return detail::run(detail::Attention{{}, options.causal}, inputs)[0];
}

}  // namespace xtape
