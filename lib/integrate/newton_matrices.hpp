// The linear algebra of implicit steps, dense or sparse.
#pragma once

#include <complex>
#include <memory>

#include "integrate/system.hpp"

namespace xtape::detail::ode {

using Complex = std::complex<double>;

/// A system's Jacobian J, and the factors of a real and a complex matrix that are made from it and
/// the mass M. Factoring gives false if a matrix is singular or not finite.
class NewtonMatrices {
 public:
  NewtonMatrices() = default;
  NewtonMatrices(const NewtonMatrices&) = delete;
  NewtonMatrices& operator=(const NewtonMatrices&) = delete;
  virtual ~NewtonMatrices() = default;

  /// Finds J there, and gives its infinity norm. An element that is not finite counts as 0, as that
  /// of sqrt(y) does at 0, which y may soon leave.
  virtual double update_jacobian(const Leg& leg, double distance, const Doubles& y) = 0;

  /// Of `shift * M - J`, for each shift.
  virtual bool factor(double real_shift, Complex complex_shift) = 0;
  /// Of `M + constraints * J`, as the real matrix.
  virtual bool factor_constrained() = 0;

  /// Overwrites each block with its solution.
  virtual void solve(Doubles& blocks) = 0;
  virtual void solve(std::vector<Complex>& blocks) = 0;
};

std::unique_ptr<NewtonMatrices> newton_matrices(System& system, const Settings& settings);

}  // namespace xtape::detail::ode
