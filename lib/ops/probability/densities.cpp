// The beta function, and the gamma and beta log-densities.
//
// Their plain formulas are differences of terms that grow as a log(a). Following Loader (2000),
// those terms are cancelled on paper, which leaves a bump about the mean and a slowly growing rest.
#include "kernels/gamma.hpp"
#include "ops/elementwise/elementwise_op.hpp"
#include "ops/probability/probability.hpp"
#include "ops/probability/series.hpp"
#include "xtape/special.hpp"

namespace xtape {
namespace detail {
namespace {

using kernels::probability_kernels;

// The derivative of FactorialExcess.
Tensor excess_slope(const Tensor& a) {
  const Tensor inverse = 1 / a;
  const Tensor series = power_series(square(inverse), kernels::series_terms<double>,
                                     [](int k) { return kernels::bernoulli[k] / (2 * k + 2); });
  return where(a < kernels::series_start<double>, digamma(a + 1) - log(a),
               (0.5 - series * inverse) * inverse);
}

// lgamma(a + 1) - a log(a) + a.
struct FactorialExcess : UnaryOp<FactorialExcess> {
  static constexpr auto name = "FactorialExcess", function = "log_prob";
  static constexpr DTypeSet dtypes = wide_floats;
  static constexpr float nanoseconds_each = 3;

  static const auto& simd() { return probability_kernels().factorial_excess; }
  static Tensor gradient(const Point& at) { return at.chain(excess_slope(at.x)); }
};

// (a - 1) log(m / a) - (m - a), where m is rate x or, if `mirrored`, rate (1 - x).
template <bool mirrored>
struct LogBump : ElementwiseOp<LogBump<mirrored>, 0, 1, 2> {
  static constexpr auto name = mirrored ? "LogMirroredBump" : "LogBump";
  static constexpr auto function = "log_prob";
  static constexpr DTypeSet dtypes = wide_floats;
  static constexpr float nanoseconds_each = 1;

  static const auto& simd() {
    return mirrored ? probability_kernels().log_mirrored_bump : probability_kernels().log_bump;
  }
  static void backward(Backward& step) {
    const Tensor &a = step.input(0), &rate = step.input(1);
    const Tensor x = mirrored ? 1 - step.input(2) : step.input(2);
    const auto give = [&](int input, const Tensor& slope) {
      step.give(input, mul_no_nan(slope, step.grad()));
    };
    if (step.needs(0)) give(0, log(x) + (log(rate) - log(a)) + 1 / a);
    if (step.needs(1)) give(1, (a - 1) / rate - x);
    if (step.needs(2)) give(2, mirrored ? rate - xdivy(a - 1, x) : xdivy(a - 1, x) - rate);
  }
};

struct Lbeta : BinaryOp<Lbeta> {
  static constexpr auto name = "Lbeta", function = "lbeta";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 10;

  static const auto& simd() { return probability_kernels().lbeta; }
  // digamma(a) - digamma(a + b), without the logarithms that cancel in it.
  static Tensor gradient(const Point& at) {
    const Tensor &a = at.input == 0 ? at.x : at.y, &b = at.input == 0 ? at.y : at.x;
    const Tensor total = a + b, growth = where(b < a, log1p(b / a), log(total) - log(a));
    return at.chain(excess_slope(a) - excess_slope(total) - growth - b / total / a);
  }
};

Tensor excess(const Tensor& a) { return run(FactorialExcess{}, a); }

}  // namespace

Tensor gamma_log_density(const Tensor& shape, const Tensor& rate, const Tensor& x) {
  return run(LogBump<false>{}, shape, rate, x) + (log(rate) - excess(shape));
}

Tensor beta_log_density(const Tensor& a, const Tensor& b, const Tensor& x) {
  const Tensor total = a + b;
  return run(LogBump<false>{}, a, total, x) + run(LogBump<true>{}, b, total, x) +
         (excess(total) + log(total) - excess(a) - excess(b));
}

void list_beta_ops(OpList& ops) { ops.add<Lbeta>(); }

}  // namespace detail

Tensor lbeta(const Operand& a, const Operand& b) { return detail::run_binary<detail::Lbeta>(a, b); }

}  // namespace xtape
