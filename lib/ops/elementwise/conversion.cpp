// The ops that keep the values and change their identity, layout or dtype, and the parts of complex
// numbers.
#include "ops/casts.hpp"
#include "ops/elementwise/elementwise_op.hpp"

namespace xtape {
namespace detail {
namespace {

struct Unchanging : Op {
  static constexpr auto calculus = Calculus::linear;
  static constexpr auto batching = Batching::elementwise;

  static Tensor forward(const Tensor& x) { return detail::alias(x); }
  static void backward(Backward& step) { step.give(0, step.spend_grad()); }
  static Region region(const Shape& input, const Shape& /*output*/) { return whole(input); }
};

struct Identity : Unchanging {
  static constexpr auto name = "Identity", function = "identity";
};

struct StopGradient : Unchanging {
  static constexpr auto name = "StopGradient", function = "stop_gradient";
  static constexpr auto calculus = Calculus::cut;
};

struct Contiguous : Unchanging {
  static constexpr auto name = "Contiguous", function = "contiguous";

  static Tensor forward(const Tensor& x) { return packed(x); }
};

struct Cast : Op {
  static constexpr auto name = "Cast", function = "cast";
  static constexpr auto calculus = Calculus::linear;
  static constexpr auto batching = Batching::elementwise;
  DType to;

  void fields(Fields& field) { field("DstT", to); }
  Tensor forward(const Tensor& x) const {
    if (static_cast<int>(to) >= dtype_count)
      fail<TypeError>(function, "expected one of the twelve dtypes, got number ",
                      static_cast<int>(to));
    return converted(x, to);
  }
  static void backward(Backward& step) { step.give(0, cast(step.grad(), step.input_dtype(0))); }
};

// An op that is linear over the reals, and whose kernels are for complex numbers only.
template <class D>
struct PartOp : UnaryOp<D> {
  static constexpr DTypeSet dtypes = numbers;
  static constexpr auto calculus = Calculus::linear;
  static constexpr auto saved = saves::nothing;

  static MapKernel kernel(DType dtype) { return kernel_for(D::complex_simd(), dtype); }
  static Tensor of_real(const Tensor& x) { return detail::alias(x); }
  static Tensor forward(const Tensor& x) {
    return is_complex(x.dtype()) ? D::evaluator()(x) : D::of_real(x);
  }
};

struct Real : PartOp<Real> {
  static constexpr auto name = "Real", function = "real";
  static constexpr auto yields = Yields::real_part;

  static const auto& complex_simd() { return complex_arithmetic().real; }
  static void backward(Backward& step) { step.give(0, cast(step.grad(), step.input_dtype(0))); }
};

struct Imag : PartOp<Imag> {
  static constexpr auto name = "Imag", function = "imag";
  static constexpr auto yields = Yields::real_part;

  static const auto& complex_simd() { return complex_arithmetic().imag; }
  static Tensor of_real(const Tensor& x) { return zeros_as(x); }
  static void backward(Backward& step) {
    step.give(0, is_complex(step.input_dtype(0)) ? complex(0, step.grad()) : zeros_as(step.grad()));
  }
};

struct Conj : PartOp<Conj> {
  static constexpr auto name = "Conj", function = "conj";

  static const auto& complex_simd() { return complex_arithmetic().conj; }
  static void backward(Backward& step) { step.give(0, conj(step.grad())); }
};

struct Complex : Op {
  static constexpr auto name = "Complex", function = "complex";
  static constexpr auto calculus = Calculus::linear;
  static constexpr auto batching = Batching::elementwise;
  static constexpr DTypeSet dtypes = wide_floats;

  static Tensor forward(const Tensor& real, const Tensor& imag) {
    check_same_dtype(function, real, imag, "real and imag");
    const DType dtype = complex_dtype(real.dtype());
    return map({function, kernel_for(complex_arithmetic().from_parts, dtype), dtype, 0.3F}, real,
               imag);
  }
  static void backward(Backward& step) {
    if (step.needs(0)) step.give(0, real(step.grad()));
    if (step.needs(1)) step.give(1, imag(step.grad()));
  }
};

}  // namespace

void list_conversion_ops(OpList& ops) {
  ops.add<Identity, StopGradient, Contiguous, Cast, Real, Imag, Conj, Complex>();
}

}  // namespace detail

Tensor identity(const Tensor& x) { return run(detail::Identity{}, x); }
Tensor stop_gradient(const Tensor& x) { return run(detail::StopGradient{}, x); }
Tensor contiguous(const Tensor& x) { return run(detail::Contiguous{}, x); }
Tensor cast(const Tensor& x, DType dtype) { return run(detail::Cast{{}, dtype}, x); }
Tensor real(const Tensor& x) { return run(detail::Real{}, x); }
Tensor imag(const Tensor& x) { return run(detail::Imag{}, x); }
Tensor conj(const Tensor& x) { return run(detail::Conj{}, x); }
Tensor complex(const Operand& real, const Operand& imag) {
  return detail::run_binary<detail::Complex>(real, imag);
}

}  // namespace xtape
