#include "kernels/simd/map_loops.hpp"
#include "kernels/simd/math.hpp"

namespace xtape::kernels::XTAPE_ISA {
namespace {

using math::at_least;
using math::at_most;
using math::keep;
using math::mul_no_nan;
using math::pick;

// A gate is exactly 0 or 1 this far out, so clamping to it spares a product of 0 and infinity.
constexpr int saturated = 1000;

template <class T>
Batch<T> clamped(Batch<T> x) {
  return at_most(at_least(x, -saturated), saturated);
}

template <class T>
Batch<T> relu(Batch<T> x) {
  return at_least(x, 0);
}

template <class T>
Batch<T> relu_gradient(Batch<T> out, Batch<T> grad) {
  return keep(out > 0, grad);
}

template <class T>
Batch<T> relu6(Batch<T> x) {
  return at_most(relu(x), 6);
}

template <class T>
Batch<T> relu6_gradient(Batch<T> out, Batch<T> grad) {
  return keep((out > 0) & (out < 6), grad);
}

template <class T>
Batch<T> leaky_relu(Batch<T> x, Batch<T> alpha) {
  return pick(x > 0, x, x * alpha);
}

template <class T>
Batch<T> leaky_relu_gradient(Batch<T> x, Batch<T> grad, Batch<T> alpha) {
  return pick(x > 0, grad, mul_no_nan(alpha, grad));
}

template <class T>
Batch<T> elu(Batch<T> x) {
  return pick(x >= 0, x, math::expm1_moderate(at_least(x, -40)));
}

template <class T>
Batch<T> elu_gradient(Batch<T> x, Batch<T> grad) {
  return mul_no_nan(math::exp_nonpositive(at_most(x, 0)), grad);
}

template <class T>
Batch<T> silu(Batch<T> x) {
  return at_least(x, -saturated) / (1 + math::exp(negated(x)));
}

// The slope of x sigmoid(u), given x du/dx.
template <class T>
Batch<T> sigmoid_gate_slope(Batch<T> u, Batch<T> stretch) {
  const Batch<T> odds = math::exp_nonpositive(math::negative_abs(u));
  const Batch<T> greater = 1 / (1 + odds), lesser = odds * greater;
  return mul_add(lesser * stretch, greater, pick(u < 0, lesser, greater));
}

template <class T>
Batch<T> silu_gradient(Batch<T> x, Batch<T> grad) {
  return mul_no_nan(sigmoid_gate_slope(x, clamped(x)), grad);
}

template <class T>
Batch<T> softplus(Batch<T> x) {
  const Batch<T> e = math::exp_nonpositive(math::negative_abs(x));
  const Batch<T> sum = e + 1;
  return relu(x) + math::Binade<T>(sum).log((e - (sum - 1)) / sum);
}

template <class T>
Batch<T> softplus_gradient(Batch<T> x, Batch<T> grad) {
  return mul_no_nan(math::sigmoid(x), grad);
}

// gelu is relu less a dip, |x| times the normal distribution's mass beyond |x|. The dip and its
// slope are each a bell times a tame factor, so they keep their digits however small they are.
template <class T>
Batch<T> bell(Batch<T> x) {
  return math::exp_nonpositive(x * x * T{-0.5});
}

// |x|, up to where the bell is 0.
template <class T>
Batch<T> distance(Batch<T> x) {
  return at_most(math::abs(x), math::by_type<T>(13.3, 37.7));
}

template <class T>
Batch<T> dip_factor(Batch<T> x) {
  const Batch<T> share = distance(x) / (distance(x) + 4);
  return math::polynomial(share - T{0.375}, coefficients::normal_tail) * share;
}

template <class T>
Batch<T> dip_slope_factor(Batch<T> x) {
  const Batch<T> size = distance(x), inverse = 1 / (size + 4);
  return mul_add(math::polynomial(mul_add(size, inverse, T{-0.375}), coefficients::normal_tail),
                 inverse, size * static_cast<T>(-normal_peak));
}

template <class T>
Batch<T> gelu(Batch<T> factor, Batch<T> x) {
  return mul_add(negated(factor), bell(x), relu(x)) | math::sign_bit(x);
}

template <class T>
Batch<T> gelu_gradient(Batch<T> factor, Batch<T> x, Batch<T> grad) {
  const Batch<T> dip_slope = factor * bell(x);
  return mul_no_nan(pick(x < 0, dip_slope, 1 - dip_slope), grad);
}

// x (linear + order * cubic x^2): the gate's argument, or for order 3 its slope times x.
template <int order, class T>
Batch<T> gelu_cubic(Batch<T> x) {
  return x *
         mul_add(x * x, static_cast<T>(order * tanh_gelu_cubic), static_cast<T>(tanh_gelu_linear));
}

template <class T>
Batch<T> tanh_gelu(Batch<T> x) {
  return at_least(x, -saturated) / (1 + math::exp(negated(gelu_cubic<1>(x))));
}

template <class T>
Batch<T> tanh_gelu_gradient(Batch<T> x, Batch<T> grad) {
  return mul_no_nan(sigmoid_gate_slope(gelu_cubic<1>(x), gelu_cubic<3>(clamped(x))), grad);
}

// The loss and its gradient are written around the label that the logit's sign predicts, so that
// nothing large cancels.
template <class T>
Batch<T> miss(Batch<T> label, Batch<T> logit) {
  return keep(logit > 0, 1) - label;
}

template <class T>
Batch<T> sigmoid_loss(Batch<T> label, Batch<T> logit) {
  const Batch<T> odds = math::exp_nonpositive(math::negative_abs(logit));
  return mul_no_nan(logit, miss(label, logit)) + math::log1p(odds);
}

template <class T>
Batch<T> sigmoid_loss_gradient(Batch<T> label, Batch<T> logit, Batch<T> grad) {
  const Batch<T> odds = math::exp_nonpositive(math::negative_abs(logit));
  const Batch<T> doubt = odds / (odds + 1);
  return mul_no_nan(miss(label, logit) + pick(logit > 0, negated(doubt), doubt), grad);
}

constexpr ActivationKernels make_table() {
  ActivationKernels table{};
  table.relu = XTAPE_FLOAT_KERNELS(relu);
  table.relu6 = XTAPE_FLOAT_KERNELS(relu6);
  table.leaky_relu = XTAPE_FLOAT_KERNELS(leaky_relu);
  table.elu = XTAPE_INTERLEAVED_KERNELS(elu);
  table.silu = XTAPE_INTERLEAVED_KERNELS(silu);
  table.softplus = XTAPE_FLOAT_KERNELS(softplus);
  table.gelu = XTAPE_TWO_PASS_KERNELS(1, dip_factor, gelu);
  table.tanh_gelu = XTAPE_INTERLEAVED_KERNELS(tanh_gelu);
  table.relu_gradient = XTAPE_FLOAT_KERNELS(relu_gradient);
  table.relu6_gradient = XTAPE_FLOAT_KERNELS(relu6_gradient);
  table.leaky_relu_gradient = XTAPE_FLOAT_KERNELS(leaky_relu_gradient);
  table.elu_gradient = XTAPE_INTERLEAVED_KERNELS(elu_gradient);
  table.silu_gradient = XTAPE_INTERLEAVED_KERNELS(silu_gradient);
  table.softplus_gradient = XTAPE_FLOAT_KERNELS(softplus_gradient);
  table.gelu_gradient = XTAPE_TWO_PASS_KERNELS(2, dip_slope_factor, gelu_gradient);
  table.tanh_gelu_gradient = XTAPE_INTERLEAVED_KERNELS(tanh_gelu_gradient);
  table.sigmoid_loss = XTAPE_FLOAT_KERNELS(sigmoid_loss);
  table.sigmoid_loss_gradient = XTAPE_FLOAT_KERNELS(sigmoid_loss_gradient);
  return table;
}

}  // namespace

const ActivationKernels& activation_kernels() {
  static constexpr ActivationKernels table = make_table();
  return table;
}

}  // namespace xtape::kernels::XTAPE_ISA
