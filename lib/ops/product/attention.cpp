#include "xtape/nn/attention.hpp"

#include <algorithm>
#include <functional>

#include "dispatch/op.hpp"
#include "ops/casts.hpp"
#include "ops/product/attend.hpp"
#include "ops/product/attention_formulas.hpp"
#include "ops/terms.hpp"
#include "xtape/array.hpp"

namespace xtape {
namespace detail {
namespace {

Shape leading_dimensions(const Tensor& x) {
  return subshape(x.shape(), 0, static_cast<std::size_t>(std::max(x.rank() - 2, 0)));
}

void check_fits_scores(const char* what, const Tensor& x, std::int64_t queries, std::int64_t keys) {
  const auto fits = [&](int axis, std::int64_t length) {
    return x.rank() < -axis || x.dim(axis) == 1 || x.dim(axis) == length;
  };
  if (x.defined() && !(fits(-2, queries) && fits(-1, keys))) {
    fail<ShapeError>(attention_function, what, " of shape ", x.shape(),
                     " does not broadcast to [..., ", queries, ", ", keys, "]");
  }
}

// The attributes. An op's first inputs are its parts: q, k, v and any bias. Any mask is its last.
struct Form {
  bool causal;
  std::int64_t offset;
  bool has_bias;

  int parts() const { return has_bias ? 4 : 3; }

  void fields(Fields& field) {
    field("causal", causal);
    field("offset", offset);
    field("has_bias", has_bias);
  }

  // Of an op with `others` inputs between its parts and its mask. Halves are widened.
  AttentionInputs operands(const Tensors& in, int others) const {
    constexpr auto function = attention_function;
    const Tensor &q = in[0], &k = in[1], &v = in[2];
    const Tensor bias = has_bias ? in[bias_part] : Tensor();
    const Tensor mask = static_cast<int>(in.size()) > parts() + others ? in.back() : Tensor();
    check_same_dtype(function, q, k, "q and k");
    check_same_dtype(function, q, v, "q and v");
    if (has_bias) check_same_dtype(function, q, bias, "q and the bias");
    if (mask.defined()) check_dtype(function, mask.dtype(), booleans, "the mask's dtype");
    if (q.rank() < 2 || k.rank() < 2 || v.rank() < 2 || q.dim(-1) != k.dim(-1) ||
        k.dim(-2) != v.dim(-2)) {
      fail<ShapeError>(function,
                       "expected q [..., queries, depth], k [..., keys, depth] and v [..., keys, "
                       "width], got ",
                       q.shape(), ", ", k.shape(), " and ", v.shape());
    }
    check_fits_scores("a bias", bias, q.dim(-2), k.dim(-2));
    check_fits_scores("a mask", mask, q.dim(-2), k.dim(-2));
    Shape batch = leading_dimensions(q);
    for (const Tensor* other : {&k, &v, &bias, &mask}) {
      if (other->defined()) batch = broadcast_shapes(function, batch, leading_dimensions(*other));
    }
    return {widened(q),
            widened(k),
            widened(v),
            has_bias ? widened(bias) : bias,
            mask,
            causal,
            std::min(offset, k.dim(-2)),
            batch};
  }

  NeededParts needed_by(const Backward& step) const {
    return {step.needs(0), step.needs(1), step.needs(2), has_bias && step.needs(bias_part)};
  }

  AttentionParts direction_of(const Tensor* tangents) const {
    AttentionParts direction;
    for (int i = 0; i < parts(); ++i) {
      if (tangents[i].defined()) direction[i] = widened(tangents[i]);
    }
    return direction;
  }
};

Tensors saved_inputs(const Recorded& op) {
  Tensors inputs;
  for (int i = 0; i < op.input_count(); ++i) inputs.push_back(op.input(i));
  return inputs;
}

// The leading dimensions of the inputs broadcast, so a shared one is never repeated.
Tensors aligned_inputs(const Batch& rows) {
  Tensors inputs;
  for (std::size_t i = 0; i < rows.input_count(); ++i) {
    inputs.push_back(rows.aligned(i, rows.result_shape().size()));
  }
  return inputs;
}

// Gives the wanted gradients of the parts, in their order. After the parts it takes the gradient of
// the output and Attention's two outputs, and all the leading dimensions broadcast. Attention's
// outputs only spare it work: its derivatives in the parts account for them.
struct AttentionGrad : Unlisted, Form {
  static constexpr auto name = "AttentionGrad";
  static constexpr auto calculus = Calculus::general;
  static constexpr auto saved = saves::inputs;
  static constexpr int others = 3;
  NeededParts wanted;

