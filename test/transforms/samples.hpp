// Functions that the tests of vmap and compile share.
#pragma once

#include <cmath>

#include "support/shorthands.hpp"
#include "xtape/xtape.hpp"

namespace xtape::testing {

/// Values in [-1, 1] that differ from element to element.
inline Tensor wave(const Shape& shape, double phase = 0) {
  return reshape(sin(phase + 1.7 * cast(range(zeros(shape).size()), float64)), shape);
}

/// What `vmap(f)` must give.
inline Function looped(const Function& f) {
  return [f](const Tensor& x) {
    Tensors rows;
    for (const Tensor& row : unstack(x)) rows.push_back(f(row));
    return stack(rows);
  };
}

inline Function strictly_mapped(const Function& f) { return vmap(f, {{}, 0, true}); }

/// `f` of each element, on the host.
inline Tensor on_host(const Tensor& x, double (*f)(double)) {
  std::vector<double> values = x.to_vector<double>();
  for (double& value : values) value = f(value);
  return reshape(constant(values), x.shape());
}

/// The sine, whose forward pass and rule both work on the host. It counts its calls.
inline Function host_sine(int& calls) {
  const MultiFunction op = custom_gradient(
      [&calls](const Tensors& in) {
        ++calls;
        return Tensors{on_host(in[0], std::sin)};
      },
      [](const Operation& step, const Tensors& grads) {
        return Tensors{on_host(grads[0], [](double g) { return g; }) *
                       on_host(step.input(0), std::cos)};
      });
  return [op](const Tensor& x) { return op({x})[0]; };
}

/// The identity, with its gradient times `x` itself, by a rule that is made at each call and
/// refers to that call's tensor.
inline Tensor with_captured_slope(const Tensor& x) {
  const Tensor slope = stop_gradient(x);
  return custom_gradient([](const Tensors& in) { return in; },
                         [slope](const Operation& /*op*/, const Tensors& grads) {
                           return Tensors{grads[0] * slope};
                         })({x})[0];
}

}  // namespace xtape::testing
