#include "linalg/secular.hpp"

#include <cmath>
#include <limits>
#include <numeric>

namespace xtape::detail {
namespace {

using std::int64_t;

// Pads the values, as a pole that no root comes near.
constexpr double far_away = 1e10;

// The root of constant - near / x + far / (gap - x): the one between its poles, or else the one
// beyond the pole at 0. Neither formula cancels.
double model_root(double constant, double near, double far, double gap, bool between) {
  const double rest = constant * gap + far;
  const double middle = rest + near;
  const double root = std::sqrt((rest - near) * (rest - near) + 4 * near * far);
  const double sum = middle > 0 ? middle + root : middle - root;
  return (middle > 0) == between ? 2 * near * gap / sum : sum / (2 * constant);
}

}  // namespace

template <class T>
SecularEquation<T>::SecularEquation(const double* values, const double* z, int64_t count,
                                    bool squared)
    : room_(5, count),
      values_(room_[0]),
      weights_(room_[1]),
      origins_(room_[2]),
      offsets_(room_[3]),
      z_(room_[4]),
      poles_{values_, count, squared},
      kernels_(kernels_for(count, count).secular) {
  std::fill(std::copy_n(values, count, values_), values_ + room_.length, far_away);
  for (int64_t j = 0; j < count; ++j) weights_[j] = z[j] * z[j];
  for (int64_t i = 0; i < count; ++i) find_root(i);
  // Vectors are orthogonal only if they are made from the z whose roots are the very ones found.
  kernels_.exact_weights(poles_, origins_, offsets_, z_);
  for (int64_t j = 0; j < count; ++j) z_[j] = std::copysign(std::sqrt(z_[j]), z[j]);
}

template <class T>
double SecularEquation<T>::distance(int64_t from, int64_t to) const {
  return (values_[to] - values_[from]) * (poles_.squared ? values_[to] + values_[from] : 1);
}

// Each step fits a function with two poles to the value and the slope, and takes its root.
// Bisection keeps that within a bracket.
template <class T>
void SecularEquation<T>::find_root(int64_t i) {
  const bool between = i + 1 < poles_.count;
  const double reach =
      between ? distance(i, i + 1) / 2 : std::accumulate(weights_, weights_ + poles_.count, 0.0);
  origins_[i] = values_[i];
  double& x = offsets_[i] = reach;
  if (poles_.count == 1) return;

  kernels::SecularSums sums = kernels_.sums(poles_, weights_, values_[i], x);
  int64_t near = i, far = between ? i + 1 : i - 1;
  if (between && 1 + sums.below + sums.above < 0) {
    std::swap(near, far);
    origins_[i] = values_[near];
    x = -reach;
  }
  const double gap = distance(near, far);
  double inner = x * 1e-100, outer = 2 * x;  // the bracket, from the pole outwards
  double previous = 0;
  bool keeps_weight = true;  // whether the near pole has its own weight, or that of its whole side
  constexpr double tolerance = sizeof(T) == 4 ? 1e-9 : 4 * std::numeric_limits<double>::epsilon();
  for (int step = 0; step < 200; ++step) {
    const double residual = 1 + sums.below + sums.above;
    if (std::abs(residual) <= tolerance * (1 - sums.below + sums.above)) return;
    ((residual < 0) == (x > 0) ? inner : outer) = x;
    if (between && step > 1 && residual * previous > 0.1 * previous * previous) {
      keeps_weight = !keeps_weight;
    }
    previous = residual;

    const double rest = gap - x;
    double near_weight = weights_[near], far_weight = weights_[far];
    if (!keeps_weight) {
      near_weight = x * x * (x > 0 ? sums.slope_below : sums.slope_above);
      far_weight = rest * rest * (x > 0 ? sums.slope_above : sums.slope_below);
    } else if (step > 0) {
      const double slope = sums.slope_below + sums.slope_above - near_weight / (x * x);
      far_weight = std::max(far_weight, rest * rest * slope);
    }
    const double constant = residual + near_weight / x - far_weight / rest;
    double next = model_root(constant, near_weight, far_weight, gap, between);
    const auto is_inside = [&] {
      return x > 0 ? inner < next && next < outer : outer < next && next < inner;
    };
    if (step >= 20 && step % 2 == 0) next = outer * std::sqrt(inner / outer);
    if (!is_inside()) next = (inner + outer) / 2;
    if (!is_inside()) return;
    x = next;
    sums = kernels_.sums(poles_, weights_, origins_[i], x);
  }
}

template <class T>
double SecularEquation<T>::value(int64_t i) const {
  return poles_.squared ? std::sqrt(origins_[i] * origins_[i] + offsets_[i])
                        : origins_[i] + offsets_[i];
}

template <class T>
void SecularEquation<T>::find_vectors(const int64_t* order, Rows<T> right, Rows<T> left) const {
  const int64_t count = poles_.count;
  const ZeroRows<double> work(3, count);
  double *values = work[0], *z = work[1], *quotients = work[2];
  std::fill_n(values, work.length, far_away);
  for (int64_t j = 0; j < count; ++j) {
    values[j] = values_[order[j]];
    z[j] = z_[order[j]];
  }
  const int64_t row_of_z = std::find(order, order + count, 0) - order;
  for (int64_t i = 0; i < count; ++i) {
    double squares[2];
    kernels_.quotients({values, count, poles_.squared}, z, origins_[i], offsets_[i], quotients,
                       squares);
    double scale = 1 / std::sqrt(squares[0]);
    for (int64_t j = 0; j < count; ++j) right[i][j] = static_cast<T>(quotients[j] * scale);
    if (!poles_.squared) continue;
    scale = 1 / std::sqrt(1 + squares[1]);
    for (int64_t j = 0; j < count; ++j) {
      left[i][j] = static_cast<T>(values[j] * quotients[j] * scale);
    }
    left[i][row_of_z] = static_cast<T>(-scale);
  }
}

template class SecularEquation<float>;
template class SecularEquation<double>;

}  // namespace xtape::detail
