// What the tests of the integrators share.
#pragma once

#include <cmath>
#include <vector>

#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/compile.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/integrate.hpp"
#include "xtape/linalg.hpp"
#include "xtape/matmul.hpp"
#include "xtape/reduction.hpp"
#include "xtape/tape.hpp"
#include "xtape/vmap.hpp"

namespace xtape::testing {

using integrate::Method;
using integrate::odeint;
using integrate::OdeOptions;
using integrate::RightHandSide;

inline Tensor wide(const Literal& values) { return constant(values, float64); }

/// The largest error of an element, relative to that element.
inline double relative_error(const Tensor& x, const Tensor& expected) {
  REQUIRE(x.shape() == expected.shape());
  return reduce_max(abs(cast(x, float64) / expected - 1)).item<double>();
}

/// `f`, but it reads the time on the host, so that no program can stand for it.
inline RightHandSide on_host(const RightHandSide& f) {
  return [f](const Tensor& t, const Tensor& y) { return t.item<double>() < 1e300 ? f(t, y) : y; };
}

inline RightHandSide robertson(const Tensor& k) {
  return [k](const Tensor& /*t*/, const Tensor& y) {
    const Tensor gain = k[0] * y[0] - k[2] * y[1] * y[2], loss = k[1] * y[1] * y[1];
    return stack({-gain, gain - loss, loss});
  };
}

/// The ways in which a solve is differentiated.
enum class Way { tangents, adjoint, unrolled };
inline constexpr Way ways[] = {Way::tangents, Way::adjoint, Way::unrolled};

/// The same equation, whose gradient in `p` is found in that way. An adjoint is for many captures.
inline RightHandSide by_way(Way way, const RightHandSide& f, const Tensor& p) {
  if (way != Way::adjoint) return way == Way::unrolled ? on_host(f) : f;
  const Tensor many = zeros({40}, p.dtype()) * reduce_sum(p);
  return [=](const Tensor& t, const Tensor& y) { return f(t, y) + 0 * reduce_sum(many * t); };
}

}  // namespace xtape::testing
