// The activation functions.
#include <algorithm>
#include <limits>

#include "ops/elementwise/elementwise_op.hpp"
#include "ops/elementwise/slopes.hpp"
#include "xtape/nn/activations.hpp"

namespace xtape {
namespace detail {
namespace {

using kernels::activation_kernels;

struct Relu : UnaryOp<Relu> {
  static constexpr auto name = "Relu", function = "relu";
  static constexpr DTypeSet dtypes = reals;
  static constexpr auto saved = saves::outputs;

  static const auto& simd() { return activation_kernels().relu; }
  template <class T>
  static T formula(T x) {
    return std::max<T>(x, 0);
  }
  static const FloatKernels& simd_gradient() { return activation_kernels().relu_gradient; }
  static Tensor gradient(const Point& at) { return where(at.out > 0, at.grad, 0); }
  static Tensor curvature(const Tensor& /*out*/) { return {}; }
};

struct Relu6 : UnaryOp<Relu6> {
  static constexpr auto name = "Relu6", function = "relu6";
  static constexpr DTypeSet dtypes = reals;
  static constexpr auto saved = saves::outputs;

  static const auto& simd() { return activation_kernels().relu6; }
  template <class T>
  static T formula(T x) {
    return std::clamp<T>(x, 0, 6);
  }
  static const FloatKernels& simd_gradient() { return activation_kernels().relu6_gradient; }
  static Tensor gradient(const Point& at) { return where(at.out > 0 && at.out < 6, at.grad, 0); }
  static Tensor curvature(const Tensor& /*out*/) { return {}; }
};

// `alpha` is the kernels' last input.
struct Leaking : Op {
  static constexpr auto function = "leaky_relu";
  static constexpr auto calculus = Calculus::elementwise;
  static constexpr auto batching = Batching::elementwise;
  static constexpr DTypeSet dtypes = floats;
  static constexpr bool widens_halves = true;
  static constexpr auto saved = saves::input(0);
  double alpha = 0.2;

  void fields(Fields& field) { field("alpha", alpha, Fields::optional); }

  template <class... Rest>
  Tensor with_alpha(const FloatKernels& kernels, const Tensor& x, const Rest&... rest) const {
    const DType dtype = x.dtype();
    return map({function, kernel_for(kernels, dtype), dtype}, x, rest...,
               scalar_tensor(function, alpha, dtype));
  }
};

struct LeakyReluGrad : Leaking {
  static constexpr auto name = "LeakyReluGrad";

  Tensor forward(const Tensor& x, const Tensor& grad) const {
    return with_alpha(activation_kernels().leaky_relu_gradient, x, grad);
  }
  Tensor expand(const Tensors& in) const { return where(in[0] > 0, in[1], in[1] * alpha); }
  void backward(Backward& step) const;
};

struct LeakyRelu : Leaking {
  static constexpr auto name = "LeakyRelu";

  Tensor forward(const Tensor& x) const { return with_alpha(activation_kernels().leaky_relu, x); }
  Tensor expand(const Tensors& in) const { return where(in[0] > 0, in[0], in[0] * alpha); }
  void backward(Backward& step) const {
    step.give(0, run(LeakyReluGrad{*this}, step.input(0), step.grad()));
  }
};

void LeakyReluGrad::backward(Backward& step) const {
  step.cut(0, Erased<LeakyRelu>::def);
  if (step.needs(1)) step.give(1, run(*this, step.input(0), step.grad()));
}

struct Elu : UnaryOp<Elu> {
  static constexpr auto name = "Elu", function = "elu";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 0.3F;

  static const auto& simd() { return activation_kernels().elu; }
  static const FloatKernels& simd_gradient() { return activation_kernels().elu_gradient; }
  static Tensor gradient(const Point& at) { return at.chain(exp(where(at.x >= 0, 0, at.x))); }
  static Tensor curvature(const Tensor& x) {
    return exp(where(x >= 0, -std::numeric_limits<double>::infinity(), x));
  }
};

// The slope of x sigmoid(u), given x du/dx.
Tensor sigmoid_gate_slope(const Tensor& u, const Tensor& stretch) {
  return sigmoid(u) + mul_no_nan(stretch, sigmoid_slope(u));
}

struct Silu : UnaryOp<Silu> {
  static constexpr auto name = "Silu", function = "silu", alias = "Swish";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 0.4F;

