// The normal distribution function, and the forms of it that hold in the tails.
#include "ops/elementwise/elementwise_op.hpp"
#include "ops/probability/probability.hpp"
#include "ops/probability/series.hpp"
#include "xtape/special.hpp"

namespace xtape {
namespace detail {
namespace {

using kernels::inverse_root_pi;
using kernels::normal_peak;
using kernels::probability_kernels;

Tensor normal_density(const Tensor& x) { return exp(square(x) * -0.5) * normal_peak; }

struct Ndtr : UnaryOp<Ndtr> {
  static constexpr auto name = "Ndtr", function = "ndtr";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 1;

  static const auto& simd() { return probability_kernels().ndtr; }
  // An infinite bound has an infinite tangent, which counts for nothing.
  static Tensor gradient(const Point& at) {
    return absorbing_multiply(normal_density(at.x), at.grad);
  }
};

struct LogNdtr : UnaryOp<LogNdtr> {
  static constexpr auto name = "LogNdtr", function = "log_ndtr";
  static constexpr DTypeSet dtypes = floats;
  static constexpr float nanoseconds_each = 1.5F;

  static const auto& simd() { return probability_kernels().log_ndtr; }
  static Tensor gradient(const Point& at) {
    const Tensor left = 2 * normal_peak / erfcx(at.x * -0.7071067811865476);
    return absorbing_multiply(where(at.x < 0, left, normal_density(at.x) / ndtr(at.x)), at.grad);
  }
};

struct Erfcx : UnaryOp<Erfcx> {
  static constexpr auto name = "Erfcx", function = "erfcx";
  static constexpr DTypeSet dtypes = floats;
  static constexpr auto saved = saves::inputs | saves::outputs;
  static constexpr float nanoseconds_each = 1;

  static const auto& simd() { return probability_kernels().erfcx; }
  // 2 x erfcx(x) nears 2 / sqrt(pi), so far out the series takes their difference.
  static Tensor gradient(const Point& at) {
    constexpr int count = 14;
    const Tensor u = square(1 / at.x);
    const Tensor far =
        power_series(u, count, [](int k) { return kernels::erfcx_far<count + 1>.terms[k + 1]; }) *
        u * (2 * inverse_root_pi);
    const Tensor near = (at.x * at.out - inverse_root_pi) * 2;
    return at.chain(where(at.x > (at.x.dtype() == float32 ? 4.5 : 10), far, near));
  }
};

}  // namespace

void list_normal_ops(OpList& ops) { ops.add<Ndtr, LogNdtr, Erfcx>(); }

}  // namespace detail

Tensor ndtr(const Tensor& x) { return run(detail::Ndtr{}, x); }
Tensor log_ndtr(const Tensor& x) { return run(detail::LogNdtr{}, x); }
Tensor erfcx(const Tensor& x) { return run(detail::Erfcx{}, x); }

}  // namespace xtape
