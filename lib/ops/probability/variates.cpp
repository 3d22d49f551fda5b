// Variates as functions of their seeds and parameters, so that they batch and compile as any
// elementwise op does.
#include "kernels/variates.hpp"
#include "ops/elementwise/elementwise_op.hpp"
#include "ops/probability/probability.hpp"

namespace xtape::detail {
namespace {

template <auto variate, std::size_t... i>
void variate_kernel(void* out, std::int64_t count, const void* const* inputs, unsigned scalars) {
  const auto place = [&](std::size_t input, std::int64_t at) {
    return ((scalars >> input) & 1) != 0 ? 0 : at;
  };
  for (std::int64_t at = 0; at < count; ++at) {
    static_cast<double*>(out)[at] =
        variate(static_cast<const std::int64_t*>(inputs[0])[place(0, at)],
                static_cast<const double*>(inputs[i])[place(i, at)]...);
  }
}

/// Input 0 holds the seeds, and those numbered `i` the float64 parameters.
template <auto variate, std::size_t... i>
struct VariateOp : Unlisted {
  template <std::size_t>
  using Parameter = const Tensor&;

  static constexpr auto function = "sample";
  static constexpr auto calculus = Calculus::cut;
  static constexpr auto batching = Batching::elementwise;

  static Tensor forward(const Tensor& seeds, Parameter<i>... parameters) {
    return map({function, &variate_kernel<variate, i...>, float64, 50}, seeds, parameters...);
  }
};

struct LogGammaVariate : VariateOp<&kernels::log_gamma_variate, 1> {
  static constexpr auto name = "LogGammaVariate";
  static constexpr auto calculus = Calculus::elementwise;
  static constexpr auto saved = saves::inputs | saves::outputs;

  // The variate moves so that its quantile stays the same.
  static void backward(Backward& step) {
    const auto slope = [&](int by) {
      return tail_slope(Law::gamma_by_log, {false, true}, {step.input(1), step.output()}, by);
    };
    step.give(1, mul_no_nan(-slope(0) / slope(1), step.grad()));
  }
};

struct PoissonVariate : VariateOp<&kernels::poisson_variate, 1> {
  static constexpr auto name = "PoissonVariate";
};

struct BinomialVariate : VariateOp<&kernels::binomial_variate, 1, 2> {
  static constexpr auto name = "BinomialVariate";
};

}  // namespace

Tensor log_gamma_variates(const Tensor& seeds, const Tensor& shape) {
  return run(LogGammaVariate{}, seeds, shape);
}

Tensor poisson_variates(const Tensor& seeds, const Tensor& rate) {
  return run(PoissonVariate{}, seeds, rate);
}

Tensor binomial_variates(const Tensor& seeds, const Tensor& trials, const Tensor& chance) {
  return run(BinomialVariate{}, seeds, trials, chance);
}

}  // namespace xtape::detail
