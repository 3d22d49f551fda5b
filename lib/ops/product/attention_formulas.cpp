// A masked weight is 0, and in every product here 0 times anything is 0. So what is masked reaches
// no derivative of any order, even if it is NaN or infinite.
#include "ops/product/attention_formulas.hpp"

#include <limits>

#include "ops/elementwise/elementwise_op.hpp"
#include "ops/terms.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/matmul.hpp"
#include "xtape/nn/softmax.hpp"
#include "xtape/reduction.hpp"

namespace xtape::detail {
namespace {

Tensor times(const Tensor& a, const Tensor& b, MatMulOptions options = {});

constexpr MatMulOptions first_transposed = {true, false}, second_transposed = {false, true};

// A product of stacks of matrices that leaves out each term with a factor of 0.
struct AbsorbingMatMul : Unlisted {
  static constexpr auto name = "AbsorbingMatMul";
  static constexpr auto calculus = Calculus::bilinear;
  static constexpr auto saved = saves::crosswise;
  bool transpose_a, transpose_b;

  void fields(Fields& field) {
    field("transpose_a", transpose_a);
    field("transpose_b", transpose_b);
  }
  Tensor batch(Batch& rows) const {
    const std::size_t rank = rows.result_shape().size();
    return run(*this, rows.aligned(0, rank), rows.aligned(1, rank));
  }

  Tensor forward(const Tensor& a, const Tensor& b) const {
    const auto product = [&](const Tensor& left, const Tensor& right) {
      return matmul(left, right, {transpose_a, transpose_b});
    };
    Tensor plain = packed(product(a, b));
    if (has_finite_sum(plain)) return plain;
    const auto pairs = [&](const Tensor& left, const Tensor& right) {
      return product(cast(left, float32), cast(right, float32)) > 0;
    };
    const Tensor finite_a = is_finite(a), finite_b = is_finite(b);
    return where(pairs(!finite_a, b != 0) || pairs(a != 0, !finite_b), plain,
                 product(where(finite_a, a, 0), where(finite_b, b, 0)));
  }

  void backward(Backward& step) const {
    const Tensor &a = step.input(0), &b = step.input(1), &grad = step.grad();
    if (step.needs(0)) {
      step.give(0, transpose_a ? times(b, grad, {transpose_b, true})
                               : times(grad, b, {false, !transpose_b}));
    }
    if (step.needs(1)) {
      step.give(1, transpose_b ? times(grad, a, {true, transpose_a})
                               : times(a, grad, {!transpose_a, false}));
    }
  }
};

Tensor times(const Tensor& a, const Tensor& b, MatMulOptions options) {
  return run(AbsorbingMatMul{{}, options.transpose_a, options.transpose_b}, a, b);
}

Tensor weights_of(const AttentionInputs& in, double scale) {
  constexpr double hidden = -std::numeric_limits<double>::infinity();
  Tensor scores = times(in.q * scale, in.k, second_transposed);
  Tensor allowed = in.mask;
  const auto allow_only = [&](const Tensor& some) {
    allowed = allowed.defined() ? logical_and(allowed, some) : some;
  };
  if (in.causal) allow_only(expand_dims(range(in.q.dim(-2)), 1) + in.offset >= range(in.k.dim(-2)));
  if (in.bias.defined()) {
    scores += in.bias;
    allow_only(scores != hidden);
  }
  if (!allowed.defined()) return nn::softmax(scores);
  // The softmax is NaN throughout for a query that sees a NaN, or sees nothing.
  const Tensor masked = where(allowed, scores, hidden);
  return where(allowed, nn::softmax(masked), 0);
}

}  // namespace

AttentionChange::AttentionChange(AttentionInputs inputs, AttentionParts direction)
    : in_(std::move(inputs)),
      direction_(std::move(direction)),
      scale_(attention_scale(in_.q.dim(-1))),
      weights_(weights_of(in_, scale_)) {
  const auto& [dq, dk, dv, dbias] = direction_;
  Tensor of_scores;
  if (dq.defined()) of_scores = times(dq * scale_, in_.k, second_transposed);
  if (dk.defined()) add_term_to(of_scores, times(in_.q, dk * scale_, second_transposed));
  if (dbias.defined()) add_term_to(of_scores, dbias);
  if (!of_scores.defined()) return;
  of_log_weights_ = centered(std::move(of_scores));
  of_weights_ = absorbing_multiply(weights_, of_log_weights_);
}

Tensor AttentionChange::centered(Tensor x) const {
  const Tensor mean = reduce_sum(absorbing_multiply(weights_, x), -1, true);
  return std::move(x) - mean;
}

Tensor AttentionChange::of_output() const {
  const auto& [dq, dk, dv, dbias] = direction_;
  Tensor change;
  if (of_weights_.defined()) change = times(of_weights_, in_.v);
  if (dv.defined()) add_term_to(change, times(weights_, dv));
  return change;
}

// The gradients are S k, S' q and W' grad, for the weights W and the scaled slopes S of the scores.
AttentionParts AttentionChange::of_gradients(const Tensor& grad, NeededParts needed) const {
  const auto& [dq, dk, dv, dbias] = direction_;
  AttentionParts change;
  if (needed[2] && of_weights_.defined()) change[2] = times(of_weights_, grad, first_transposed);
  if (!needed[0] && !needed[1] && !needed[bias_part]) return change;

  const Tensor scaled = grad * scale_;
  Tensor of_gains;
  if (of_weights_.defined()) {
    const Tensor gains = centered(times(scaled, in_.v, second_transposed));
    const Tensor slopes = absorbing_multiply(weights_, gains);
    if (needed[0] && dk.defined()) change[0] = times(slopes, dk);
    if (needed[1] && dq.defined()) change[1] = times(slopes, dq, first_transposed);
    of_gains = absorbing_multiply(of_log_weights_, gains);
  }
  if (dv.defined()) add_term_to(of_gains, times(scaled, dv, second_transposed));
  const Tensor of_slopes = absorbing_multiply(weights_, centered(std::move(of_gains)));
  if (needed[0]) add_term_to(change[0], times(of_slopes, in_.k));
  if (needed[1]) add_term_to(change[1], times(of_slopes, in_.q, first_transposed));
  if (needed[bias_part]) {
    Axes shared;
    for (const int axis : {-2, -1}) {
      if (in_.bias.dim(axis) == 1) shared.push_back(axis);
    }
    change[bias_part] = reduce_sum(of_slopes, shared, true) / scale_;
  }
  return change;
}

}  // namespace xtape::detail
