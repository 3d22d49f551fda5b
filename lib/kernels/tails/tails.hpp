// Tail probabilities that have no closed form, and their derivatives, one number at a time.
#pragma once

#include <array>
#include <cstdint>

namespace xtape::kernels {

/// A distribution, with the arguments that it takes: its parameters, and then the point.
enum class Law : std::uint8_t {
  gamma,          // a, rate, x
  gamma_by_log,   // a, log(x)
  beta,           // a, b, x
  beta_by_logit,  // a, b, logit(x)
  student         // degrees of freedom, t
};

/// Which probability is wanted, and in what form.
struct Tail {
  bool upper = false, log = false;

  constexpr Tail opposite() const { return {!upper, log}; }
};

/// How often to differentiate by each argument.
using Orders = std::array<int, 3>;

/// That partial derivative of the tail, to the precision of T, which is float or double. It is NaN
/// unless the parameters are positive and finite and the point lies in the support.
template <class T>
T tail_probability(Law law, Tail tail, const std::array<T, 3>& arguments,
                   const Orders& orders = {});

}  // namespace xtape::kernels
