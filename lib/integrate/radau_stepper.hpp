// Steps of the implicit method, and the solving of algebraic equations where a solve starts.
#pragma once

#include <array>

#include "integrate/newton_matrices.hpp"

namespace xtape::detail::ode {

/// It keeps a Jacobian, and the factors made from it, for as long as Newton's method converges
/// fast.
class RadauStepper {
 public:
  RadauStepper(System& system, const Tolerances& tolerances, const Settings& settings);

  Attempt try_step(const Stride& stride, const State& from, State& to);
  /// Says that the last attempt is where the next will start.
  void accept();
  /// Says that the next attempt has nothing to do with the last.
  void forget();

  /// Of the last attempt: each stage, less the state that it started from.
  const std::array<Doubles, 3>& increments() const { return increments_; }

  /// Moves `y` onto the algebraic equations at the start of the leg, and leaves `mass * y` alone.
  enum class Settling : std::uint8_t { done, singular, diverged };
  Settling settle(const Leg& leg, Doubles& y);

 private:
  void update_jacobian(const Leg& leg, double distance, const Doubles& y);
  bool factor(double length);
  void predict(double length);
  bool converge(const Stride& stride, const Doubles& y);
  double iterate(const Stride& stride, const Doubles& y);
  double estimate_error(const Stride& stride, const State& from, const Doubles& result);
  double growth_after(double error) const;

  System& system_;
  const Tolerances& tolerances_;
  double slack_;             // the estimate is of order 3, so it may be this many tolerances
  double newton_tolerance_;  // in the estimate's

  std::unique_ptr<NewtonMatrices> matrices_;
  double jacobian_norm_ = 0;
  bool has_jacobian_ = false, is_jacobian_fresh_ = false;
  double factored_length_ = 0;

  std::array<Doubles, 3> increments_, accepted_increments_, slopes_;
  double length_ = 0, error_ = 0, accepted_length_ = 0, accepted_error_ = 0;
  int iterations_ = 0;
  double contraction_ = 0;
  bool is_retry_ = true;

  Doubles point_, real_, real_part_;
  std::vector<Complex> complex_, complex_part_;
};

}  // namespace xtape::detail::ode
