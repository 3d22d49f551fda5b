// Arithmetic on the logarithms of probabilities.
#include "kernels/probability.hpp"
#include "ops/elementwise/elementwise_op.hpp"
#include "ops/probability/probability.hpp"
#include "xtape/special.hpp"

namespace xtape {
namespace detail {
namespace {

using kernels::probability_kernels;

struct LogAddExp : BinaryOp<LogAddExp> {
  static constexpr auto name = "LogAddExp", function = "logaddexp";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 0.8F;

  static const auto& simd() { return probability_kernels().logaddexp; }
  // Equal infinities share it, as any equal arguments do.
  static Tensor gradient(const Point& at) {
    const Tensor lead = at.input == 0 ? at.x - at.y : at.y - at.x;
    return at.chain(sigmoid(where(at.x == at.y && is_inf(at.x), 0, lead)));
  }
};

struct Log1mexp : UnaryOp<Log1mexp> {
  static constexpr auto name = "Log1mexp", function = "log1mexp";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 1;

  static const auto& simd() { return probability_kernels().log1mexp; }
  static Tensor gradient(const Point& at) {
    const Tensor below = -abs(at.x);
    return at.chain(-sign(at.x) * exp(below) / expm1(below));
  }
};

struct LogSigmoid : UnaryOp<LogSigmoid> {
  static constexpr auto name = "LogSigmoid", function = "log_sigmoid";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 0.8F;

  static const auto& simd() { return probability_kernels().log_sigmoid; }
  static Tensor gradient(const Point& at) { return at.chain(sigmoid(-at.x)); }
};

struct Logit : UnaryOp<Logit> {
  static constexpr auto name = "Logit", function = "logit";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 0.6F;

  static const auto& simd() { return probability_kernels().logit; }
  static Tensor gradient(const Point& at) { return at.over((1 - at.x) * at.x); }
};

struct Log1pSquare : UnaryOp<Log1pSquare> {
  static constexpr auto name = "Log1pSquare", function = "log_prob";
  static constexpr DTypeSet dtypes = wide_floats;
  static constexpr float nanoseconds_each = 0.6F;

  static const auto& simd() { return probability_kernels().log1p_square; }
  static Tensor gradient(const Point& at) {
    const Tensor is_large = abs(at.x) > 0x1p30;
    return at.chain(where(is_large, 2, at.x * 2) / where(is_large, at.x, square(at.x) + 1));
  }
};

}  // namespace

Tensor log1p_square(const Tensor& x) { return run(Log1pSquare{}, x); }

void list_logarithm_ops(OpList& ops) { ops.add<LogAddExp, Log1mexp, LogSigmoid, Logit>(); }

}  // namespace detail

Tensor logaddexp(const Operand& x, const Operand& y) {
  return detail::run_binary<detail::LogAddExp>(x, y);
}
Tensor log1mexp(const Tensor& x) { return run(detail::Log1mexp{}, x); }
Tensor log_sigmoid(const Tensor& x) { return run(detail::LogSigmoid{}, x); }
Tensor logit(const Tensor& p) { return run(detail::Logit{}, p); }

}  // namespace xtape
