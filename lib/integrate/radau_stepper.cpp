// The method is that of Hairer and Wanner, Solving Ordinary Differential Equations II, section
// IV.8.
#include "integrate/radau_stepper.hpp"

#include <cmath>

#include "integrate/tableaus.hpp"

namespace xtape::detail::ode {
namespace {

constexpr int most_iterations = 7;

// An eigenvalue of the inverse of the tableau, with its vectors. Along these, Newton's system for
// all three stages falls apart into a real one and a complex one, each of the state's size.
template <class T>
struct Mode {
  T value;
  std::array<T, 3> left, right;

  explicit Mode(T eigenvalue) : value(eigenvalue) {
    const auto at = [&](int i, int j) {
      return radau::weights[i][j] - (i == j ? 1.0 : 0.0) / value;
    };
    T product = 0;
    for (int i = 0; i < 3; ++i) {
      const int j = (i + 1) % 3, k = (i + 2) % 3;
      right[i] = at(0, j) * at(1, k) - at(0, k) * at(1, j);
      left[i] = at(j, 0) * at(k, 1) - at(k, 0) * at(j, 1);
      product += left[i] * right[i];
    }
    for (T& each : left) each /= product;
  }

  void project(const std::array<Doubles, 3>& stages, std::vector<T>& result) const {
    for (std::size_t i = 0; i < result.size(); ++i) {
      result[i] = left[0] * stages[0][i] + left[1] * stages[1][i] + left[2] * stages[2][i];
    }
  }
};

struct Modes {
  double third = std::cbrt(3.0), two_thirds = std::cbrt(9.0);
  Mode<double> real{3 + two_thirds - third};
  Mode<Complex> complex{
      Complex(3 + (third - two_thirds) / 2, std::sqrt(3.0) * (third + two_thirds) / 2)};
};

const Modes& modes() {
  static const Modes both;
  return both;
}

}  // namespace

RadauStepper::RadauStepper(System& system, const Tolerances& tolerances, const Settings& settings)
    : system_(system),
      tolerances_(tolerances),
      slack_(std::max(1.0, 0.1 / std::cbrt(tolerances.rtol()))),
      matrices_(newton_matrices(system, settings)) {
  const double rtol = slack_ * tolerances.rtol();
  newton_tolerance_ =
      std::max(10 * epsilon_of(settings.dtype) / rtol, std::min(0.03, std::sqrt(rtol)));
}

void RadauStepper::forget() {
  has_jacobian_ = false;
  accepted_length_ = 0;
  is_retry_ = true;
}

void RadauStepper::accept() {
  std::swap(increments_, accepted_increments_);
  accepted_length_ = length_;
  accepted_error_ = std::max(error_, 1e-2);
  is_jacobian_fresh_ = is_retry_ = false;
}

void RadauStepper::update_jacobian(const Leg& leg, double distance, const Doubles& y) {
  jacobian_norm_ = matrices_->update_jacobian(leg, distance, y);
  has_jacobian_ = is_jacobian_fresh_ = true;
  factored_length_ = 0;
}

bool RadauStepper::factor(double length) {
  if (std::abs(length - factored_length_) <= 1e-3 * length) return true;
  const bool is_regular =
      matrices_->factor(modes().real.value / length, modes().complex.value / length);
  factored_length_ = is_regular ? length : 0;
  return is_regular;
}

// Carries on the polynomial through the last step's stages.
void RadauStepper::predict(double length) {
  for (std::size_t stage = 0; stage < 3; ++stage) {
    Doubles& increment = increments_[stage];
    increment.assign(point_.size(), 0);
    if (accepted_length_ == 0 || length > 20 * accepted_length_) continue;
    const double x = 1 + radau::shares[stage] * length / accepted_length_;
    for (std::size_t k = 0; k < 3; ++k) {
      const double own = radau::shares[k];
      const double a = radau::shares[(k + 1) % 3], b = radau::shares[(k + 2) % 3];
      const double weight =
          x * (x - a) * (x - b) / (own * (own - a) * (own - b)) - (k == 2 ? 1 : 0);
      for (std::size_t i = 0; i < increment.size(); ++i) {
        increment[i] += weight * accepted_increments_[k][i];
      }
    }
  }
}

// One step of Newton's method, whose size it gives.
double RadauStepper::iterate(const Stride& stride, const Doubles& y) {
  for (std::size_t stage = 0; stage < 3; ++stage) {
    for (std::size_t i = 0; i < y.size(); ++i) point_[i] = y[i] + increments_[stage][i];
    system_.slope(*stride.leg, stride.distance_at(radau::shares[stage]), point_, slopes_[stage]);
  }
  const auto solve_mode = [&](const auto& mode, auto& part, auto& change) {
    mode.project(increments_, part);
    mode.project(slopes_, change);
    system_.mass.add_product(-mode.value / stride.length, part, change);
    matrices_->solve(change);
  };
  const Modes& mode = modes();
  solve_mode(mode.real, real_part_, real_);
  solve_mode(mode.complex, complex_part_, complex_);
  Doubles& largest = real_part_;
  for (std::size_t i = 0; i < y.size(); ++i) {
    largest[i] = 0;
    for (std::size_t stage = 0; stage < 3; ++stage) {
      const Complex& right = mode.complex.right[stage];
      const double change =
          mode.real.right[stage] * real_[i] +
          2 * (right.real() * complex_[i].real() - right.imag() * complex_[i].imag());
      increments_[stage][i] += change;
      largest[i] = std::max(largest[i], std::abs(change));
    }
    point_[i] = y[i] + increments_[2][i];
  }
  return tolerances_.measure(largest, y, point_) / slack_;
}

bool RadauStepper::converge(const Stride& stride, const Doubles& y) {
  predict(stride.length);
  // A tangent's correction follows that of the state one iteration later, and may be the larger.
  const int first_judged = y.size() > system_.width ? 3 : 2;
  contraction_ = 0;
  double previous = 0;
  for (iterations_ = 1; iterations_ <= most_iterations; ++iterations_) {
    const double size = iterate(stride, y);
    if (std::isnan(size)) return false;
    if (size == 0) return true;
    const double before = std::exchange(previous, size);
    if (iterations_ == 1) continue;
    contraction_ = size / before;
    const double to_come = contraction_ < 1 ? size * contraction_ / (1 - contraction_) : HUGE_VAL;
    if (to_come <= newton_tolerance_ || size <= 1e-2 * newton_tolerance_) return true;
    const double best = to_come * std::pow(contraction_, most_iterations - iterations_);
    if (iterations_ >= first_judged && best > newton_tolerance_) {
      // Corrections that are this small, and stop shrinking, are the slope's rounding errors.
      return is_jacobian_fresh_ && contraction_ > 0.5 && size <= 10 * newton_tolerance_;
    }
  }
  return false;
}

double RadauStepper::estimate_error(const Stride& stride, const State& from,
                                    const Doubles& result) {
  for (std::size_t i = 0; i < result.size(); ++i) {
    real_part_[i] = radau::error[0] * increments_[0][i] + radau::error[1] * increments_[1][i] +
                    radau::error[2] * increments_[2][i];
  }
  const auto filtered = [&] {
    system_.mass.add_product(1 / stride.length, real_part_, real_);
    matrices_->solve(real_);
    return tolerances_.measure(real_, from.y, result) / slack_;
  };
  real_ = from.slope;
  const double error = filtered();
  if (!(error > 1 && is_retry_)) return error;
  // What a very stiff part starts with is no error, since the step damps it. A second pass drops
  // it.
  for (std::size_t i = 0; i < result.size(); ++i) point_[i] = from.y[i] + real_[i];
  system_.slope(*stride.leg, stride.from, point_, real_);
  return filtered();
}

double RadauStepper::growth_after(double error) const {
  if (std::isnan(error)) return 0.2;
  const double safety = 0.9 * (2 * most_iterations + 1) / (2 * most_iterations + iterations_);
  double growth = safety / std::sqrt(std::sqrt(error));
  if (error <= 1 && accepted_length_ > 0) {  // where steps are shrinking, expect them to go on
    growth *=
        std::min(1.0, length_ / accepted_length_ * std::sqrt(std::sqrt(accepted_error_ / error)));
  }
  const bool keeps_factors = has_jacobian_ && growth > 1 && growth < 1.2;
  return keeps_factors ? 1 : std::clamp(growth, 0.2, 8.0);
}

Attempt RadauStepper::try_step(const Stride& stride, const State& from, State& to) {
  const std::size_t size = from.y.size();
  for (Doubles* each : {&point_, &real_, &real_part_, &slopes_[0], &slopes_[1], &slopes_[2]}) {
    each->resize(size);
  }
  complex_.resize(size);
  complex_part_.resize(size);
  length_ = stride.length;
  for (;; has_jacobian_ = false) {
    if (!has_jacobian_) update_jacobian(*stride.leg, stride.from, from.y);
    if (factor(length_) && converge(stride, from.y)) break;
    if (is_jacobian_fresh_) {
      is_retry_ = true;
      return {NAN, 0.4};
    }
  }
  to.y = point_;
  error_ = estimate_error(stride, from, to.y);
  if (error_ <= 1) {
    system_.slope(*stride.leg, stride.distance_at(1), to.y, to.slope);
    if (!all_finite(to.slope)) error_ = NAN;
    // A large Jacobian costs many iterations to make and factor.
    const double slow = system_.width <= 20 ? 1e-3 : 0.1;
    if (iterations_ > 2 && contraction_ > slow) has_jacobian_ = false;
  }
  is_retry_ = true;
  return {error_, growth_after(error_), length_ * jacobian_norm_};
}

// The ranges of the mass and of the constraints are at right angles, so one sum states both aims.
RadauStepper::Settling RadauStepper::settle(const Leg& leg, Doubles& y) {
  Doubles moved(y.size()), slope(y.size());
  for (int iteration = 0; iteration < 50; ++iteration) {
    update_jacobian(leg, 0, y);
    if (!matrices_->factor_constrained())
      return iteration == 0 ? Settling::singular : Settling::diverged;
    system_.slope(leg, 0, y, slope);
    Doubles change(y.size());
    system_.constraints.add_product(-1.0, slope, change);
    system_.mass.add_product(-1.0, moved, change);
    matrices_->solve(change);
    for (std::size_t i = 0; i < y.size(); ++i) {
      y[i] += change[i];
      moved[i] += change[i];
    }
    const double size = tolerances_.measure(change, y, y);
    if (std::isnan(size)) break;
    if (size <= slack_) return Settling::done;
  }
  return Settling::diverged;
}

}  // namespace xtape::detail::ode
