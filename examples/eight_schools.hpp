// The eight-schools model, which the example samples and a benchmark times.
#pragma once

#include <xtape/xtape.hpp>

namespace examples {

struct EightSchools {
  static constexpr int size = 10;
  xtape::Tensor effects = xtape::constant({28, 8, -3, 7, -1, 1, 18, 12}, xtape::float64);
  xtape::Tensor errors = xtape::constant({15, 10, 16, 11, 9, 11, 10, 18}, xtape::float64);

  /// Up to a constant. `free` holds mu, log(tau), and each school's distance from mu in units of
  /// tau: the effects themselves would form a funnel that no one step size suits.
  xtape::Tensor log_density(const xtape::Tensor& free) const {
    using namespace xtape;
    using namespace xtape::distributions;
    const Tensor mu = free[0], distances = free(Slice{2, size});
    const auto [tau, log_jacobian] = constrain::positive(free[1]);
    const Tensor schools =
        Normal(0, 1).log_prob(distances) + Normal(mu + tau * distances, errors).log_prob(effects);
    return Normal(0, 5).log_prob(mu) + Cauchy(0, 5).log_prob(tau) + log_jacobian +
           reduce_sum(schools);
  }
};

}  // namespace examples
