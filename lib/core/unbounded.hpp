// Numbers that neither overflow nor underflow, for long products.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <utility>

#include "core/likely.hpp"

namespace xtape::detail {

/// A double or a complex double, times a power of two. It rounds as its `Number` does. Zero times
/// anything is zero, so that what a derivative does not depend on cannot spoil it.
template <class Number>
class Unbounded {
 public:
  Unbounded() = default;
  Unbounded(Number value, std::int64_t steps = 0) : fraction_(value), steps_(steps) {
    if (XTAPE_UNLIKELY(!is_moderate(value))) *this = moderated(value, steps);
  }

  bool is_zero() const { return fraction_ == Number{}; }

  /// The number is `fraction() * 2^exponent()`, and the fraction is within 2^256 of 1, or 0.
  Number fraction() const { return fraction_; }
  std::int64_t exponent() const { return 512 * steps_; }

  /// The nearest `Number`.
  Number value() const {
    if (XTAPE_LIKELY(steps_ == 0)) return fraction_;
    if (steps_ < -2) return fraction_ * 0.0;
    Number result = fraction_;
    for (std::int64_t i = std::min<std::int64_t>(std::abs(steps_), 4); i > 0; --i) {
      result *= steps_ > 0 ? step : 1 / step;
    }
    return result;
  }

  friend Unbounded operator*(Unbounded a, Unbounded b) {
    const Number product = a.fraction_ * b.fraction_;
    if (XTAPE_UNLIKELY(!is_moderate(product)) && (a.is_zero() || b.is_zero())) return {};
    return {product, a.steps_ + b.steps_};
  }

  friend Unbounded operator/(Unbounded a, Unbounded b) {
    return {a.fraction_ / b.fraction_, a.steps_ - b.steps_};
  }

  friend Unbounded operator+(Unbounded a, Unbounded b) {
    if (XTAPE_LIKELY(a.steps_ == b.steps_)) return {a.fraction_ + b.fraction_, a.steps_};
    if (a.is_zero() || b.is_zero()) return a.is_zero() ? b : a;
    if (a.steps_ < b.steps_) std::swap(a, b);
    return {a.fraction_ + b.fraction_ * (a.steps_ - b.steps_ == 1 ? 1 / step : 0.0), a.steps_};
  }

 private:
  static constexpr double step = 0x1p512, most = 0x1p256;

  static double size_of(double x) { return std::abs(x); }
  static double size_of(std::complex<double> z) {
    return std::max(std::abs(z.real()), std::abs(z.imag()));
  }
  static bool is_moderate(Number x) { return size_of(x) >= 1 / most && size_of(x) <= most; }

  static Unbounded moderated(Number value, std::int64_t steps) {
    Unbounded result;
    if (size_of(value) != 0 && std::isfinite(size_of(value))) {
      for (; size_of(value) > most; ++steps) value *= 1 / step;
      for (; size_of(value) < 1 / most; --steps) value *= step;
      result.steps_ = steps;
    }
    result.fraction_ = value;
    return result;
  }

  Number fraction_ = {};
  std::int64_t steps_ = 0;
};

}  // namespace xtape::detail