  static const auto& simd() { return activation_kernels().silu; }
  static const FloatKernels& simd_gradient() { return activation_kernels().silu_gradient; }
  static Tensor gradient(const Point& at) { return at.chain(sigmoid_gate_slope(at.x, at.x)); }
  static Tensor curvature(const Tensor& x) {
    return mul_no_nan(2 + x * tanh(-0.5 * x), sigmoid_slope(x));
  }
};

struct Softplus : UnaryOp<Softplus> {
  static constexpr auto name = "Softplus", function = "softplus";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 0.7F;

  static const auto& simd() { return activation_kernels().softplus; }
  static const FloatKernels& simd_gradient() { return activation_kernels().softplus_gradient; }
  static Tensor gradient(const Point& at) { return at.chain(sigmoid(at.x)); }
  static Tensor curvature(const Tensor& x) { return sigmoid_slope(x); }
};

template <class D>
struct GeluForm : UnaryOp<D> {
  static constexpr auto function = "gelu";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 0.6F;
};

struct ExactGelu : GeluForm<ExactGelu> {
  static const auto& simd() { return activation_kernels().gelu; }
  static const FloatKernels& simd_gradient() { return activation_kernels().gelu_gradient; }
  static Tensor gradient(const Point& at) {
    const Tensor density = kernels::normal_peak * exp(-0.5 * square(at.x));
    return at.chain(0.5 * erfc(at.x * -0.7071067811865476) + mul_no_nan(at.x, density));
  }
  static Tensor curvature(const Tensor& x) {
    const Tensor squared = square(x);
    return mul_no_nan(2 - squared, exp(squared * -0.5) * kernels::normal_peak);
  }
};

struct TanhGelu : GeluForm<TanhGelu> {
  static const auto& simd() { return activation_kernels().tanh_gelu; }
  static const FloatKernels& simd_gradient() { return activation_kernels().tanh_gelu_gradient; }
  static Tensor gradient(const Point& at) {
    const Tensor cubic = kernels::tanh_gelu_cubic * pow(at.x, 3);
    const Tensor u = kernels::tanh_gelu_linear * at.x + cubic;
    return at.chain(sigmoid_gate_slope(u, u + 2 * cubic));
  }
  static Tensor curvature(const Tensor& x) {
    const Tensor cubic = kernels::tanh_gelu_cubic * square(x);
    const Tensor u = x * (kernels::tanh_gelu_linear + cubic),
                 rate = kernels::tanh_gelu_linear + 3 * cubic;
    return mul_no_nan(2 * rate + 6 * cubic + x * square(rate) * tanh(-0.5 * u), sigmoid_slope(u));
  }
};

struct Gelu : GeluForm<Gelu> {
  static constexpr auto name = "Gelu";
  bool approximate = false;

  void fields(Fields& field) { field("approximate", approximate, Fields::optional); }
  Tensor forward(const Tensor& x) const {
    return approximate ? TanhGelu::forward(x) : ExactGelu::forward(x);
  }
  void backward(Backward& step) const {
    approximate ? TanhGelu::backward(step) : ExactGelu::backward(step);
  }
};

}  // namespace

void list_activation_ops(OpList& ops) {
  ops.add<Relu, Relu6, LeakyRelu, Elu, Silu, Softplus, Gelu>();
}

}  // namespace detail

Tensor nn::relu(const Tensor& x) { return run(detail::Relu{}, x); }
Tensor nn::relu6(const Tensor& x) { return run(detail::Relu6{}, x); }
Tensor nn::elu(const Tensor& x) { return run(detail::Elu{}, x); }
Tensor nn::silu(const Tensor& x) { return run(detail::Silu{}, x); }
Tensor nn::softplus(const Tensor& x) { return run(detail::Softplus{}, x); }
Tensor nn::leaky_relu(const Tensor& x, double alpha) {
  return run(detail::LeakyRelu{{{}, alpha}}, x);
}
Tensor nn::gelu(const Tensor& x, bool approximate) { return run(detail::Gelu{{}, approximate}, x); }

}  // namespace xtape