  void fields(Fields& field) {
    Form::fields(field);
    for (const bool each : wanted) field.identity(each);
  }
  Tensors batch(Batch& rows) const { return run(*this, aligned_inputs(rows)); }

  Tensors forward(const Tensors& in) const {
    AttentionInputs inputs = operands(in, others);
    const Tensor &grad = in[parts()], &output = in[parts() + 1], &softmaxes = in[parts() + 2];
    for (const Tensor* other : {&grad, &output, &softmaxes}) {
      inputs.batch = broadcast_shapes(function, inputs.batch, leading_dimensions(*other));
    }
    Tensors outputs;
    for (Tensor& gradient : attention_gradients(inputs, {output, softmaxes}, grad, wanted)) {
      if (gradient.defined()) outputs.push_back(std::move(gradient));
    }
    return outputs;
  }

  // Second derivatives are symmetric, so what flows back is a direction to move the inputs in.
  void backward(Backward& step) const {
    AttentionParts direction;
    for (int i = 0, output = 0; i < parts(); ++i) {
      if (wanted[i]) direction[i] = step.grad(output++);
    }
    const AttentionChange change(operands(saved_inputs(step), others), direction);
    if (step.needs(parts())) step.give(parts(), change.of_output());
    AttentionParts grads = change.of_gradients(step.input(parts()), needed_by(step));
    for (int i = 0; i < parts(); ++i) {
      if (grads[i].defined()) step.give(i, std::move(grads[i]));
    }
  }

  Tensors tangent(const Recorded& op, const Tensor* tangents) const {
    Tensors results(op.output_count());
    if (tangents[parts()].defined()) {
      Tensors inputs = saved_inputs(op);
      inputs[parts()] = tangents[parts()];
      results = run(*this, inputs);
    }
    if (std::none_of(tangents, tangents + parts(), std::mem_fn(&Tensor::defined))) return results;
    const AttentionParts changes =
        AttentionChange(operands(saved_inputs(op), others), direction_of(tangents))
            .of_gradients(op.input(parts()), wanted);
    for (int i = 0, output = 0; i < parts(); ++i) {
      if (!wanted[i]) continue;
      if (changes[i].defined()) {
        add_term_to(results[output], broadcast_to(changes[i], op.output_shape(output)));
      }
      ++output;
    }
    return results;
  }
};

// The outputs are the members of Attended, of which the second is never a half, and is only for
// AttentionGrad to read.
struct Attention : Op, Form {
  static constexpr auto name = "Attention";
  static constexpr auto function = attention_function;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = floats;
  static constexpr auto saved = saves::inputs | saves::outputs;
  static constexpr std::uint8_t own_outputs = 1;

  Tensors batch(Batch& rows) const { return run(*this, aligned_inputs(rows)); }

  Tensors forward(const Tensors& in) const {
    Attended attended = attend(operands(in, 0));
    return {in_dtype(std::move(attended.output), in[0].dtype()), std::move(attended.softmaxes)};
  }

  void backward(Backward& step) const {
    Tensors inputs = saved_inputs(step);
    inputs.insert(inputs.begin() + parts(), {step.grad(0), step.output(0), step.output(1)});
    for (int i = 0; i < parts() + AttentionGrad::others; ++i) inputs[i] = widened(inputs[i]);
    Tensors grads = run(AttentionGrad{{}, *this, needed_by(step)}, inputs);
    for (int i = 0, output = 0; i < parts(); ++i) {
      if (step.needs(i)) step.give(i, in_dtype(std::move(grads[output++]), step.input_dtype(i)));
    }
  }

