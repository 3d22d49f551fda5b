// Modified Bessel functions, scaled so that they do not overflow.
#include "ops/elementwise/elementwise_op.hpp"
#include "ops/probability/probability.hpp"
#include "ops/probability/series.hpp"
#include "xtape/special.hpp"

namespace xtape {
namespace detail {
namespace {

using kernels::probability_kernels;

constexpr int term_count = 10;

// Whether the terms of a slope's plain formula cancel too much.
Tensor is_far(const Tensor& x) { return abs(x) > (x.dtype() == float32 ? 10 : 100); }

// The slope at such an |x|, from the asymptotic series.
template <int order>
Tensor far_slope(const Tensor& x) {
  const Tensor inverse = 1 / abs(x);
  const auto term = [](int k) {
    return -kernels::normal_peak * (k + 0.5) * kernels::bessel_far<order, term_count>.terms[k];
  };
  return power_series(inverse, term_count, term) * inverse * sqrt(inverse);
}

struct BesselI0e : UnaryOp<BesselI0e> {
  static constexpr auto name = "BesselI0e", function = "bessel_i0e";
  static constexpr DTypeSet dtypes = floats;
  static constexpr auto saved = saves::inputs | saves::outputs;
  static constexpr float nanoseconds_each = 3;

  static const auto& simd() { return probability_kernels().bessel_i0e; }
  static Tensor gradient(const Point& at) {
    const Tensor side = sign(at.x), plain = bessel_i1e(at.x) - side * at.out;
    return at.chain(where(is_far(at.x), side * far_slope<0>(at.x), plain));
  }
};

struct BesselI1e : UnaryOp<BesselI1e> {
  static constexpr auto name = "BesselI1e", function = "bessel_i1e";
  static constexpr DTypeSet dtypes = floats;
  static constexpr auto saved = saves::inputs | saves::outputs;
  static constexpr float nanoseconds_each = 3;

  static const auto& simd() { return probability_kernels().bessel_i1e; }
  static Tensor gradient(const Point& at) {
    const Tensor size = abs(at.x);
    const Tensor series = power_series(square(at.x), term_count, [](int k) {
      return kernels::bessel_near<1, term_count>.terms[k] / 2;
    });
    const Tensor over_x = where(size < 1, series * exp(-size), at.out / at.x);
    const Tensor plain = bessel_i0e(at.x) - sign(at.x) * at.out - over_x;
    return at.chain(where(is_far(at.x), far_slope<1>(at.x), plain));
  }
};

}  // namespace

void list_bessel_ops(OpList& ops) { ops.add<BesselI0e, BesselI1e>(); }

}  // namespace detail

Tensor bessel_i0e(const Tensor& x) { return run(detail::BesselI0e{}, x); }
Tensor bessel_i1e(const Tensor& x) { return run(detail::BesselI1e{}, x); }

}  // namespace xtape
