#include "references.hpp"

#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/trigamma.hpp>
#include <cmath>
#include <limits>

#include "xtape/elementwise.hpp"
#include "xtape/nn/activations.hpp"

namespace accuracy {
namespace {

using xtape::Tensor;
using Exact = long double;

constexpr Exact infinity = std::numeric_limits<Exact>::infinity();
constexpr Exact not_a_number = std::numeric_limits<Exact>::quiet_NaN();
constexpr Exact root_two = 1.41421356237309504880168872420969808L;

Exact erfinv(Exact x) {
  if (std::abs(x) < 1) return x == 0 ? x : boost::math::erf_inv(x);
  return std::abs(x) == 1 ? x * infinity : not_a_number;
}

Exact ndtri(Exact p) {
  if (p > 0 && p < 1) return p == 0.5L ? 0 : -root_two * boost::math::erfc_inv(2 * p);
  return p == 0 ? -infinity : p == 1 ? infinity : not_a_number;
}

bool is_pole(Exact x) { return x <= 0 && x == std::floor(x); }

Exact digamma(Exact x) {
  if (x == 0) return -1 / x;
  if (is_pole(x)) return not_a_number;
  return std::isfinite(x) ? boost::math::digamma(x) : x;
}

Exact trigamma(Exact x) {
  if (!std::isfinite(x)) return x > 0 ? 0 : not_a_number;
  return is_pole(x) ? infinity : boost::math::trigamma(x);
}

Exact gated(Exact x, Exact gate) { return gate == 0 ? -gate : x * gate; }

Exact tanh_gelu(Exact x) {
  return gated(
      x, 1 / (1 + std::exp(-1.59576912160573071175978423973752747L * (x + 0.044715L * x * x * x))));
}

Exact floormod(Exact x, Exact y) {
  const Exact rest = std::fmod(x, y);
  if (rest == 0) return std::copysign(rest, y);
  return (rest < 0) == (y < 0) ? rest : rest + y;
}

}  // namespace

#define UNARY(name, measured, exact, least_magnitude)                  \
  Function {                                                           \
    name, 1, [](const Tensor& x, const Tensor&) { return measured; },  \
        [](Exact x, Exact) -> Exact { return exact; }, least_magnitude \
  }
#define BINARY(f, exact)                                                                       \
  Function {                                                                                   \
#f, 2,                                                                                     \
        [](const Tensor& x,                                                                    \
           const Tensor& y) { return xtape::f(x, y); }, [](Exact x,                            \
                                                           Exact y) -> Exact { return exact; } \
  }
#define OWN(f, exact) UNARY(#f, xtape::f(x), exact, 0)
#define LIBM(f) OWN(f, std::f(x))

const std::vector<Function>& functions() {
  static const std::vector<Function> list = {
      LIBM(exp),
      LIBM(expm1),
      LIBM(log),
      LIBM(log1p),
      LIBM(sqrt),
      OWN(rsqrt, 1 / std::sqrt(x)),
      OWN(reciprocal, 1 / x),
      LIBM(sin),
      LIBM(cos),
      LIBM(tan),
      LIBM(asin),
      LIBM(acos),
      LIBM(atan),
      LIBM(sinh),
      LIBM(cosh),
      LIBM(tanh),
      LIBM(asinh),
      LIBM(acosh),
      LIBM(atanh),
      LIBM(erf),
      LIBM(erfc),
      OWN(erfinv, erfinv(x)),
      OWN(ndtri, ndtri(x)),
      UNARY("lgamma", xtape::lgamma(x), std::lgamma(x), 1),
      UNARY("digamma", xtape::digamma(x), digamma(x), 1),
      UNARY("polygamma(1, x)", xtape::polygamma(1, x), trigamma(x), 0),
      LIBM(floor),
      LIBM(ceil),
      OWN(round, std::nearbyint(x)),
      OWN(sigmoid, 1 / (1 + std::exp(-x))),
      OWN(nn::elu, x > 0 ? x : std::expm1(x)),
      OWN(nn::softplus, std::fmax(x, 0) + std::log1p(std::exp(-std::abs(x)))),
      UNARY("nn::silu", xtape::nn::silu(x), gated(x, 1 / (1 + std::exp(-x))), 1e-20),
      UNARY("nn::gelu", xtape::nn::gelu(x), gated(x, std::erfc(-x / root_two) / 2), 1),
      UNARY("nn::gelu(x, true)", xtape::nn::gelu(x, true), tanh_gelu(x), 1),
      BINARY(pow, std::pow(x, y)),
      BINARY(atan2, std::atan2(x, y)),
      BINARY(xlogy, x == 0 ? 0 : x * std::log(y)),
      BINARY(floormod, floormod(x, y))};
  return list;
}

}  // namespace accuracy