  Tensor tangent(const Recorded& op, const Tensor* tangents) const {
    const AttentionChange change(operands(saved_inputs(op), 0), direction_of(tangents));
    return in_dtype(change.of_output(), op.output_dtype());
  }

  static Tensors call(const Call& call) {
    const bool biased = call.flag("has_bias");
    const std::size_t count = biased ? 4 : 3;
    call.expect_inputs(count, count + 1);
    return {nn::attention(
        call.input(0), call.input(1), call.input(2),
        {call.flag("causal"), call.inputs().size() > count ? call.input(count) : Tensor(),
         call.integer("offset", 0), biased ? call.input(bias_part) : Tensor(),
         call.flag("grouped")})};
  }
};

// A group's heads become an axis of their own, along which k and v broadcast. If each has just one
// query that sees every key, they become the queries of one head, which reads its keys once.
Tensor attend_in_groups(const Form& form, Tensors in) {
  const Tensor q = in[0], k = in[1], v = in[2];
  for (const Tensor* x : {&q, &k, &v}) check_defined(attention_function, *x);
  if (q.rank() < 3 || k.rank() < 3 || v.rank() < 3 || k.dim(-3) != v.dim(-3) || k.dim(-3) == 0 ||
      q.dim(-3) % k.dim(-3) != 0) {
    fail<ShapeError>(attention_function, "the heads of k and v, along axis -3, must be as many as ",
                     "each other and divide those of q, got ", q.shape(), ", ", k.shape(), " and ",
                     v.shape());
  }
  const std::int64_t heads = q.dim(-3), groups = k.dim(-3);
  const bool as_queries = q.dim(-2) == 1 && (!form.causal || form.offset >= k.dim(-2) - 1);
  for (std::size_t i = 0; i < in.size(); ++i) {
    Tensor& x = in[i];
    const bool is_key_or_value = i == 1 || i == 2;
    if (i > 2) check_fits_scores("a bias or a mask", x, q.dim(-2), k.dim(-2));
    if (is_key_or_value || x.rank() < 3 || x.dim(-3) == 1) {
      if (!as_queries && x.rank() >= 3) x = expand_dims(x, -3);
      continue;
    }
    if (x.dim(-3) != heads) {
      fail<ShapeError>(attention_function, "a bias or a mask of shape ", x.shape(),
                       " does not broadcast to ", heads, " heads");
    }
    Shape shape = joined(subshape(x.shape(), 0, x.shape().size() - 3), {groups, heads / groups});
    if (!as_queries) shape.push_back(x.dim(-2));
    x = reshape(x, joined(shape, {x.dim(-1)}));
  }
  const Tensor result =
      run(Attention{{}, as_queries ? Form{false, 0, form.has_bias} : form}, in)[0];
  const Shape batch = subshape(result.shape(), 0, result.shape().size() - (as_queries ? 3 : 4));
  return reshape(result, joined(batch, {heads, q.dim(-2), v.dim(-1)}));
}

}  // namespace

void list_attention_ops(OpList& ops) { ops.add<Attention>(); }

}  // namespace detail

Tensor nn::attention(const Tensor& q, const Tensor& k, const Tensor& v,
                     const AttentionOptions& options) {
  using namespace detail;
  if (options.offset < 0 || (options.offset > 0 && !options.causal)) {
    fail<ValueError>(attention_function,
                     "an offset must not be negative, and goes with causal, got ", options.offset);
  }
  const Form form = {options.causal, options.offset, options.bias.defined()};
  Tensors inputs = {q, k, v};
  if (form.has_bias) {
    inputs.push_back(options.bias);
    while (inputs.back().rank() < 2) inputs.back() = expand_dims(inputs.back(), 0);
  }
  if (options.mask.defined()) inputs.push_back(options.mask);
  if (options.grouped) return attend_in_groups(form, std::move(inputs));
  return run(Attention{{}, form}, inputs)[0];
}

}  // namespace xtape
