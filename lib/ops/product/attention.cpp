#include "xtape/nn/attention.hpp"

#include <limits>

#include "autodiff/op.hpp"
#include "ops/casts.hpp"
#include "ops/product/attend.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/matmul.hpp"
#include "xtape/nn/softmax.hpp"
#include "xtape/reduction.hpp"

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

// All the weights at once, in recordable ops.
Tensor weights_of(const AttentionInputs& in) {
  const Tensor scores = matmul(in.q, in.k, {false, true}) * attention_scale(in.q.dim(-1));
  Tensor allowed = in.mask;
  if (in.causal) {
    const Tensor earlier = expand_dims(range(in.q.dim(-2)), 1) >= range(in.k.dim(-2));
    allowed = allowed.defined() ? logical_and(allowed, earlier) : earlier;
  }
  if (!allowed.defined()) return nn::softmax(scores);
  // A query that sees nothing gets equal scores, so that no NaN arises to be hidden.
  const Tensor sees = allowed.rank() == 0 ? allowed : reduce_any(allowed, -1, true);
  const Tensor masked = where(allowed, scores, -std::numeric_limits<double>::infinity());
  return where(sees, nn::softmax(where(sees, masked, 0)), 0);
}

AttentionGradients recordable_gradients(const AttentionInputs& in, const Tensor& grad,
                                        const bool (&needed)[3]) {
  const Tensor weights = weights_of(in);
  AttentionGradients out;
  if (needed[2]) out.of[2] = matmul(weights, grad, {true, false});
  if (!needed[0] && !needed[1]) return out;
  const Tensor of_weights = matmul(grad, in.v, {false, true});
  const Tensor of_scores = weights * (of_weights - reduce_sum(weights * of_weights, -1, true)) *
                           attention_scale(in.q.dim(-1));
  if (needed[0]) out.of[0] = matmul(of_scores, in.k);
  if (needed[1]) out.of[1] = matmul(of_scores, in.q, {true, false});
  return out;
}

// The inputs are q, k, v and perhaps a mask.
struct Attention : Op {
  static constexpr auto name = "Attention";
  static constexpr auto function = attention_function;
  static constexpr auto calculus = Calculus::general;
  static constexpr auto dtypes = floats;
  static constexpr auto widens_halves = true;
  static constexpr auto saved = saves::inputs | saves::outputs;
  bool causal;
  mutable Tensor softmaxes = {};  // `forward` leaves it here, and a tape keeps it with the op

  Tensor forward(const Tensors& inputs) const {
    const Tensor mask = inputs.size() > 3 ? inputs[3] : Tensor();
    Attended attended = attend(checked_inputs(inputs[0], inputs[1], inputs[2], mask, causal));
    softmaxes = std::move(attended.softmaxes);
    return std::move(attended.output);
  }
  void backward(Backward& step) const {
    const DType dtype = step.grad().dtype();
    const AttentionInputs inputs =
        checked_inputs(widened(step.input(0)), widened(step.input(1)), widened(step.input(2)),
                       step.input_count() > 3 ? step.input(3) : Tensor(), causal);
    const bool needed[] = {step.needs(0), step.needs(1), step.needs(2)};
    AttentionGradients grads =
        is_recording() ? recordable_gradients(inputs, widened(step.grad()), needed)
                       : attention_gradients(inputs, {widened(step.output()), softmaxes},
                                             widened(step.grad()), needed);
    for (int i = 0; i < 3; ++i) {
      if (needed[i]) step.give(i, in_dtype(std::move(grads.of[i]), dtype));
    }
  }
  Attrs attributes() const { return {{"causal", causal}}; }
  static Tensors call(const Call& call) {
    call.expect_inputs(3, 4);
    return {run(Attention{{}, call.flag("causal")}, call.inputs())};
  }
};

}  // namespace

void list_attention_ops(OpList& ops) { ops.add<Attention>(); }

}  // namespace detail

Tensor nn::attention(const Tensor& q, const Tensor& k, const Tensor& v,
                     const AttentionOptions& options) {
  Tensors inputs = {q, k, v};
  if (options.mask.defined()) inputs.push_back(options.mask);
  return detail::run(detail::Attention{{}, options.causal}, inputs);
}

}  // namespace xtape
