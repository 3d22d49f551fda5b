// The activation functions.
#include <algorithm>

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
  static Tensor gradient(const Point& at) {
    if (at.can_fuse) return at.fused(activation_kernels().relu_gradient, at.out);
    return where(at.out > 0, at.grad, 0);
  }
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
  static Tensor gradient(const Point& at) {
    if (at.can_fuse) return at.fused(activation_kernels().relu6_gradient, at.out);
    return where(at.out > 0 && at.out < 6, at.grad, 0);
  }
};

struct LeakyRelu : Op {
  static constexpr auto name = "LeakyRelu", function = "leaky_relu";
  static constexpr auto calculus = Calculus::elementwise;
  static constexpr DTypeSet dtypes = floats;
  static constexpr auto saved = saves::inputs;
  static constexpr bool widens_halves = true;
  double alpha;

  template <class... Inputs>
  Tensor with_alpha(const FloatKernels& kernels, const Tensor& x, const Inputs&... rest) const {
    const DType dtype = x.dtype();
    return map({function, kernel_for(kernels, dtype), dtype}, x, rest...,
               scalar_tensor(function, alpha, dtype));
  }
  Tensor forward(const Tensor& x) const { return with_alpha(activation_kernels().leaky_relu, x); }
  void backward(Backward& step) const {
    const Tensor &x = step.input(0), &grad = step.grad();
    if (is_recording() || is_half(x.dtype())) return step.give(0, where(x > 0, grad, grad * alpha));
    step.give(0, with_alpha(activation_kernels().leaky_relu_gradient, x, grad));
  }
  Attrs attributes() const { return {{"alpha", alpha}}; }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 1);
    return {nn::leaky_relu(call.input(0), call.real("alpha", 0.2))};
  }
};

struct Elu : UnaryOp<Elu> {
  static constexpr auto name = "Elu", function = "elu";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 0.3F;

  static const auto& simd() { return activation_kernels().elu; }
  static Tensor gradient(const Point& at) {
    if (at.can_fuse) return at.fused(activation_kernels().elu_gradient, at.x, nanoseconds_each);
    return at.chain(exp(where(at.x >= 0, 0, at.x)));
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
  static Tensor gradient(const Point& at) {
    if (at.can_fuse) return at.fused(activation_kernels().silu_gradient, at.x, nanoseconds_each);
    return at.chain(sigmoid_gate_slope(at.x, at.x));
  }
};

struct Softplus : UnaryOp<Softplus> {
  static constexpr auto name = "Softplus", function = "softplus";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 0.7F;

  static const auto& simd() { return activation_kernels().softplus; }
  static Tensor gradient(const Point& at) {
    if (at.can_fuse)
      return at.fused(activation_kernels().softplus_gradient, at.x, nanoseconds_each);
    return at.chain(sigmoid(at.x));
  }
};

template <class D>
struct GeluForm : UnaryOp<D> {
  static constexpr auto function = "gelu";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 0.6F;
};

struct ExactGelu : GeluForm<ExactGelu> {
  static const auto& simd() { return activation_kernels().gelu; }
  static Tensor gradient(const Point& at) {
    if (at.can_fuse) return at.fused(activation_kernels().gelu_gradient, at.x, nanoseconds_each);
    const Tensor density = kernels::normal_peak * exp(-0.5 * square(at.x));
    return at.chain(0.5 * erfc(at.x * -0.7071067811865476) + mul_no_nan(at.x, density));
  }
};

struct TanhGelu : GeluForm<TanhGelu> {
  static const auto& simd() { return activation_kernels().tanh_gelu; }
  static Tensor gradient(const Point& at) {
    if (at.can_fuse)
      return at.fused(activation_kernels().tanh_gelu_gradient, at.x, nanoseconds_each);
    const Tensor cubic = kernels::tanh_gelu_cubic * pow(at.x, 3);
    const Tensor u = kernels::tanh_gelu_linear * at.x + cubic;
    return at.chain(sigmoid_gate_slope(u, u + 2 * cubic));
  }
};

struct Gelu : GeluForm<Gelu> {
  static constexpr auto name = "Gelu";
  bool approximate;

  Tensor forward(const Tensor& x) const {
    return approximate ? TanhGelu::forward(x) : ExactGelu::forward(x);
  }
  void backward(Backward& step) const {
    differentiate(step, approximate ? TanhGelu::gradient : ExactGelu::gradient);
  }
  Attrs attributes() const { return {{"approximate", approximate}}; }
  static Tensors call(const Call& call) {
    call.expect_inputs(1, 1);
    return {nn::gelu(call.input(0), call.flag("approximate"))};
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
  return run(detail::LeakyRelu{{}, alpha}, x);
}
Tensor nn::gelu(const Tensor& x, bool approximate) { return run(detail::Gelu{{}, approximate}, x); }

}  // namespace xtape
