// Steps of the explicit methods.
#pragma once

#include "integrate/system.hpp"
#include "integrate/tableaus.hpp"

namespace xtape::detail::ode {

class ExplicitStepper {
 public:
  ExplicitStepper(System& system, const Tolerances& tolerances, bool reports_stiffness)
      : system_(system), tolerances_(tolerances), reports_stiffness_(reports_stiffness) {}

  /// Its error is 0, or NaN if the result is not finite.
  Attempt try_classical(const Stride& stride, const State& from, State& to);
  Attempt try_dormand_prince(const Stride& stride, const State& from, State& to);

 private:
  using Weights = std::array<double, most_stages + 1>;

  void run_stages(const ExplicitTableau& tableau, const Stride& stride, const State& from,
                  State& to);
  /// `result = base + length * (the first slopes, in these weights)`. `base` may be null.
  void combine(const Weights& weights, std::size_t count, double length, const double* base,
               Doubles& result) const;

  System& system_;
  const Tolerances& tolerances_;
  bool reports_stiffness_;
  std::array<const double*, most_stages + 1> slopes_ = {};
  std::array<Doubles, most_stages> stage_slopes_;
  Doubles stage_, difference_;
};

}  // namespace xtape::detail::ode
